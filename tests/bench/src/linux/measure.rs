//! Interleaved rounds, and their statistics.

use std::time::Instant;

/// Measures each side once a round, after one round that is thrown away. The side that goes first
/// changes from round to round. A missing side gets no figures.
pub(super) fn interleave<S, T, const N: usize>(
    rounds: usize,
    sides: &mut [Option<S>; N],
    mut measure: impl FnMut(&mut S) -> T,
) -> [Vec<T>; N] {
    let mut figures = std::array::from_fn(|_| Vec::new());
    for round in 0..=rounds {
        for index in (0..N).map(|turn| (round + turn) % N) {
            let figure = sides[index].as_mut().map(&mut measure);
            figures[index].extend(figure.filter(|_| round > 0));
        }
    }
    figures
}

/// Splits rounds of several figures into the rounds of each figure.
pub(super) fn columns<const N: usize>(rounds: Vec<[f64; N]>) -> [Vec<f64>; N] {
    std::array::from_fn(|column| rounds.iter().map(|round| round[column]).collect())
}

pub(super) fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let start = Instant::now();
    let outcome = work();
    (start.elapsed().as_secs_f64(), outcome)
}

pub(super) fn median_of(count: usize, sample: impl FnMut() -> f64) -> f64 {
    percentile(&std::iter::repeat_with(sample).take(count).collect::<Vec<_>>(), 50)
}

/// By nearest rank.
pub(super) fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100).saturating_sub(1)]
}
