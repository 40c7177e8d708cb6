//! Every decision about one grant, with no I/O and no clock of its own.
//!
//! A refresh is a *flight*. It begins in [`Machine::ask`] or [`Machine::resend`]. Its result goes
//! into the record at [`Machine::settle`], the driver writes that record, and only
//! [`Machine::land`] makes the new access token available. So no caller holds a token whose
//! refresh token the daemon has not tried to store.

mod ask;
mod flight;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use broker_proto::{ApiError, ErrorCode, GrantState, GrantStatus, Secret};

pub(crate) use self::ask::{Ask, Kind, Served};
pub(super) use self::ask::{Patience, Step};
pub(super) use self::flight::{Disk, Settled};
use super::held::Held;
use super::pacing::{Backoff, ForcedCap};
use super::record::{Ending, Record, Terms};
use crate::clock::Moment;
use crate::oauth::Tokens;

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

/// A token to revoke, and its `token_type_hint`.
pub(crate) type Revocable = (Secret, &'static str);

impl Machine {
    /// For a record from the vault.
    pub(super) fn restored(
        record: Record,
        has_intent: bool,
        is_unsaved: bool,
        now: Moment,
    ) -> Self {
        let lasting =
            record.lasting_token.as_ref().map(|token| Arc::new(Held::restored(token, now)));
        let mut machine = Self::new(record);
        *machine.holder(machine.usual_kind()) = lasting;
        machine.may_try_refused = machine.record.ended.is_some() && machine.record.is_renewable();
        if has_intent && machine.record.refresh_token.is_some() {
            machine.doubt = Doubt::ServerFailed;
        }
        machine.is_unsaved = is_unsaved;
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
            scopes: tokens.scopes.take().unwrap_or_else(|| terms.asked_scopes.clone()),
            // A grant with no user presents its own credentials again, and has nothing to rotate.
            refresh_token: tokens.refresh_token.take().filter(|_| terms.has_user()),
            terms: Arc::new(terms),
            lasting_token: None,
            lifetime: None,
            refreshed_at: None,
            ended: None,
        });
        (machine.access, machine.identity) = machine.take_in(tokens, sent);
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

    /// Forgets every token, and returns the one whose revocation ends the login at the server.
    pub(super) fn log_out(&mut self, generation: String) -> Option<Revocable> {
        let access = self.access.as_ref().map(|held| (held.value.clone(), "access_token"));
        let revocable =
            self.record.refresh_token.take().map(|token| (token, "refresh_token")).or(access);
        let mut terms = self.record.terms.clone();
        if matches!(self.record.ended, Some(Ending::Refused { client_unknown: true, .. })) {
            Arc::make_mut(&mut terms).registration = None;
        }
        let ended = Some(Ending::LoggedOut);
        *self = Self::new(Record {
            terms,
            generation,
            lasting_token: None,
            ended,
            ..self.record.clone()
        });
        revocable
    }

    pub(super) fn record(&self) -> &Record {
        &self.record
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.doubt != Doubt::None
    }

    /// Why a token that is revoked now may not be the server's newest.
    pub(super) fn revocation_caveat(&self) -> Option<&'static str> {
        match () {
            () if self.record.refresh_token.is_none() => None,
            () if self.is_flying => Some(
                "A refresh was under way. Its token is revoked when it arrives, which `brokerctl log` will show.",
            ),
            () if self.is_in_doubt() => Some(
                "The answer to a refresh was lost, so the server may have a newer token that nobody holds.",
            ),
            () => None,
        }
    }

    pub(super) fn is_unsaved(&self) -> bool {
        self.is_unsaved
    }

    /// Returns whether that is a change.
    pub(super) fn set_unsaved(&mut self, is_unsaved: bool) -> bool {
        std::mem::replace(&mut self.is_unsaved, is_unsaved) != is_unsaved
    }

    pub(super) fn wanted_scopes(&self) -> &[String] {
        &self.wanted_scopes
    }

    /// Read-only. Once the request is `answered`, only the login has to be the same one.
    pub(super) fn check_lease(
        &self,
        generation: &str,
        fingerprint: &str,
        answered: bool,
        now: Moment,
    ) -> Result<(), ApiError> {
        let is_current = |held: &Arc<Held>| {
            held.fingerprint == fingerprint && held.outlasts(Duration::ZERO, now)
        };
        let cause = match () {
            () if generation != self.record.generation => "the login was ended or replaced",
            () if answered => return Ok(()),
            () if self.record.ended.is_some() => "the login has ended",
            () if self.usual().is_some_and(is_current) => return Ok(()),
            () => "its token has expired or been replaced",
        };
        Err(ApiError::new(
            ErrorCode::LeaseEnded,
            format_args!("the lease on {} has ended: {cause}", self.record.terms.name),
        ))
    }

    pub(super) fn status(&self, now: Moment) -> GrantStatus {
        let (record, terms) = (&self.record, &self.record.terms);
        let reason = record
            .ended
            .as_ref()
            .map(Ending::reason)
            .or(self.has_run_out(now).then_some(EXPIRED_FOR_GOOD));
        GrantStatus {
            name: terms.name.clone(),
            resource: terms.resource.to_string(),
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
            problem: self
                .backoff
                .as_ref()
                .filter(|_| reason.is_none())
                .map(|backoff| backoff.error.message.clone()),
            unsaved: self.is_unsaved,
            dpop: self.access.as_ref().map_or(terms.authority.dpop.is_some(), |held| held.is_bound),
            programs: Vec::new(),
        }
    }

    /// Notes the new tokens' lifetime in the record, and leaves it to the caller when to serve them.
    fn take_in(&mut self, tokens: Tokens, sent: Moment) -> (Option<Arc<Held>>, Option<Arc<Held>>) {
        let is_renewable = self.record.is_renewable();
        let hold = |token| Arc::new(Held::issued(token, sent, is_renewable));
        let (access, identity) = (tokens.access.map(hold), tokens.identity.map(hold));
        let usual = if self.usual_kind() == Kind::Identity { &identity } else { &access };
        if let Some(held) = usual {
            self.record.lifetime = held.lifetime.map(|lifetime| lifetime.as_secs());
        }
        (access, identity)
    }

    fn end(&mut self, reason: String, client_unknown: bool) {
        self.record.ended = Some(Ending::Refused { reason, client_unknown });
        self.record.lasting_token = None;
        (self.access, self.identity, self.backoff) = (None, None, None);
        (self.doubt, self.may_try_refused) = (Doubt::None, false);
    }

    fn has_run_out(&self, now: Moment) -> bool {
        !self.record.is_renewable()
            && !self.usual().is_some_and(|held| held.outlasts(Duration::ZERO, now))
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
