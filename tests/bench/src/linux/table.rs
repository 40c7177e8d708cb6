//! The lines of the Markdown table.

use std::fmt;

use super::measure::percentile;

pub(super) const HEAD: &str = "\
| Row | Work | Ours | Against | Its figure | Ratio (range) | Goal | Holds |
|---|---|--:|---|--:|--:|---|---|";

pub(super) const MIB: f64 = 1024.0 * 1024.0;

/// Each side has one figure a round, and none if a program that it needs is missing.
pub(super) struct Line {
    work: String,
    unit: Unit,
    ours: Vec<f64>,
    against: Option<(&'static str, Vec<f64>)>,
    goal: Option<Goal>,
}

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Seconds,
    PerSecond,
    Bytes,
    Count,
}

#[derive(Clone, Copy)]
pub(super) enum Goal {
    /// Of ours to theirs.
    RatioAtMost(f64),
    RatioAtLeast(f64),
    /// Ours less theirs.
    Within(f64),
    /// Ours alone.
    AtMost(f64),
}

impl Line {
    pub(super) fn new(work: impl Into<String>, unit: Unit, ours: &[f64]) -> Self {
        Self { work: work.into(), unit, ours: ours.into(), against: None, goal: None }
    }

    pub(super) fn against(self, name: &'static str, theirs: &[f64]) -> Self {
        Self { against: Some((name, theirs.into())), ..self }
    }

    pub(super) fn goal(self, goal: impl Into<Option<Goal>>) -> Self {
        Self { goal: goal.into(), ..self }
    }

    fn theirs(&self) -> &[f64] {
        self.against.as_ref().map_or(&[], |(_, rounds)| rounds)
    }

    fn figure(&self, rounds: &[f64]) -> String {
        median(rounds).map_or("missing".into(), |value| self.unit.show(value))
    }

    /// The ratio of the medians, then the least and the greatest ratio within a round.
    fn ratio(&self) -> Option<String> {
        let ratio = digits(median(&self.ours)? / median(self.theirs())?);
        let rounds: Vec<_> = self.ours.iter().zip(self.theirs()).map(|(a, b)| a / b).collect();
        let [least, most] = [0, 100].map(|percent| digits(percentile(&rounds, percent)));
        Some(if rounds.len() > 1 { format!("{ratio} ({least}–{most})") } else { ratio })
    }

    fn holds(&self, goal: Goal) -> Option<bool> {
        let (ours, theirs) = (median(&self.ours)?, median(self.theirs()));
        Some(match goal {
            Goal::RatioAtMost(ratio) => ours <= theirs? * ratio,
            Goal::RatioAtLeast(ratio) => ours >= theirs? * ratio,
            Goal::Within(margin) => ours <= theirs? + margin,
            Goal::AtMost(limit) => ours <= limit,
        })
    }

    fn describe(&self, goal: Goal) -> String {
        match goal {
            Goal::RatioAtMost(ratio) => format!("ratio ≤ {ratio}"),
            Goal::RatioAtLeast(ratio) => format!("ratio ≥ {ratio}"),
            Goal::Within(margin) => format!("≤ {} more", self.unit.show(margin)),
            Goal::AtMost(limit) => format!("≤ {}", self.unit.show(limit)),
        }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = |goal| match self.holds(goal) {
            Some(true) => "yes".into(),
            Some(false) => "**no**".into(),
            None => "not measured".into(),
        };
        let cells = [
            Some(self.work.clone()),
            Some(self.figure(&self.ours)),
            self.against.as_ref().map(|(name, _)| (*name).into()),
            self.against.as_ref().map(|(_, rounds)| self.figure(rounds)),
            self.ratio(),
            self.goal.map(|goal| self.describe(goal)),
            self.goal.map(verdict),
        ];
        write!(out, "| {} |", cells.map(Option::unwrap_or_default).join(" | "))
    }
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Seconds if value < 1e-3 => format!("{} µs", digits(value * 1e6)),
            Self::Seconds => format!("{} ms", digits(value * 1e3)),
            Self::PerSecond => format!("{value:.0}/s"),
            Self::Bytes => format!("{} MiB", digits(value / MIB)),
            Self::Count => format!("{value:.0}"),
        }
    }
}

fn median(rounds: &[f64]) -> Option<f64> {
    (!rounds.is_empty()).then(|| percentile(rounds, 50))
}

/// Three significant digits, or all of the whole part.
fn digits(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 5.0) as usize;
    format!("{value:.decimals$}")
}
