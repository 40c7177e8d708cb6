//! Time by two clocks. The wall clock can step back, and a machine that is paused stops the other,
//! so whatever either of them calls over is over.

use std::time::{Duration, SystemTime};

use broker_proto::Timestamp;

use crate::platform;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Moment {
    /// Since 1970.
    pub(crate) wall: Duration,
    /// Since boot, suspend included.
    pub(crate) uptime: Duration,
}

impl Moment {
    pub(crate) fn now() -> Self {
        Self {
            wall: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            uptime: platform::uptime(),
        }
    }

    pub(crate) fn after(self, span: Duration) -> Self {
        Self { wall: self.wall.saturating_add(span), uptime: self.uptime.saturating_add(span) }
    }

    /// The time left until `end`, by whichever clock gives less.
    pub(crate) fn until(self, end: Self) -> Duration {
        end.wall.saturating_sub(self.wall).min(end.uptime.saturating_sub(self.uptime))
    }

    pub(crate) fn timestamp(self) -> Timestamp {
        self.wall.as_secs()
    }
}
