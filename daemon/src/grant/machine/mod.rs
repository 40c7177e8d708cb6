//! Every decision about one grant, with no I/O and no clock of its own.
//!
//! A refresh is a *flight*. It begins in [`Machine::ask`] or [`Machine::resend_if_due`]. Its result
//! goes into the record at [`Machine::settle`], the driver writes that record, and only
//! [`Machine::land`] makes the new access token available. So no caller holds a token whose refresh
//! token the daemon has not tried to store.

mod ask;
mod flight;

use std::collections::VecDeque;
use std::sync::Arc;

use broker_proto::{ApiError, ErrorCode, GrantState, GrantStatus, Secret};

pub(crate) use self::ask::{Ask, Kind, Served};
pub(super) use self::ask::{Patience, Step};
pub(super) use self::flight::{Disk, Settled};
use super::held::Held;
use super::pacing::{Backoff, ForcedCap};
use super::record::{Ending, Record, Terms};
use crate::clock::Moment;
use crate::oauth::Tokens;
use crate::vault::Leftover;

const EXPIRED_FOR_GOOD: &str =
    "the access token has expired, and the server gave no means to renew it";

#[derive(Debug)]
pub(super) struct Machine {
    record: Record,
    access: Option<Arc<Held>>,
    identity: Option<Arc<Held>>,
    /// Fingerprints, in case the server issues one of these tokens again.
    rejected: VecDeque<String>,
    /// The token in hand went because of a rejection, so the next refresh counts as forced.
    was_spurned: bool,
    is_flying: bool,
    doubt: Doubt,
    /// A refused token gets one more try after a restart, in case the server was at fault.
    may_try_refused: bool,
    /// The disk holds an older record than this one.
    is_unsaved: bool,
    backoff: Option<Backoff>,
    forced: ForcedCap,
    wanted_scopes: Vec<String>,
}

/// Why the server may have spent the refresh token in hand, from least to most likely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    None,
    /// A 5xx, or an intent that the last daemon left.
    ServerFailed,
    NoAnswer,
}

/// The tokens of one answer.
#[derive(Debug)]
pub(super) struct Fresh {
    access: Option<Arc<Held>>,
    identity: Option<Arc<Held>>,
}

/// The token whose revocation ends a login at the server.
#[derive(Debug)]
pub(crate) struct Revocable {
    pub(super) token: Secret,
    pub(super) type_hint: &'static str,
}

impl Revocable {
    fn choose(refresh_token: Option<Secret>, access_token: Option<Secret>) -> Option<Self> {
        match refresh_token {
            Some(token) => Some(Self { token, type_hint: "refresh_token" }),
            None => Some(Self { token: access_token?, type_hint: "access_token" }),
        }
    }
}

impl Machine {
    /// For a record from the vault.
    pub(super) fn restored(record: Record, leftover: Leftover, now: Moment) -> Self {
        let lasting =
            record.lasting_token.as_ref().map(|token| Arc::new(Held::restored(token, now)));
        let mut machine = Self::new(record);
        *machine.holder(machine.usual_kind()) = lasting;
        machine.may_try_refused = machine.record.ended.is_some() && machine.record.is_renewable();
        if leftover == Leftover::Intent && machine.record.refresh_token.is_some() {
            machine.doubt = Doubt::ServerFailed;
        }
        machine.is_unsaved = leftover == Leftover::UnsavedResult;
        machine
    }

    /// For a login whose tokens were asked for at `sent`.
    pub(super) fn logged_in(
        terms: Terms,
        generation: String,
        mut tokens: Tokens,
        sent: Moment,
    ) -> Self {
        let mut machine = Self::new(Record {
            generation,
            scopes: tokens
                .granted(&terms.asked_scopes)
                .unwrap_or_else(|| terms.asked_scopes.clone()),
            // A grant with no user presents its own credentials again, and has nothing to rotate.
            refresh_token: tokens.refresh_token.take().filter(|_| terms.has_user()),
            terms: Arc::new(terms),
            lasting_token: None,
            lifetime: None,
            refreshed_at: None,
            ended: None,
        });
        let fresh = machine.take_in(tokens, sent);
        machine.hold(fresh);
        if !machine.record.is_renewable() {
            machine.record.lasting_token = machine.usual().map(|held| held.to_lasting());
        }
        machine
    }

    fn new(record: Record) -> Self {
        Self {
            record,
            access: None,
            identity: None,
            rejected: VecDeque::new(),
            was_spurned: false,
            is_flying: false,
            doubt: Doubt::None,
            may_try_refused: false,
            is_unsaved: false,
            backoff: None,
            forced: ForcedCap::default(),
            wanted_scopes: Vec::new(),
        }
    }

    /// Forgets every token.
    pub(super) fn log_out(&mut self, generation: String) -> Option<Revocable> {
        let mut record = self.record.clone();
        let access_token = self.access.as_ref().map(|held| held.value.clone());
        let revocable = Revocable::choose(record.refresh_token.take(), access_token);
        if record.is_client_unknown() {
            Arc::make_mut(&mut record.terms).registration = None;
        }
        record.generation = generation;
        record.lasting_token = None;
        record.ended = Some(Ending::LoggedOut);
        *self = Self::new(record);
        revocable
    }

    pub(super) fn record(&self) -> &Record {
        &self.record
    }

    fn is_in_doubt(&self) -> bool {
        self.doubt != Doubt::None
    }

    /// Why a token that is revoked now may not be the server's newest.
    pub(super) fn revocation_caveat(&self) -> Option<&'static str> {
        self.record.refresh_token.as_ref()?;
        if self.is_flying {
            return Some(
                "A refresh was under way. Its token is revoked when it arrives, which `brokerctl \
                 log` will show.",
            );
        }
        self.is_in_doubt().then_some(
            "The answer to a refresh was lost, so the server may have a newer token that nobody \
             holds.",
        )
    }

    pub(super) fn is_unsaved(&self) -> bool {
        self.is_unsaved
    }

    /// Returns whether that is a change.
    pub(super) fn set_unsaved(&mut self, is_unsaved: bool) -> bool {
        std::mem::replace(&mut self.is_unsaved, is_unsaved) != is_unsaved
    }

    pub(super) fn take_wanted_scopes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.wanted_scopes)
    }

    pub(super) fn wanted_scopes(&self) -> &[String] {
        &self.wanted_scopes
    }

    /// Read-only. Once the request is `answered`, only the login has to be the same one.
    pub(super) fn check_generation(&self, generation: &str) -> Result<(), ApiError> {
        if generation != self.record.generation {
            return Err(self.lease_ended("the login was ended or replaced"));
        }
        Ok(())
    }

    pub(super) fn check_lease(
        &self,
        generation: &str,
        fingerprint: &str,
        now: Moment,
    ) -> Result<(), ApiError> {
        self.check_generation(generation)?;
        if self.record.ended.is_some() {
            return Err(self.lease_ended("the login has ended"));
        }
        match self.usual() {
            Some(held) if held.fingerprint == fingerprint && held.is_alive(now) => Ok(()),
            _ => Err(self.lease_ended("its token has expired or been replaced")),
        }
    }

    pub(super) fn status(&self, now: Moment) -> GrantStatus {
        let record = &self.record;
        let terms = &record.terms;
        let reason = match &record.ended {
            Some(ending) => Some(ending.reason()),
            None => self.has_run_out(now).then_some(EXPIRED_FOR_GOOD),
        };
        let backoff = self.backoff.as_ref().filter(|_| reason.is_none());
        GrantStatus {
            name: terms.name.clone(),
            resource: terms.resource.to_string(),
            url: terms.url.to_string(),
            account: terms.account.clone(),
            state: if reason.is_some() { GrantState::Required } else { GrantState::Authorized },
            reason: reason.map(str::to_owned),
            scopes: record.scopes.clone(),
            wanted_scopes: self.wanted_scopes.clone(),
            expires_at: self.usual().and_then(|held| held.expires_at(now)),
            renewable: reason.is_none() && record.is_renewable(),
            refreshed_at: record.refreshed_at,
            logged_in_at: terms.logged_in_at,
            user: terms.user.as_ref().map(|user| user.label.clone()),
            problem: backoff.map(|backoff| backoff.error.message.clone()),
            unsaved: self.is_unsaved,
            dpop: self.access.as_ref().map_or(terms.authority.dpop.is_some(), |held| held.is_bound),
            programs: Vec::new(),
        }
    }

    fn lease_ended(&self, cause: &str) -> ApiError {
        let name = &self.record.terms.name;
        ApiError::new(ErrorCode::LeaseEnded, format_args!("the lease on {name} has ended: {cause}"))
    }

    /// Notes the new tokens' lifetime in the record. They are not served until they are held.
    fn take_in(&mut self, tokens: Tokens, sent: Moment) -> Fresh {
        let is_renewable = self.record.is_renewable();
        let issued = |token| Arc::new(Held::issued(token, sent, is_renewable));
        let fresh =
            Fresh { access: tokens.access.map(issued), identity: tokens.identity.map(issued) };
        let usual = match self.usual_kind() {
            Kind::Access => &fresh.access,
            Kind::Identity => &fresh.identity,
        };
        if let Some(held) = usual {
            self.record.lifetime = held.lifetime.map(|lifetime| lifetime.as_secs());
        }
        fresh
    }

    fn hold(&mut self, fresh: Fresh) {
        self.access = fresh.access;
        self.identity = fresh.identity;
    }

    fn end(&mut self, ending: Ending) {
        self.record.ended = Some(ending);
        self.record.lasting_token = None;
        self.access = None;
        self.identity = None;
        self.backoff = None;
        self.doubt = Doubt::None;
        self.may_try_refused = false;
    }

    fn has_run_out(&self, now: Moment) -> bool {
        !self.record.is_renewable() && !self.usual().is_some_and(|held| held.is_alive(now))
    }

    fn usual_kind(&self) -> Kind {
        if self.record.terms.options.id_token { Kind::Identity } else { Kind::Access }
    }

    /// The token that callers get.
    fn usual(&self) -> Option<&Arc<Held>> {
        self.held(self.usual_kind())
    }

    fn held(&self, kind: Kind) -> Option<&Arc<Held>> {
        match kind {
            Kind::Access => self.access.as_ref(),
            Kind::Identity => self.identity.as_ref(),
        }
    }

    fn holder(&mut self, kind: Kind) -> &mut Option<Arc<Held>> {
        match kind {
            Kind::Access => &mut self.access,
            Kind::Identity => &mut self.identity,
        }
    }
}
