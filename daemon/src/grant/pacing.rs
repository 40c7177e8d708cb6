//! How often a grant may call its server.

use std::collections::VecDeque;
use std::time::Duration;

use broker_proto::ApiError;

const FIRST_STEP: Duration = Duration::from_secs(1);
const LONGEST_STEP: Duration = Duration::from_secs(60);
/// A mistaken `Retry-After` should not put a login out of use for days.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// The steps through which the daemon resends by itself after a lost answer.
const UNPROMPTED_STEPS: u32 = 5;

pub(super) const FORCED_PER_MINUTE: usize = 20;

/// The wait after failed refreshes. Times are uptimes.
#[derive(Debug)]
pub(super) struct Backoff {
    failures: u32,
    pub(super) until: Duration,
    /// Why the last one failed. Everyone who asks meanwhile is told the same.
    pub(super) error: ApiError,
}

impl Backoff {
    /// `jitter` is in `0.0..=1.0`, and places the wait between half of its step and all of it.
    pub(super) fn after(
        previous: Option<&Self>,
        error: ApiError,
        retry_after: Option<Duration>,
        now: Duration,
        jitter: f64,
    ) -> Self {
        let earlier = previous.map_or(0, |previous| previous.failures);
        let step = FIRST_STEP.saturating_mul(2u32.saturating_pow(earlier)).min(LONGEST_STEP);
        let wait = step
            .mul_f64(0.5 + jitter / 2.0)
            .max(retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER));
        Self { failures: earlier.saturating_add(1), until: now + wait, error }
    }

    pub(super) fn allows_unprompted_resend(&self) -> bool {
        self.failures <= UNPROMPTED_STEPS
    }
}

/// Counts refreshes that a caller forced, so that a faulty one cannot get the login rate-limited.
#[derive(Debug, Default)]
pub(super) struct ForcedCap(VecDeque<Duration>);

impl ForcedCap {
    pub(super) fn admit(&mut self, now: Duration) -> bool {
        self.0.retain(|time| now.saturating_sub(*time) < Duration::from_secs(60));
        let has_room = self.0.len() < FORCED_PER_MINUTE;
        if has_room {
            self.0.push_back(now);
        }
        has_room
    }
}

#[cfg(test)]
mod tests {
    use broker_proto::ErrorCode;

    use super::*;

    fn waits(jitter: f64, retry_after: Option<Duration>) -> Vec<f64> {
        let error = ApiError::new(ErrorCode::Unavailable, "down");
        let next = |previous: Option<&Backoff>| {
            Some(Backoff::after(previous, error.clone(), retry_after, Duration::ZERO, jitter))
        };
        std::iter::successors(next(None), |previous| next(Some(previous)))
            .take(8)
            .map(|step| step.until.as_secs_f64())
            .collect()
    }

    #[test]
    fn the_wait_doubles_to_a_minute_with_jitter_down_to_half() {
        assert_eq!(waits(1.0, None), [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0, 60.0]);
        assert_eq!(waits(0.0, None), [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0]);
    }

    #[test]
    fn retry_after_lengthens_the_wait_up_to_an_hour() {
        assert_eq!(waits(1.0, Some(Duration::from_secs(10)))[3..5], [10.0, 16.0]);
        assert_eq!(waits(1.0, Some(Duration::MAX))[0], 3600.0);
    }

    #[test]
    fn the_cap_lifts_after_a_minute() {
        let mut cap = ForcedCap::default();
        assert_eq!((0..30).filter(|second| cap.admit(Duration::from_secs(*second))).count(), 20);
        assert!(cap.admit(Duration::from_secs(60)));
    }
}
