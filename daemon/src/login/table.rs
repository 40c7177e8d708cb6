//! The logins that are pending or recent, and the names that they hold.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use broker_proto::{ApiError, ErrorCode, Resource, Target};
use url::Url;

use super::attempt::{Attempt, Subject};
use crate::grant::{Lookup, Registry, Wanted, check_name, derive_name, grant_id};
use crate::oauth::Registration;

/// Each may hold a port.
const MAX_PENDING: usize = 64;
/// Logins whose result can still be asked for, and grants with a memo.
const MAX_REMEMBERED: usize = 256;

#[derive(Default)]
pub(super) struct Table {
    /// By grant id, as `memos` is.
    pending: HashMap<String, Arc<Attempt>>,
    recent: VecDeque<Arc<Attempt>>,
    memos: HashMap<String, Memo>,
}

/// What a login that was not stored leaves for the next one. It is kept in memory only.
#[derive(Clone, Default)]
pub(super) struct Memo {
    pub(super) registration: Option<Registration>,
    pub(super) never_called_back: bool,
    /// The server no longer knows the stored registration.
    pub(super) client_unknown: bool,
}

impl Table {
    /// A new login, which replaces any that is pending for the same grant.
    pub(super) fn add(&mut self, subject: Subject) -> Result<Arc<Attempt>, ApiError> {
        if self.pending.len() >= MAX_PENDING && !self.pending.contains_key(&subject.grant_id) {
            let message = format!("{MAX_PENDING} logins are pending already");
            return Err(ApiError::new(ErrorCode::Unavailable, message)
                .with_hint("finish or cancel some; `brokerctl status` lists them"));
        }
        let grant_id = subject.grant_id.clone();
        let attempt = Attempt::new(subject);
        if let Some(predecessor) = self.pending.insert(grant_id, attempt.clone()) {
            predecessor.replace_with(attempt.clone());
        }
        self.recent.truncate(MAX_REMEMBERED - 1);
        self.recent.push_front(attempt.clone());
        Ok(attempt)
    }

    /// A login that has replaced this one stays.
    pub(super) fn remove(&mut self, attempt: &Arc<Attempt>) {
        let grant_id = &attempt.subject.grant_id;
        if self.pending.get(grant_id).is_some_and(|pending| Arc::ptr_eq(pending, attempt)) {
            self.pending.remove(grant_id);
        }
    }

    pub(super) fn pending(&self) -> impl Iterator<Item = &Arc<Attempt>> {
        self.pending.values()
    }

    pub(super) fn pending_for(&self, grant_id: &str) -> Option<Arc<Attempt>> {
        self.pending.get(grant_id).cloned()
    }

    pub(super) fn by_id(&self, id: &str) -> Option<Arc<Attempt>> {
        self.pending().chain(&self.recent).find(|attempt| attempt.id == id).cloned()
    }

    pub(super) fn memo(&self, grant_id: &str) -> Memo {
        self.memos.get(grant_id).cloned().unwrap_or_default()
    }

    pub(super) fn memo_mut(&mut self, grant_id: &str) -> &mut Memo {
        if self.memos.len() >= MAX_REMEMBERED {
            self.memos.retain(|id, _| self.pending.contains_key(id));
        }
        self.memos.entry(grant_id.to_owned()).or_default()
    }

    pub(super) fn forget_memo(&mut self, grant_id: &str) {
        self.memos.remove(grant_id);
    }

    /// The grant that a target means, with the name that it has or will get.
    pub(super) fn subject(
        &self,
        registry: &Registry,
        target: &Target,
        wished_name: Option<&str>,
    ) -> Result<Subject, ApiError> {
        let (mut url, account) = self.url_and_account(registry, &Wanted::parse(target)?)?;
        url.set_fragment(None);
        let grant_id = grant_id(&Resource::from(&url), &account);
        let is_taken = |name: &str| self.owner_of(registry, name).is_some_and(|id| id != grant_id);
        let name = match wished_name {
            Some(name) => Some(check_name(name)?),
            None => self.name_of(registry, &grant_id),
        };
        let name = match name {
            Some(name) if is_taken(&name) => return Err(name_taken(&name)),
            Some(name) => name,
            None => derive_name(&url, &account, is_taken),
        };
        Ok(Subject { grant_id, name, url, account })
    }

    fn url_and_account(
        &self,
        registry: &Registry,
        wanted: &Wanted,
    ) -> Result<(Url, String), ApiError> {
        let name = match wanted {
            Wanted::Url { url, account } => return Ok((url.clone(), account.clone())),
            Wanted::Name { name, .. } => name,
        };
        if let Some(grant) = registry.find(wanted, Lookup::Exact) {
            let terms = grant.terms();
            return Ok((terms.url.clone(), terms.account.clone()));
        }
        match self.owner_of(registry, name).and_then(|id| self.pending.get(&id)) {
            Some(pending) => Ok((pending.subject.url.clone(), pending.subject.account.clone())),
            None => Err(registry.explain_miss(wanted, Lookup::Exact, ErrorCode::BadRequest)),
        }
    }

    fn name_of(&self, registry: &Registry, grant_id: &str) -> Option<String> {
        match registry.by_id(grant_id) {
            Some(grant) => Some(grant.terms().name.clone()),
            None => Some(self.pending.get(grant_id)?.subject.name.clone()),
        }
    }

    /// The id of the grant, stored or to come, that has this name.
    fn owner_of(&self, registry: &Registry, name: &str) -> Option<String> {
        registry.owner_of(name).or_else(|| {
            let pending = self.pending().find(|attempt| attempt.subject.name == name)?;
            Some(pending.subject.grant_id.clone())
        })
    }
}

fn name_taken(name: &str) -> ApiError {
    let hint = format!("choose another with --name, or run `brokerctl logout {name} --forget`");
    ApiError::new(ErrorCode::BadRequest, format_args!("another login is named {name}"))
        .with_hint(hint)
}
