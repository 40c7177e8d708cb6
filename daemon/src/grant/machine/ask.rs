//! What to do for a caller who wants a token.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use broker_proto::{ApiError, ErrorCode, Timestamp};

use super::{EXPIRED_FOR_GOOD, Machine};
use crate::clock::Moment;
use crate::grant::held::Held;
use crate::grant::pacing::{Backoff, FORCED_PER_MINUTE};
use crate::grant::record::{Ending, Terms};

const MAX_WANTED_SCOPES: usize = 64;
const MAX_REMEMBERED_REJECTIONS: usize = 8;
const REFUSED_FOR_GOOD: &str =
    "the resource refused the access token, and the server gave no means to renew it";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Access,
    Identity,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Ask {
    /// When absent, the kind that the login was made for.
    pub(crate) kind: Option<Kind>,
    pub(crate) scopes: Vec<String>,
    pub(crate) min_ttl: Duration,
    /// The fingerprint of a token that the resource refused.
    pub(crate) rejected: Option<String>,
}

/// How far a caller has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::grant) enum Patience {
    Fresh,
    /// It has waited for a flight, and shares that flight's result.
    Waited,
    /// Its time is up, so it takes whatever is still good.
    Spent,
}

#[derive(Debug)]
pub(in crate::grant) enum Step {
    Serve(Served),
    /// A flight is under way.
    Wait,
    /// A flight has begun, and the driver has to run it.
    Fly,
}

#[derive(Clone, Debug)]
pub(crate) struct Served {
    pub(crate) token: Arc<Held>,
    pub(crate) expires_at: Option<Timestamp>,
    pub(crate) terms: Arc<Terms>,
    pub(crate) generation: String,
    pub(crate) scopes: Vec<String>,
    pub(crate) is_renewable: bool,
}

impl Machine {
    pub(in crate::grant) fn ask(
        &mut self,
        ask: &Ask,
        patience: Patience,
        may_fly: bool,
        now: Moment,
    ) -> Result<Step, ApiError> {
        if let Some(rejected) = &ask.rejected {
            self.reject(rejected);
        }
        if self.record.ended.is_none() && self.has_run_out(now) {
            self.end(Ending::refused(EXPIRED_FOR_GOOD));
        }
        self.check_standing(patience, now)?;
        self.check_scopes(&ask.scopes)?;
        self.check_min_ttl(ask.min_ttl)?;

        // Some servers kill the old access token at rotation, so it is not served meanwhile.
        if self.is_flying && patience != Patience::Spent {
            return Ok(Step::Wait);
        }
        let held = self.held(ask.kind.unwrap_or(self.usual_kind()));
        if let Some(token) = held
            && token.outlasts(ask.min_ttl, now)
            && !self.should_renew_first(token, patience, now)
        {
            return Ok(Step::Serve(self.serve(token, now)));
        }

        self.check_refresh_can_help(held, patience, now)?;
        if !may_fly {
            return Err(ApiError::new(ErrorCode::Stopping, "the daemon is stopping"));
        }
        let is_forced = self.was_spurned || held.is_some_and(|held| !held.is_due(now));
        if is_forced && !self.forced.admit(now.uptime) {
            return Err(self.unavailable(format_args!(
                "callers have forced {FORCED_PER_MINUTE} refreshes within a minute"
            )));
        }
        self.is_flying = true;
        Ok(Step::Fly)
    }

    /// Fails for a login that has ended, unless the caller can share in its one more try.
    fn check_standing(&self, patience: Patience, now: Moment) -> Result<(), ApiError> {
        let Some(ending) = &self.record.ended else { return Ok(()) };
        let can_share = match patience {
            Patience::Fresh => self.is_flying || self.backoff_at(now).is_none(),
            Patience::Waited => self.is_flying,
            Patience::Spent => false,
        };
        if self.may_try_refused && can_share {
            return Ok(());
        }
        Err(self.login_required(ending.reason()))
    }

    fn should_renew_first(&self, token: &Held, patience: Patience, now: Moment) -> bool {
        token.is_due(now)
            && patience == Patience::Fresh
            && self.record.is_renewable()
            && self.backoff_at(now).is_none()
    }

    /// For a caller whom `held` does not satisfy.
    fn check_refresh_can_help(
        &self,
        held: Option<&Arc<Held>>,
        patience: Patience,
        now: Moment,
    ) -> Result<(), ApiError> {
        if let Some(backoff) = self.backoff_at(now) {
            return Err(backoff.error.clone());
        }
        if !self.record.is_renewable() {
            let reason = "it has no token that lasts long enough, and cannot be renewed";
            return Err(self.login_required(reason));
        }
        match (patience, held) {
            (Patience::Spent, _) => {
                Err(self.unavailable("the server has not answered yet; the refresh goes on"))
            }
            (Patience::Waited, Some(held)) if held.is_alive(now) => {
                Err(self.unavailable("the new token has less life than was asked for"))
            }
            (Patience::Waited, None) if self.access.is_some() => {
                Err(self.login_required("the server gave no ID token; ask for the scope openid"))
            }
            _ => Ok(()),
        }
    }

    fn backoff_at(&self, now: Moment) -> Option<&Backoff> {
        self.backoff.as_ref().filter(|backoff| now.uptime < backoff.until)
    }

    /// A rejection names its token, so one that comes late does not cost the newer token.
    pub(in crate::grant) fn reject(&mut self, fingerprint: &str) {
        if !self.was_rejected(fingerprint) {
            self.rejected.truncate(MAX_REMEMBERED_REJECTIONS - 1);
            self.rejected.push_front(fingerprint.to_owned());
        }
        if self.usual().is_none_or(|held| held.fingerprint != fingerprint) {
            return;
        }
        *self.holder(self.usual_kind()) = None;
        self.was_spurned = true;
        if !self.record.is_renewable() {
            self.end(Ending::refused(REFUSED_FOR_GOOD));
        }
    }

    pub(super) fn was_rejected(&self, fingerprint: &str) -> bool {
        self.rejected.iter().any(|rejected| rejected == fingerprint)
    }

    pub(in crate::grant) fn check_scopes(&self, scopes: &[String]) -> Result<(), ApiError> {
        let Terms { name, withheld_scopes, .. } = &*self.record.terms;
        if let Some(scope) = self.missing(scopes).find(|scope| withheld_scopes.contains(scope)) {
            let message = format!("the server withheld the scope {scope} from {name}");
            let hint = format!("once you are allowed it, run `brokerctl login {name}`");
            return Err(ApiError::new(ErrorCode::ScopeDenied, message).with_hint(hint));
        }
        let missing: Vec<&str> = self.missing(scopes).map(String::as_str).collect();
        if missing.is_empty() {
            return Ok(());
        }
        Err(self.login_required(format_args!("it lacks the scope {}", missing.join(" "))))
    }

    /// Notes scopes for the next login to ask for. Returns whether any is new.
    pub(in crate::grant) fn want(&mut self, scopes: &[String]) -> bool {
        let before = self.wanted_scopes.len();
        for scope in self.missing(scopes).cloned().collect::<Vec<_>>() {
            let is_known = self.wanted_scopes.contains(&scope)
                || self.record.terms.withheld_scopes.contains(&scope);
            if !is_known && self.wanted_scopes.len() < MAX_WANTED_SCOPES {
                self.wanted_scopes.push(scope);
            }
        }
        self.wanted_scopes.len() > before
    }

    fn missing<'a>(&'a self, scopes: &'a [String]) -> impl Iterator<Item = &'a String> {
        scopes.iter().filter(|scope| !self.record.scopes.contains(scope))
    }

    fn check_min_ttl(&self, min_ttl: Duration) -> Result<(), ApiError> {
        let Some(lifetime) = self.record.lifetime else { return Ok(()) };
        if min_ttl.is_zero() || min_ttl.as_secs() < lifetime {
            return Ok(());
        }
        let message = format!(
            "the tokens of {} count as lasting {lifetime} s, so none can have {} s left",
            self.record.terms.name,
            min_ttl.as_secs()
        );
        let hint = "ask for a shorter minimum life";
        Err(ApiError::new(ErrorCode::BadRequest, message).with_hint(hint))
    }

    fn serve(&self, token: &Arc<Held>, now: Moment) -> Served {
        let record = &self.record;
        Served {
            token: token.clone(),
            expires_at: token.expires_at(now),
            terms: record.terms.clone(),
            generation: record.generation.clone(),
            scopes: record.scopes.clone(),
            is_renewable: record.is_renewable(),
        }
    }

    fn login_required(&self, reason: impl Display) -> ApiError {
        let name = &self.record.terms.name;
        ApiError::new(ErrorCode::LoginRequired, format_args!("{name} needs a login: {reason}"))
            .with_hint(format_args!("run `brokerctl login {name}`"))
    }

    pub(super) fn unavailable(&self, reason: impl Display) -> ApiError {
        ApiError::new(
            ErrorCode::Unavailable,
            format_args!("no new token for {} just now: {reason}", self.record.terms.name),
        )
        .with_hint("the login is kept; try again later")
    }
}
