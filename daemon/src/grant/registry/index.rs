//! Finds the grant that a target means, at a cost that does not grow with their number.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::sync::Arc;

use broker_proto::text::excerpt;
use broker_proto::{ApiError, ErrorCode, Resource, Target, UnreadableGrant, parse_web_url};
use url::Url;

use crate::grant::{Grant, account_label, grant_id};
use crate::vault::Slot;

/// Past this many segments, a URL is matched against the list of resources and not prefix by
/// prefix.
const MAX_PREFIXES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lookup {
    /// The URL's own grant, as for login and logout.
    Exact,
    /// The grant with the longest resource that covers the URL.
    Covering,
}

/// A slot whose record cannot be used.
pub(super) struct Damaged {
    pub(super) slot: Arc<Slot>,
    reason: String,
}

impl Damaged {
    pub(super) fn status(&self) -> UnreadableGrant {
        UnreadableGrant {
            name: self.slot.name(),
            file: self.slot.file().display().to_string(),
            reason: self.reason.clone(),
        }
    }
}

/// A target, parsed.
pub(crate) enum Wanted {
    Name { name: String, account: Option<String> },
    Url { url: Url, account: String },
}

impl Wanted {
    pub(crate) fn parse(target: &Target) -> Result<Self, ApiError> {
        let account = account_label(target.account.as_deref())?;
        if !target.is_url() {
            let name = target.target.trim().to_ascii_lowercase();
            return Ok(Self::Name { name, account: target.account.is_some().then_some(account) });
        }
        // The text is not repeated, since it may hold a password.
        let url = parse_web_url(&target.target).map_err(|error| {
            ApiError::new(ErrorCode::BadRequest, format_args!("the URL cannot be used: {error}"))
                .with_hint("give the server's whole address, such as https://mcp.example.com/mcp")
        })?;
        Ok(Self::Url { url, account })
    }
}

#[derive(Default)]
pub(super) struct Index {
    by_id: HashMap<String, Arc<Grant>>,
    by_name: BTreeMap<String, Arc<Grant>>,
    by_resource: HashMap<Resource, BTreeMap<String, Arc<Grant>>>,
    damaged: Vec<Damaged>,
}

impl Index {
    pub(super) fn insert(&mut self, grant: Arc<Grant>) {
        let terms = grant.terms();
        self.by_id.insert(grant.id.clone(), grant.clone());
        self.by_name.insert(terms.name.clone(), grant.clone());
        self.by_resource
            .entry(terms.resource.clone())
            .or_default()
            .insert(terms.account.clone(), grant);
    }

    /// `name` is the one that it was inserted under.
    pub(super) fn remove(&mut self, grant: &Grant, name: &str) {
        let terms = grant.terms();
        self.by_id.remove(&grant.id);
        self.by_name.remove(name);
        if let Some(accounts) = self.by_resource.get_mut(&terms.resource) {
            accounts.remove(&terms.account);
            if accounts.is_empty() {
                self.by_resource.remove(&terms.resource);
            }
        }
    }

    pub(super) fn insert_damaged(&mut self, slot: Arc<Slot>, reason: impl Display) {
        self.damaged.push(Damaged { slot, reason: reason.to_string() });
    }

    pub(super) fn remove_damaged(&mut self, slot: &Arc<Slot>) {
        self.damaged.retain(|damaged| !Arc::ptr_eq(&damaged.slot, slot));
    }

    pub(super) fn damaged(&self) -> impl Iterator<Item = &Damaged> {
        self.damaged.iter()
    }

    pub(super) fn damaged_with_id(&self, id: &str) -> Vec<Arc<Slot>> {
        let slots = self.damaged().map(|damaged| &damaged.slot);
        slots.filter(|slot| slot.id() == id).cloned().collect()
    }

    pub(super) fn by_id(&self, id: &str) -> Option<&Arc<Grant>> {
        self.by_id.get(id)
    }

    /// In order of name.
    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Grant>> {
        self.by_name.values()
    }

    /// The id of the grant or unreadable file that has this name.
    pub(super) fn owner_of(&self, name: &str) -> Option<String> {
        if let Some(grant) = self.by_name.get(name) {
            return Some(grant.id.clone());
        }
        let damaged = self.damaged().find(|damaged| damaged.slot.name() == name)?;
        Some(damaged.slot.id().to_owned())
    }

    pub(super) fn find(&self, wanted: &Wanted, lookup: Lookup) -> Option<&Arc<Grant>> {
        match wanted {
            Wanted::Name { name, account } => self.by_name.get(name).filter(|grant| {
                account.as_ref().is_none_or(|account| *account == grant.terms().account)
            }),
            Wanted::Url { url, account } => {
                self.resources(url, lookup).find_map(|accounts| accounts.get(account))
            }
        }
    }

    /// Every account of the longest resource that fits.
    pub(super) fn accounts(&self, url: &Url, lookup: Lookup) -> Vec<Arc<Grant>> {
        let Some(accounts) = self.resources(url, lookup).next() else { return Vec::new() };
        accounts.values().cloned().collect()
    }

    pub(super) fn find_damaged(&self, wanted: &Wanted) -> Option<&Damaged> {
        self.damaged.iter().find(|damaged| match wanted {
            Wanted::Name { name, .. } => damaged.slot.name() == *name,
            Wanted::Url { url, account } => damaged.slot.id() == grant_id(&url.into(), account),
        })
    }

    /// Why nothing was found, and what to do about it.
    pub(super) fn explain_miss(
        &self,
        wanted: &Wanted,
        lookup: Lookup,
        code: ErrorCode,
    ) -> ApiError {
        if let Some(damaged) = self.find_damaged(wanted).map(Damaged::status) {
            let message = format!("{} cannot be read: {}", damaged.file, damaged.reason);
            let hint = "restore the file and restart the daemon, or run `brokerctl login URL`, \
                        which sets it aside";
            return ApiError::new(code, message).with_hint(hint);
        }
        let (url, account) = match wanted {
            Wanted::Name { name, .. } => return self.explain_name(name, code),
            Wanted::Url { url, account } => (url, account),
        };
        let resource = Resource::from(url);
        let login = Target::from(url.as_str()).with_account(account);
        let others: Vec<_> =
            self.accounts(url, lookup).iter().map(|grant| grant.terms().account.clone()).collect();
        if others.is_empty() {
            return ApiError::new(code, format_args!("there is no login to {resource}"))
                .with_hint(format_args!("run `brokerctl login {login}`"));
        }
        ApiError::new(
            code,
            format_args!(
                "there is no login to {resource} as the account {account}, only as {}",
                others.join(", ")
            ),
        )
        .with_hint(format_args!("choose one with --account, or run `brokerctl login {login}`"))
    }

    fn explain_name(&self, name: &str, code: ErrorCode) -> ApiError {
        if let Some(grant) = self.by_name.get(name) {
            let message = format!("{name} belongs to the account {}", grant.terms().account);
            return ApiError::new(ErrorCode::BadRequest, message)
                .with_hint("leave out --account, or give the URL in place of the name");
        }
        let name = excerpt(name);
        let likeness = |known: &&String| (strsim::jaro_winkler(known, &name) * 100.0) as u32;
        let hint =
            match self.by_name.keys().max_by_key(likeness).filter(|known| likeness(known) >= 80) {
                Some(known) => format!("did you mean {known}? Otherwise run `brokerctl login URL`"),
                None if name.contains('.') => {
                    "for a server, give its whole address: `brokerctl login https://…`".into()
                }
                None => "run `brokerctl login URL`, or `brokerctl status` for the names".into(),
            };
        ApiError::new(code, format_args!("no login is named {name}")).with_hint(hint)
    }

    /// The resources that fit, longest first.
    fn resources<'a: 'u, 'u>(
        &'a self,
        url: &'u Url,
        lookup: Lookup,
    ) -> impl Iterator<Item = &'a BTreeMap<String, Arc<Grant>>> + 'u {
        let is_deep = lookup == Lookup::Covering && url.path().matches('/').count() > MAX_PREFIXES;
        let mut listed: Vec<Resource> =
            if is_deep { self.by_resource.keys().cloned().collect() } else { Vec::new() };
        listed.sort_by_key(|resource| std::cmp::Reverse(resource.as_str().len()));
        let prefixes = Resource::candidates(url).take(match lookup {
            Lookup::Exact => 1,
            Lookup::Covering if is_deep => 0,
            Lookup::Covering => usize::MAX,
        });
        prefixes.chain(listed).filter_map(move |resource| {
            self.by_resource.get(&resource).filter(|_| resource.covers(url))
        })
    }
}
