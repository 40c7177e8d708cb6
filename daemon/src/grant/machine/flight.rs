//! What the result of a refresh means. Only the server's refusal ends a grant.

use std::sync::Arc;
use std::time::Duration;

use broker_proto::ApiError;

use super::{Doubt, Kind, Machine, Revocable};
use crate::clock::Moment;
use crate::grant::held::Held;
use crate::grant::pacing::Backoff;
use crate::grant::record::Ending;
use crate::oauth::{Failure, FailureKind, Reply};

#[derive(Debug)]
pub(in crate::grant) enum Settled {
    /// Do this to the disk, and then land.
    Current(Disk, Landing),
    /// A login or logout came meanwhile. After a logout, the new token has to be revoked.
    Void(Option<Revocable>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::grant) enum Disk {
    Write,
    ClearIntent,
    Leave,
}

/// The part of a result that callers see only after the write.
#[derive(Debug, Default)]
pub(in crate::grant) struct Landing {
    access: Option<Arc<Held>>,
    identity: Option<Arc<Held>>,
    setback: Option<(ApiError, Option<Duration>)>,
}

impl Machine {
    /// Begins a flight that no caller asked for, if a lost answer still calls for one. It saves the
    /// grant where the server never rotated, or has a grace window that will soon close.
    /// Without `now`, it does not wait for the back-off.
    pub(in crate::grant) fn resend(&mut self, now: Option<Moment>) -> bool {
        let begins = self.resend_at().is_some_and(|at| now.is_none_or(|now| now.uptime >= at));
        self.is_flying |= begins;
        begins
    }

    /// The uptime at which a resend is due, if one is.
    pub(in crate::grant) fn resend_at(&self) -> Option<Duration> {
        match &self.backoff {
            _ if self.doubt == Doubt::None || self.is_flying => None,
            None => Some(Duration::ZERO),
            Some(backoff) => backoff.allows_unprompted_resend().then_some(backoff.until),
        }
    }

    /// Takes in the reply to a request that was sent at `sent`, under `generation`.
    pub(in crate::grant) fn settle(
        &mut self,
        generation: &str,
        reply: Reply,
        sent: Moment,
    ) -> Settled {
        let Reply { mut tokens, failure } = reply;
        if generation != self.record.generation {
            let access = tokens.access.map(|token| (token.value, "access_token"));
            let newest = tokens.refresh_token.map(|token| (token, "refresh_token")).or(access);
            // Revoking beside a newer login could end that one too, on some servers.
            return Settled::Void(newest.filter(|_| self.record.ended == Some(Ending::LoggedOut)));
        }

        // Salvage first: the old refresh token may be spent, whatever else is wrong with the answer.
        let spends = self.record.refresh_token.is_some();
        let successor = tokens.refresh_token.take().filter(|_| spends);
        let was_answered = successor.is_some() || failure.is_none();
        if was_answered {
            self.record.refresh_token = successor.or(self.record.refresh_token.take());
            (self.record.ended, self.doubt, self.may_try_refused) = (None, Doubt::None, false);
        }
        let written = if spends { Disk::Write } else { Disk::Leave };
        if let Some(failure) = failure {
            let (disk, landing) = self.fail(failure, was_answered);
            return Settled::Current(if was_answered { written } else { disk }, landing);
        }

        self.record.refreshed_at = Some(sent.timestamp());
        if let Some(scopes) = tokens.scopes.take() {
            self.record.scopes = scopes;
        }
        let (access, identity) = self.take_in(tokens, sent);
        if identity.is_none() && self.usual_kind() == Kind::Identity {
            self.end("the server gave no new ID token".into(), false);
            return Settled::Current(Disk::Write, Landing::default());
        }
        Settled::Current(written, Landing { access, identity, setback: None })
    }

    /// Ends the flight. The generation is still the one that it settled under, because the driver
    /// holds the disk from then until now. `jitter` is in `0.0..=1.0`.
    pub(in crate::grant) fn land(&mut self, landing: Landing, now: Moment, jitter: f64) {
        self.is_flying = false;
        let mut setback = landing.setback;
        if landing.access.is_some() || landing.identity.is_some() {
            (self.access, self.identity, self.was_spurned) =
                (landing.access, landing.identity, false);
            let flaw = self.usual().and_then(|held| match () {
                () if self.was_rejected(&held.fingerprint) => {
                    Some("the server issued the refused token again")
                }
                () if !held.outlasts(Duration::ZERO, now) => {
                    Some("the new token had expired when it arrived")
                }
                () => None,
            });
            if let Some(flaw) = flaw {
                *self.holder(self.usual_kind()) = None;
                setback = Some((self.unavailable(flaw), None));
            }
        }
        self.backoff = setback.map(|(error, retry_after)| {
            // While another grant needs a login nothing is sent, so there is nobody to go easy on.
            let previous = self
                .backoff
                .as_ref()
                .filter(|_| error.code != broker_proto::ErrorCode::LoginRequired);
            Backoff::after(previous, error, retry_after, now.uptime, jitter)
        });
    }

    fn fail(&mut self, failure: Failure, was_answered: bool) -> (Disk, Landing) {
        let spends = self.record.refresh_token.is_some();
        let error = match &failure.kind {
            FailureKind::Refused { client_unknown } if spends && !was_answered => {
                let lost = if self.is_in_doubt() {
                    "the answer to a refresh was lost, and then "
                } else {
                    ""
                };
                let earlier = self.record.ended.as_ref().map(|ending| ending.reason().to_owned());
                self.end(earlier.unwrap_or_else(|| format!("{lost}{failure}")), *client_unknown);
                return (Disk::Write, Landing::default());
            }
            FailureKind::Blocked(error) => ApiError::clone(error),
            FailureKind::Unknown => {
                let doubt =
                    if failure.has_status() { Doubt::ServerFailed } else { Doubt::NoAnswer };
                // A grace window starts now, so earlier failures must not put off the resend.
                if spends && !was_answered && doubt > self.doubt {
                    (self.doubt, self.backoff) = (doubt, None);
                }
                self.unavailable(&failure)
            }
            FailureKind::Refused { .. } | FailureKind::NotSpent => self.unavailable(&failure),
        };
        let error = failure.hint.into_iter().fold(error, ApiError::with_hint);
        // With an unsaved record no intent was written, and what is there may be that record.
        let disk = if spends && !self.is_in_doubt() && !self.is_unsaved {
            Disk::ClearIntent
        } else {
            Disk::Leave
        };
        (disk, Landing { setback: Some((error, failure.retry_after)), ..Landing::default() })
    }
}
