//! Care of the vault as a whole: its key, its room, and the files that cannot be read.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use broker_proto::{ApiError, ErrorCode, KeyPlace, VaultStatus};

use super::index::Damaged;
use super::{Registry, Wanted};
use crate::task;
use crate::vault::{Slot, Vault};

/// An unreadable file that is out of the way.
pub(crate) struct SetAside {
    pub(crate) grant_id: String,
    pub(crate) name: String,
    pub(crate) file: PathBuf,
}

impl Registry {
    /// It does not try to open the vault.
    pub(crate) fn vault_status(&self) -> VaultStatus {
        let key = self.vault.key_place();
        let is_in_file = key == Some(KeyPlace::File);
        VaultStatus {
            key,
            key_file: is_in_file.then(|| self.vault.key_file().display().to_string()),
            problem: None,
            unreadable: self.index.read().damaged().map(Damaged::status).collect(),
        }
    }

    pub(crate) async fn check_vault(self: &Arc<Self>) -> Result<(), ApiError> {
        self.open().await?;
        let wish = self.services.config.working()?.vault.key;
        self.check_room().await?;
        self.with_vault(move |vault| vault.check_key(wish)).await
    }

    /// Makes sure, before a person is troubled, that a login could be stored.
    pub(crate) async fn prepare_login(&self, id: &str, name: &str) -> Result<Slot, ApiError> {
        if let Err(error) = self.services.check_ownership() {
            return Err(ApiError::new(ErrorCode::Stopping, error));
        }
        let wish = self.services.config.current()?.vault.key;
        let (id, name) = (id.to_owned(), name.to_owned());
        let _changing = self.changing.lock().await;
        self.with_vault(move |vault| {
            vault.check_room()?;
            vault.new_slot(&id, &name, wish)
        })
        .await
    }

    pub(crate) async fn mend_key(&self) -> Result<(), ApiError> {
        self.with_vault(Vault::mend_key).await
    }

    pub(crate) async fn move_key(&self, to: KeyPlace) -> Result<(), ApiError> {
        self.with_vault(move |vault| vault.move_key(to)).await
    }

    /// Sets aside a vault that cannot be opened, and refuses any other.
    pub(crate) async fn reset_vault(&self) -> Result<PathBuf, ApiError> {
        let _opening = self.opening.lock().await;
        if self.is_open() {
            return Err(nothing_to_reset());
        }
        let reset = self.with_vault(|vault| match vault.open() {
            Ok(_) => Ok(None),
            Err(error) if error.may_be_final() => vault.set_aside().map(Some),
            Err(error) => Err(error),
        });
        reset.await?.ok_or_else(nothing_to_reset)
    }

    /// Sets aside the target's unreadable file, if it has one.
    pub(crate) async fn forget_damaged(&self, wanted: &Wanted) -> io::Result<Option<SetAside>> {
        let _changing = self.changing.lock().await;
        let slot = self.index.read().find_damaged(wanted).map(|damaged| damaged.slot.clone());
        match slot {
            Some(slot) => self.set_aside(slot).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn set_aside(&self, slot: Arc<Slot>) -> io::Result<SetAside> {
        let moved = slot.clone();
        let file = task::blocking(move || moved.set_aside()).await?;
        self.index.write().remove_damaged(&slot);
        Ok(SetAside { grant_id: slot.id().to_owned(), name: slot.name(), file })
    }

    async fn check_room(&self) -> Result<(), ApiError> {
        let _changing = self.changing.lock().await;
        self.with_vault(Vault::check_room).await
    }
}

fn nothing_to_reset() -> ApiError {
    let message = "the vault is open, so there is nothing to reset";
    let hint = "`brokerctl vault move` stores its key anew, and `brokerctl logout --all --forget` \
                empties it";
    ApiError::new(ErrorCode::BadRequest, message).with_hint(hint)
}
