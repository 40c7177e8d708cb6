//! What to do for a caller who wants a token.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use broker_proto::{ApiError, ErrorCode};

use super::{EXPIRED_FOR_GOOD, Machine};
use crate::clock::Moment;
use crate::grant::held::Held;
use crate::grant::pacing::FORCED_PER_MINUTE;
use crate::grant::record::Terms;

const MAX_WANTED_SCOPES: usize = 64;
const MAX_REMEMBERED_REJECTIONS: usize = 8;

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
    Fail(ApiError),
    /// A flight is under way.
    Wait,
    /// A flight has begun, and the driver has to run it.
    Fly,
}

#[derive(Clone, Debug)]
pub(crate) struct Served {
    pub(crate) token: Arc<Held>,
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
    ) -> Step {
        if let Some(rejected) = &ask.rejected {
            self.reject(rejected);
        }
        if self.record.ended.is_none() && self.has_run_out(now) {
            self.end(EXPIRED_FOR_GOOD.into(), false);
        }
        let is_resting = self.backoff.as_ref().is_some_and(|backoff| now.uptime < backoff.until);
        if let Some(ending) = &self.record.ended {
            let tries_again = self.may_try_refused
                && patience != Patience::Spent
                && (self.is_flying || (patience == Patience::Fresh && !is_resting));
            if !tries_again {
                return Step::Fail(self.login_required(ending.reason()));
            }
        }
        if let Err(error) =
            self.check_scopes(&ask.scopes).and_then(|()| self.check_min_ttl(ask.min_ttl))
        {
            return Step::Fail(error);
        }

        let held = self.held(ask.kind.unwrap_or(self.usual_kind()));
        let good = held.filter(|held| held.outlasts(ask.min_ttl, now));
        let is_settled = match patience {
            Patience::Spent => true,
            // Some servers kill the old access token at rotation, so it is not served meanwhile.
            _ if self.is_flying => return Step::Wait,
            Patience::Waited => true,
            Patience::Fresh => is_resting || !self.record.is_renewable(),
        };
        if let Some(token) = good.filter(|token| is_settled || !token.is_due(now)) {
            return Step::Serve(self.serve(token));
        }

        let is_alive = held.is_some_and(|held| held.outlasts(Duration::ZERO, now));
        let is_forced = self.was_spurned || held.is_some_and(|held| !held.is_due(now));
        let lacks_identity = held.is_none() && self.access.is_some();
        match self.backoff.as_ref().filter(|_| is_resting) {
            Some(backoff) => Step::Fail(backoff.error.clone()),
            None if !self.record.is_renewable() => {
                Step::Fail(self.login_required(
                    "it has no token that lasts long enough, and cannot be renewed",
                ))
            }
            None if patience == Patience::Spent => {
                Step::Fail(self.unavailable("the server has not answered yet; the refresh goes on"))
            }
            None if patience == Patience::Waited && is_alive => {
                Step::Fail(self.unavailable("the new token has less life than was asked for"))
            }
            None if patience == Patience::Waited && lacks_identity => Step::Fail(
                self.login_required("the server gave no ID token; ask for the scope openid"),
            ),
            None if !may_fly => {
                Step::Fail(ApiError::new(ErrorCode::Stopping, "the daemon is stopping"))
            }
            None if is_forced && !self.forced.admit(now.uptime) => Step::Fail(self.unavailable(
                format_args!("callers have forced {FORCED_PER_MINUTE} refreshes within a minute"),
            )),
            None => {
                self.is_flying = true;
                Step::Fly
            }
        }
    }

    /// A rejection names its token, so one that comes late does not cost the newer token.
    pub(in crate::grant) fn reject(&mut self, fingerprint: &str) {
        if !self.was_rejected(fingerprint) {
            self.rejected.truncate(MAX_REMEMBERED_REJECTIONS - 1);
            self.rejected.push_front(fingerprint.to_owned());
        }
        if self.holder(self.usual_kind()).take_if(|held| held.fingerprint == fingerprint).is_none()
        {
            return;
        }
        self.was_spurned = true;
        if !self.record.is_renewable() {
            self.end(
                "the resource refused the access token, and the server gave no means to renew it"
                    .into(),
                false,
            );
        }
    }

    pub(super) fn was_rejected(&self, fingerprint: &str) -> bool {
        self.rejected.iter().any(|rejected| rejected == fingerprint)
    }

    pub(in crate::grant) fn check_scopes(&self, scopes: &[String]) -> Result<(), ApiError> {
        let terms = &self.record.terms;
        let missing: Vec<&str> = self.missing(scopes).map(String::as_str).collect();
        match missing
            .iter()
            .find(|scope| terms.withheld_scopes.iter().any(|withheld| withheld == *scope))
        {
            Some(scope) => Err(ApiError::new(
                ErrorCode::ScopeDenied,
                format_args!("the server withheld the scope {scope} from {}", terms.name),
            )
            .with_hint(format_args!(
                "once you are allowed it, run `brokerctl login {}`",
                terms.name
            ))),
            None if missing.is_empty() => Ok(()),
            None => {
                Err(self.login_required(format_args!("it lacks the scope {}", missing.join(" "))))
            }
        }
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
        match self.record.lifetime {
            Some(lifetime) if !min_ttl.is_zero() && min_ttl.as_secs() >= lifetime => {
                let message = format!(
                    "the tokens of {} count as lasting {lifetime} s, so none can have {} s left",
                    self.record.terms.name,
                    min_ttl.as_secs()
                );
                Err(ApiError::new(ErrorCode::BadRequest, message)
                    .with_hint("ask for a shorter minimum life"))
            }
            _ => Ok(()),
        }
    }

    fn serve(&self, token: &Arc<Held>) -> Served {
        let record = &self.record;
        Served {
            token: token.clone(),
            terms: record.terms.clone(),
            generation: record.generation.clone(),
            scopes: record.scopes.clone(),
            is_renewable: record.is_renewable(),
        }
    }

    pub(in crate::grant) fn login_required(&self, reason: impl Display) -> ApiError {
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
