//! All grants. They are read from the vault at the first request that finds its key available, so
//! a keyring that was locked or late needs no restart.

mod index;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use broker_proto::{ApiError, ErrorCode, Event, KeyPlace, Target, VaultStatus};
use futures_util::future::join_all;
use parking_lot::RwLock;
use tokio::sync::Mutex;
use tokio::time::Instant;

use self::index::{Damaged, Index};
pub(crate) use self::index::{Lookup, Wanted};
use super::live::Live;
use super::{Grant, LoggedOut, NewLogin, Record, grant_id};
use crate::services::Services;
use crate::vault::{Slot, Unreadable, Vault, VaultError};

pub(crate) struct Registry {
    services: Arc<Services>,
    vault: Arc<Vault>,
    is_open: AtomicBool,
    /// Held while the vault is opened. It keeps the last failure for those who queued behind it.
    opening: Mutex<Option<(Instant, ApiError)>>,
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

    /// Reads the vault, unless that is done.
    pub(crate) async fn open(self: &Arc<Self>) -> Result<(), ApiError> {
        if self.is_open.load(Ordering::Acquire) {
            return Ok(());
        }
        let registry = self.clone();
        // In a task, so that a caller who leaves does not cut the reading short.
        let opening = async move { registry.open_in_turn(Instant::now()).await };
        crate::finished(tokio::spawn(opening)).await
    }

    async fn open_in_turn(self: &Arc<Self>, asked: Instant) -> Result<(), ApiError> {
        let mut last_failure = self.opening.lock().await;
        match &*last_failure {
            _ if self.is_open.load(Ordering::Acquire) => return Ok(()),
            Some((failed, error)) if *failed > asked => return Err(error.clone()),
            _ => {}
        }
        let read = self.with_vault(|vault| {
            Ok(vault.open()?.into_iter().map(|slot| (read_record(&slot), slot)).collect::<Vec<_>>())
        });
        let mut slots = read
            .await
            .inspect_err(|error| *last_failure = Some((Instant::now(), error.clone())))?;
        // Of a file and a stale copy of it, the one that still has its grant's name is the real one.
        slots.sort_by_cached_key(|(read, slot)| !matches!(read, Ok(Some((record, ..))) if record.terms.name == slot.name()));
        let mut index = self.index.write();
        for (read, slot) in slots {
            let slot = Arc::new(slot);
            match read {
                Ok(None) => {}
                // A copy under another name would be a second owner of the same refresh token.
                Ok(Some((record, ..)))
                    if index.by_id(slot.id()).is_some()
                        || index.owner_of(&record.terms.name).is_some() =>
                {
                    index.damaged.push(Damaged {
                        slot,
                        reason: "another file holds the same grant or name".into(),
                    });
                }
                Ok(Some((record, has_intent, is_unsaved))) => {
                    index.insert(Grant::restore(
                        slot.id().to_owned(),
                        self.world(slot),
                        record,
                        has_intent,
                        is_unsaved,
                    ));
                }
                Err(reason) => index.damaged.push(Damaged { slot, reason: reason.to_string() }),
            }
        }
        self.is_open.store(true, Ordering::Release);
        if last_failure.take().is_some() {
            self.services.publish(Event::Sync);
        }
        Ok(())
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

    /// Makes sure, before a person is troubled, that a login could be stored.
    pub(crate) async fn prepare_login(&self, id: &str, name: &str) -> Result<Slot, ApiError> {
        self.services
            .check_ownership()
            .map_err(|error| ApiError::new(ErrorCode::Stopping, error))?;
        let wish = self.services.config.current()?.vault.key;
        let (id, name) = (id.to_owned(), name.to_owned());
        let _changing = self.changing.lock().await;
        self.with_vault(move |vault| {
            vault.check_room().and_then(|()| vault.new_slot(&id, &name, wish))
        })
        .await
    }

    /// Stores a login, in `slot` if its grant is new. A failure leaves any old login as it was.
    pub(crate) async fn store(
        self: &Arc<Self>,
        slot: Slot,
        login: NewLogin,
    ) -> Result<Arc<Grant>, ApiError> {
        let _changing = self.changing.lock().await;
        let id = grant_id(&login.terms.resource, &login.terms.account);
        let not_stored = |error| {
            ApiError::new(
                ErrorCode::VaultFailed,
                format_args!("the login could not be stored: {error}"),
            )
            .with_hint("check that the disk has room and can be written, and log in again")
        };
        let grant = match self.by_id(&id) {
            Some(grant) => {
                let old_name = grant.terms().name.clone();
                grant.replace(login).await.map_err(not_stored)?;
                self.index.write().remove(&grant, &old_name);
                if old_name != grant.terms().name {
                    self.services.publish(Event::Forgotten { name: old_name });
                }
                grant
            }
            None => {
                self.set_aside(|slot| slot.id() == id).await.map_err(not_stored)?;
                Grant::create(id, self.world(Arc::new(slot)), login).await.map_err(not_stored)?
            }
        };
        self.index.write().insert(grant.clone());
        grant.announce(false);
        Ok(grant)
    }

    pub(crate) async fn log_out(&self, grant: &Arc<Grant>, forget: bool) -> LoggedOut {
        let _changing = self.changing.lock().await;
        let is_listed = self.by_id(&grant.id).is_some_and(|listed| Arc::ptr_eq(&listed, grant));
        // One that another logout has just forgotten no longer owns its files.
        let logout = grant.log_out(forget && is_listed).await;
        if forget && is_listed && logout.erased.is_ok() {
            let name = grant.terms().name.clone();
            self.index.write().remove(grant, &name);
            self.services.publish(Event::Forgotten { name });
        }
        logout
    }

    /// Sets aside the target's unreadable file. Returns its grant's name and where the file is now.
    pub(crate) async fn forget_damaged(
        &self,
        wanted: &Wanted,
    ) -> std::io::Result<Option<(String, std::path::PathBuf)>> {
        let _changing = self.changing.lock().await;
        let Some(file) = self.index.read().find_damaged(wanted).map(|damaged| damaged.slot.file())
        else {
            return Ok(None);
        };
        self.set_aside(|slot| slot.file() == file).await
    }

    async fn set_aside(
        &self,
        chosen: impl Fn(&Slot) -> bool,
    ) -> std::io::Result<Option<(String, std::path::PathBuf)>> {
        let slots: Vec<_> = self
            .index
            .read()
            .damaged
            .iter()
            .map(|damaged| damaged.slot.clone())
            .filter(|slot| chosen(slot))
            .collect();
        let mut last = None;
        for slot in slots {
            let moved = slot.clone();
            last = Some((slot.name(), crate::blocking(move || moved.set_aside()).await?));
            self.index.write().damaged.retain(|damaged| !Arc::ptr_eq(&damaged.slot, &slot));
        }
        Ok(last)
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

    pub(crate) async fn mend_key(&self) -> Result<(), ApiError> {
        self.with_vault(Vault::mend_key).await
    }

    /// It does not try to open the vault.
    pub(crate) fn vault_status(&self) -> VaultStatus {
        let (key, key_file) = self.vault.key_place().unzip();
        let unreadable = self.index.read().damaged.iter().map(Damaged::status).collect();
        VaultStatus {
            key,
            key_file: key_file.flatten().map(|file| file.display().to_string()),
            problem: None,
            unreadable,
        }
    }

    pub(crate) async fn check_vault(self: &Arc<Self>) -> Result<(), ApiError> {
        self.open().await?;
        let wish = self.services.config.working()?.vault.key;
        let _changing = self.changing.lock().await;
        self.with_vault(Vault::check_room).await?;
        drop(_changing);
        self.with_vault(move |vault| vault.check_key(wish)).await
    }

    pub(crate) async fn move_key(&self, to: KeyPlace) -> Result<(), ApiError> {
        self.with_vault(move |vault| vault.move_key(to)).await
    }

    /// Sets aside a vault that cannot be opened, and refuses any other.
    pub(crate) async fn reset_vault(&self) -> Result<std::path::PathBuf, ApiError> {
        let _opening = self.opening.lock().await;
        let is_open = self.is_open.load(Ordering::Acquire);
        let reset = self.with_vault(move |vault| match vault.open() {
            Err(error) if error.may_be_final() && !is_open => vault.set_aside().map(Some),
            Err(error) if !is_open => Err(error),
            _ => Ok(None),
        });
        reset.await?.ok_or_else(|| {
            ApiError::new(ErrorCode::BadRequest, "the vault is open, so there is nothing to reset")
                .with_hint("`brokerctl vault move` stores its key anew, and `brokerctl logout --all --forget` empties it")
        })
    }

    async fn with_vault<T: Send + 'static>(
        &self,
        action: impl FnOnce(&Vault) -> Result<T, VaultError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let vault = self.vault.clone();
        Ok(crate::blocking(move || action(&vault)).await?)
    }

    fn world(self: &Arc<Self>, slot: Arc<Slot>) -> Live {
        Live { services: self.services.clone(), registry: Arc::downgrade(self), slot }
    }
}

/// The record, whether there is an intent, and whether the record is unsaved.
fn read_record(slot: &Slot) -> Result<Option<(Record, bool, bool)>, Unreadable> {
    let Some(found) = slot.read()? else { return Ok(None) };
    let record = serde_json::from_slice(&found.record).map_err(|_| Unreadable::Damaged)?;
    Ok(Some((record, found.has_intent, found.is_unsaved)))
}
