//! Grants are read from the vault at the first request that finds its key available, so a keyring
//! that was locked or late needs no restart.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use broker_proto::{ApiError, Event};
use tokio::time::Instant;

use super::Registry;
use super::index::Index;
use crate::grant::{Grant, Record};
use crate::task;
use crate::vault::{Leftover, Slot, Unreadable, Vault, VaultError};

pub(super) struct FailedOpening {
    at: Instant,
    error: ApiError,
}

struct Loaded {
    slot: Arc<Slot>,
    content: Result<Stored, Unreadable>,
}

struct Stored {
    record: Record,
    leftover: Leftover,
}

impl Registry {
    /// Reads the vault, unless that is done.
    pub(crate) async fn open(self: &Arc<Self>) -> Result<(), ApiError> {
        if self.is_open() {
            return Ok(());
        }
        let registry = self.clone();
        // In a task, so that a caller who leaves does not cut the reading short.
        let opening = async move { registry.open_in_turn(Instant::now()).await };
        task::finished(tokio::spawn(opening)).await
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_open.load(Ordering::Acquire)
    }

    async fn open_in_turn(self: &Arc<Self>, asked: Instant) -> Result<(), ApiError> {
        let mut last_failure = self.opening.lock().await;
        if self.is_open() {
            return Ok(());
        }
        if let Some(failure) = &*last_failure
            && failure.at > asked
        {
            return Err(failure.error.clone());
        }
        let slots = match self.with_vault(load_all).await {
            Ok(slots) => slots,
            Err(error) => {
                *last_failure = Some(FailedOpening { at: Instant::now(), error: error.clone() });
                return Err(error);
            }
        };
        let mut index = self.index.write();
        for loaded in slots {
            self.admit(&mut index, loaded);
        }
        self.is_open.store(true, Ordering::Release);
        if last_failure.take().is_some() {
            self.services.publish(Event::Sync);
        }
        Ok(())
    }

    fn admit(self: &Arc<Self>, index: &mut Index, Loaded { slot, content }: Loaded) {
        let Stored { record, leftover } = match content {
            Ok(stored) => stored,
            Err(reason) => return index.insert_damaged(slot, reason),
        };
        // A copy under another name would be a second owner of the same refresh token.
        if index.by_id(slot.id()).is_some() || index.owner_of(&record.terms.name).is_some() {
            return index.insert_damaged(slot, "another file holds the same grant or name");
        }
        index.insert(Grant::restore(slot.id().to_owned(), self.world(slot), record, leftover));
    }
}

impl Loaded {
    fn has_its_grants_name(&self) -> bool {
        self.content.as_ref().is_ok_and(|stored| stored.record.terms.name == self.slot.name())
    }
}

fn load_all(vault: &Vault) -> Result<Vec<Loaded>, VaultError> {
    let mut all = Vec::new();
    for slot in vault.open()? {
        if let Some(content) = read(&slot).transpose() {
            all.push(Loaded { slot: Arc::new(slot), content });
        }
    }
    // Of a file and a stale copy of it, the one that still has its grant's name is the real one.
    all.sort_by_cached_key(|loaded| !loaded.has_its_grants_name());
    Ok(all)
}

fn read(slot: &Slot) -> Result<Option<Stored>, Unreadable> {
    let Some(found) = slot.read()? else { return Ok(None) };
    let record = serde_json::from_slice(&found.record).map_err(|_| Unreadable::Damaged)?;
    Ok(Some(Stored { record, leftover: found.leftover }))
}
