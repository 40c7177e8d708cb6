//! A token in memory, and how long it is good for.

use std::time::Duration;

use broker_proto::{Secret, Timestamp};

use super::record::LastingToken;
use crate::clock::Moment;
use crate::digest::fingerprint;
use crate::oauth::Issued;

/// A token is due in the last quarter of its life, and for no longer than this.
const LONGEST_MARGIN: Duration = Duration::from_secs(60);
/// For a renewable token whose server does not say. A 401 corrects a guess that is too long.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub(crate) struct Held {
    pub(crate) value: Secret,
    pub(crate) fingerprint: String,
    /// Bound to the grant's DPoP key.
    pub(crate) is_bound: bool,
    /// The uptime at which it was asked for, or read from the vault.
    pub(crate) received: Duration,
    pub(super) lifetime: Option<Duration>,
    end: Option<Moment>,
}

impl Held {
    /// The life counts from when the request was sent, since the answer may have been slow.
    pub(super) fn issued(token: Issued, sent: Moment, is_renewable: bool) -> Self {
        let lifetime = token.lifetime.or(is_renewable.then_some(ASSUMED_LIFETIME));
        Self::new(token.value, token.is_bound, lifetime, sent)
    }

    pub(super) fn restored(token: &LastingToken, now: Moment) -> Self {
        let left = token.expires_at.map(|end| Duration::from_secs(end).saturating_sub(now.wall));
        Self::new(token.value.clone(), token.is_bound, left, now)
    }

    fn new(value: Secret, is_bound: bool, lifetime: Option<Duration>, from: Moment) -> Self {
        let end = lifetime.map(|lifetime| from.after(lifetime));
        Self {
            fingerprint: fingerprint(value.expose()),
            value,
            is_bound,
            received: from.uptime,
            lifetime,
            end,
        }
    }

    pub(super) fn to_lasting(&self) -> LastingToken {
        LastingToken {
            value: self.value.clone(),
            expires_at: self.end.map(Moment::timestamp),
            is_bound: self.is_bound,
        }
    }

    /// By the wall clock as it reads now, even if it has stepped back since.
    pub(super) fn expires_at(&self, now: Moment) -> Option<Timestamp> {
        self.end.map(|end| end.timestamp().min(now.after(now.until(end)).timestamp() + 1))
    }

    pub(super) fn outlasts(&self, span: Duration, now: Moment) -> bool {
        self.end.is_none_or(|end| now.until(end) > span)
    }

    pub(super) fn is_alive(&self, now: Moment) -> bool {
        self.outlasts(Duration::ZERO, now)
    }

    pub(super) fn is_due(&self, now: Moment) -> bool {
        self.lifetime
            .is_some_and(|lifetime| !self.outlasts((lifetime / 4).min(LONGEST_MARGIN), now))
    }
}
