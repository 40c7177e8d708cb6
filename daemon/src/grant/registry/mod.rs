//! All grants: finding them, and the logins and logouts that change which there are.

mod index;
mod load;
mod upkeep;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use broker_proto::{ApiError, ErrorCode, Event, Target};
use futures_util::future::join_all;
use parking_lot::RwLock;
use tokio::sync::Mutex;

use self::index::Index;
pub(crate) use self::index::{Lookup, Wanted};
use self::load::FailedOpening;
use super::live::Live;
use super::{Grant, LoggedOut, NewLogin, grant_id};
use crate::services::Services;
use crate::task;
use crate::vault::{Slot, Vault, VaultError};

pub(crate) struct Registry {
    services: Arc<Services>,
    vault: Arc<Vault>,
    is_open: AtomicBool,
    /// Held while the vault is opened. It keeps the last failure for those who queued behind it.
    opening: Mutex<Option<FailedOpening>>,
    /// Held while a login is stored or a logout erased, so that neither sees half of the other.
    changing: Mutex<()>,
    index: RwLock<Index>,
}

impl Registry {
    pub(crate) fn new(services: Arc<Services>) -> Arc<Self> {
        let vault = Arc::new(Vault::new(services.home.path()));
        Arc::new(Self {
            services,
            vault,
            is_open: false.into(),
            opening: Mutex::default(),
            changing: Mutex::default(),
            index: RwLock::default(),
        })
    }

    /// The grant that a caller wants to use. Without one, a login is required.
    pub(crate) async fn require(
        self: &Arc<Self>,
        target: &Target,
        lookup: Lookup,
    ) -> Result<Arc<Grant>, ApiError> {
        let wanted = Wanted::parse(target)?;
        self.open().await?;
        self.find(&wanted, lookup)
            .ok_or_else(|| self.explain_miss(&wanted, lookup, ErrorCode::LoginRequired))
    }

    pub(crate) fn find(&self, wanted: &Wanted, lookup: Lookup) -> Option<Arc<Grant>> {
        self.index.read().find(wanted, lookup).cloned()
    }

    pub(crate) fn explain_miss(
        &self,
        wanted: &Wanted,
        lookup: Lookup,
        code: ErrorCode,
    ) -> ApiError {
        self.index.read().explain_miss(wanted, lookup, code)
    }

    /// The grants that a target means to a person: a URL with no account means all of its accounts.
    pub(crate) fn matching(&self, target: &Target) -> Result<Vec<Arc<Grant>>, ApiError> {
        Ok(match Wanted::parse(target)? {
            Wanted::Url { url, .. } if target.account.is_none() => {
                self.index.read().accounts(&url, Lookup::Covering)
            }
            wanted => self.find(&wanted, Lookup::Covering).into_iter().collect(),
        })
    }

    /// Whether the target has a vault file that cannot be read.
    pub(crate) fn is_damaged(&self, wanted: &Wanted) -> bool {
        self.index.read().find_damaged(wanted).is_some()
    }

    pub(crate) fn by_id(&self, id: &str) -> Option<Arc<Grant>> {
        self.index.read().by_id(id).cloned()
    }

    /// In order of name.
    pub(crate) fn all(&self) -> Vec<Arc<Grant>> {
        self.index.read().all().cloned().collect()
    }

    /// The id of the grant that has this name.
    pub(crate) fn owner_of(&self, name: &str) -> Option<String> {
        self.index.read().owner_of(name)
    }

    /// Stores a login, in `slot` if its grant is new. A failure leaves any old login as it was.
    pub(crate) async fn store(
        self: &Arc<Self>,
        slot: Slot,
        login: NewLogin,
    ) -> Result<Arc<Grant>, ApiError> {
        let _changing = self.changing.lock().await;
        let id = grant_id(&login.terms.resource, &login.terms.account);
        let stored = match self.by_id(&id) {
            Some(grant) => self.replace(grant, login).await,
            None => self.create(id, slot, login).await,
        };
        let grant = stored.map_err(|error| {
            let message = format!("the login could not be stored: {error}");
            ApiError::new(ErrorCode::VaultFailed, message)
                .with_hint("check that the disk has room and can be written, and log in again")
        })?;
        self.index.write().insert(grant.clone());
        grant.announce();
        Ok(grant)
    }

    /// Leaves the grant out of the index, since its name may have changed.
    async fn replace(&self, grant: Arc<Grant>, login: NewLogin) -> io::Result<Arc<Grant>> {
        let old_name = grant.terms().name.clone();
        grant.replace(login).await?;
        self.index.write().remove(&grant, &old_name);
        if old_name != grant.terms().name {
            self.services.publish(Event::Forgotten { name: old_name });
        }
        Ok(grant)
    }

    async fn create(
        self: &Arc<Self>,
        id: String,
        slot: Slot,
        login: NewLogin,
    ) -> io::Result<Arc<Grant>> {
        let in_the_way = self.index.read().damaged_with_id(&id);
        for damaged in in_the_way {
            self.set_aside(damaged).await?;
        }
        Grant::create(id, self.world(Arc::new(slot)), login).await
    }

    pub(crate) async fn log_out(&self, grant: &Arc<Grant>, forget: bool) -> LoggedOut {
        let _changing = self.changing.lock().await;
        let is_listed = self.by_id(&grant.id).is_some_and(|listed| Arc::ptr_eq(&listed, grant));
        // One that another logout has just forgotten no longer owns its files.
        let forget = forget && is_listed;
        let logout = grant.log_out(forget).await;
        if forget && logout.erased.is_ok() {
            let name = grant.terms().name.clone();
            self.index.write().remove(grant, &name);
            self.services.publish(Event::Forgotten { name });
        }
        logout
    }

    /// Tries once more to store what is only in memory, and names the grants for which that fails.
    pub(crate) async fn flush(&self) -> Vec<String> {
        let mut unsaved = Vec::new();
        for grant in self.all() {
            if !grant.flush().await {
                unsaved.push(grant.terms().name.clone());
            }
        }
        unsaved
    }

    /// Waits for the refreshes that are in flight now, and not for later ones.
    pub(crate) async fn let_flights_land(&self) {
        join_all(self.all().iter().map(|grant| grant.landed())).await;
    }

    async fn with_vault<T: Send + 'static>(
        &self,
        action: impl FnOnce(&Vault) -> Result<T, VaultError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let vault = self.vault.clone();
        Ok(task::blocking(move || action(&vault)).await?)
    }

    fn world(self: &Arc<Self>, slot: Arc<Slot>) -> Live {
        Live { services: self.services.clone(), registry: Arc::downgrade(self), slot }
    }
}
