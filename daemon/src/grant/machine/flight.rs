//! What the result of a refresh means. Only the server's refusal ends a grant.

use std::time::Duration;

use broker_proto::{ApiError, ErrorCode};

use super::{Doubt, Fresh, Kind, Machine, Revocable};
use crate::clock::Moment;
use crate::grant::pacing::Backoff;
use crate::grant::record::Ending;
use crate::oauth::{Failure, FailureKind, Reply, Tokens};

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
#[derive(Debug)]
pub(in crate::grant) enum Landing {
    Renewed(Fresh),
    Failed(Setback),
    Ended,
}

#[derive(Debug)]
pub(in crate::grant) struct Setback {
    error: ApiError,
    retry_after: Option<Duration>,
}

impl Machine {
    /// Begins a flight that no caller asked for, if a lost answer calls for one by now. It saves
    /// the grant where the server never rotated, or has a grace window that will soon close.
    pub(in crate::grant) fn resend_if_due(&mut self, now: Moment) -> bool {
        self.resend_at().is_some_and(|due| now.uptime >= due) && self.resend_early()
    }

    /// The same, without waiting for the back-off.
    pub(in crate::grant) fn resend_early(&mut self) -> bool {
        if self.resend_at().is_none() {
            return false;
        }
        self.is_flying = true;
        true
    }

    /// The uptime at which a resend is due, if one is.
    pub(in crate::grant) fn resend_at(&self) -> Option<Duration> {
        if !self.is_in_doubt() || self.is_flying {
            return None;
        }
        match &self.backoff {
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
            return Settled::Void(self.orphan(tokens));
        }

        // Salvage first: the old refresh token may be spent, whatever else is wrong with the reply.
        let successor = tokens.refresh_token.take().filter(|_| self.rotates());
        let has_rotated = successor.is_some();
        if has_rotated {
            self.record.refresh_token = successor;
        }
        match failure {
            None => self.succeed(tokens, sent),
            Some(failure) if has_rotated => {
                self.trust_refresh_token();
                Settled::Current(Disk::Write, Landing::Failed(self.setback(&failure)))
            }
            Some(failure) => self.fail(&failure),
        }
    }

    /// Ends the flight. The generation is still the one that it settled under, because the driver
    /// holds the disk from then until now. `jitter` is in `0.0..=1.0`.
    pub(in crate::grant) fn land(&mut self, landing: Landing, now: Moment, jitter: f64) {
        self.is_flying = false;
        let previous = self.backoff.take();
        let setback = match landing {
            Landing::Renewed(fresh) => self.hand_out(fresh, now).err(),
            Landing::Failed(setback) => Some(setback),
            Landing::Ended => None,
        };
        let Some(Setback { error, retry_after }) = setback else { return };
        // While another grant needs a login nothing is sent, so there is nobody to go easy on.
        let previous = previous.filter(|_| error.code != ErrorCode::LoginRequired);
        let backoff = Backoff::after(previous.as_ref(), error, retry_after, now.uptime, jitter);
        self.backoff = Some(backoff);
    }

    fn orphan(&self, tokens: Tokens) -> Option<Revocable> {
        // Revoking beside a newer login could end that one too, on some servers.
        if self.record.ended != Some(Ending::LoggedOut) {
            return None;
        }
        Revocable::choose(tokens.refresh_token, tokens.access.map(|token| token.value))
    }

    fn succeed(&mut self, tokens: Tokens, sent: Moment) -> Settled {
        self.trust_refresh_token();
        self.record.refreshed_at = Some(sent.timestamp());
        if let Some(scopes) = tokens.granted(&self.record.terms.asked_scopes) {
            self.record.scopes = scopes;
        }
        let fresh = self.take_in(tokens, sent);
        if fresh.identity.is_none() && self.usual_kind() == Kind::Identity {
            self.end(Ending::refused("the server gave no new ID token"));
            return Settled::Current(Disk::Write, Landing::Ended);
        }
        let disk = if self.rotates() { Disk::Write } else { Disk::Leave };
        Settled::Current(disk, Landing::Renewed(fresh))
    }

    /// For a failure that brought no new refresh token.
    fn fail(&mut self, failure: &Failure) -> Settled {
        if !self.rotates() {
            return Settled::Current(Disk::Leave, Landing::Failed(self.setback(failure)));
        }
        match failure.kind {
            FailureKind::Refused { client_unknown } => {
                self.end(Ending::Refused { reason: self.reason_to_end(failure), client_unknown });
                return Settled::Current(Disk::Write, Landing::Ended);
            }
            FailureKind::Unknown => self.raise_doubt(failure),
            FailureKind::NotSpent | FailureKind::Blocked(_) => {}
        }
        // With an unsaved record no intent was written, and what is there may be that record.
        let disk =
            if self.is_in_doubt() || self.is_unsaved { Disk::Leave } else { Disk::ClearIntent };
        Settled::Current(disk, Landing::Failed(self.setback(failure)))
    }

    fn hand_out(&mut self, fresh: Fresh, now: Moment) -> Result<(), Setback> {
        self.hold(fresh);
        self.was_spurned = false;
        let flaw = match self.usual() {
            Some(held) if self.was_rejected(&held.fingerprint) => {
                "the server issued the refused token again"
            }
            Some(held) if !held.is_alive(now) => "the new token had expired when it arrived",
            _ => return Ok(()),
        };
        *self.holder(self.usual_kind()) = None;
        Err(Setback { error: self.unavailable(flaw), retry_after: None })
    }

    /// A grant with no user presents its own credentials again, and spends nothing.
    fn rotates(&self) -> bool {
        self.record.refresh_token.is_some()
    }

    /// The server has answered, so the refresh token in hand is its newest.
    fn trust_refresh_token(&mut self) {
        self.record.ended = None;
        self.doubt = Doubt::None;
        self.may_try_refused = false;
    }

    fn raise_doubt(&mut self, failure: &Failure) {
        let doubt = if failure.has_status() { Doubt::ServerFailed } else { Doubt::NoAnswer };
        if doubt > self.doubt {
            self.doubt = doubt;
            // A grace window starts now, so earlier failures must not put off the resend.
            self.backoff = None;
        }
    }

    fn reason_to_end(&self, refusal: &Failure) -> String {
        if let Some(earlier) = &self.record.ended {
            return earlier.reason().to_owned();
        }
        if self.is_in_doubt() {
            return format!("the answer to a refresh was lost, and then {refusal}");
        }
        refusal.to_string()
    }

    fn setback(&self, failure: &Failure) -> Setback {
        let mut error = match &failure.kind {
            FailureKind::Blocked(error) => ApiError::clone(error),
            _ => self.unavailable(failure),
        };
        if let Some(hint) = failure.hint {
            error = error.with_hint(hint);
        }
        Setback { error, retry_after: failure.retry_after }
    }
}
