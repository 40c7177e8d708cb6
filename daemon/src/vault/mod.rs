//! Encrypted, durable storage of one record per grant. It knows nothing of what a record holds.
//!
//! What could not be read is never overwritten, and no key is made while records exist.
//! `docs/vault.md` describes the format.

mod error;
mod key;
mod keyring;
mod seal;
mod slot;

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use broker_proto::KeyPlace;
use broker_proto::platform::create_private_folder;

pub(crate) use self::error::VaultError;
use self::key::{Key, KeyStore};
use self::seal::Sealer;
pub(crate) use self::seal::Unreadable;
pub(crate) use self::slot::{Leftover, Slot};
use crate::clock::Moment;
use crate::platform::sync_folder;

/// The vault's folder, whether or not its key is at hand. Every method blocks.
pub(crate) struct Vault {
    folder: Arc<Path>,
    keys: KeyStore,
}

impl Vault {
    pub(crate) fn new(home: &Path) -> Self {
        let folder: Arc<Path> = home.join("vault").into();
        Self { keys: KeyStore::new(folder.clone()), folder }
    }

    /// Fetches the key and lists every grant's slot. An empty vault needs no key.
    pub(crate) fn open(&self) -> Result<Vec<Slot>, VaultError> {
        let stems = self.stems().map_err(|cause| self.failed(cause))?;
        if stems.is_empty() {
            return Ok(Vec::new());
        }
        let key = self.keys.load()?.ok_or_else(|| self.key_missing())?;
        let sealer = Sealer::new(&key);
        let slot = |stem: &String| Slot::existing(self.folder.clone(), sealer.clone(), stem);
        Ok(stems.iter().filter_map(slot).collect())
    }

    /// The slot for a new grant, in an open vault. The first one makes the key.
    pub(crate) fn new_slot(
        &self,
        id: &str,
        name: &str,
        wish: Option<KeyPlace>,
    ) -> Result<Slot, VaultError> {
        self.create_folder()?;
        let key = self.existing_or_first_key(wish)?;
        Ok(Slot::new(self.folder.clone(), Sealer::new(&key), id, name))
    }

    /// Fails unless a rotation could be stored now.
    pub(crate) fn check_room(&self) -> Result<(), VaultError> {
        self.create_folder()?;
        let probe = self.folder.join("probe");
        let reserved = slot::reserve_room(&probe, 0);
        let _ = fs::remove_file(probe);
        reserved.map_err(|cause| self.failed(cause))
    }

    /// Fails unless the next daemon could fetch the key, or the first login could make one.
    pub(crate) fn check_key(&self, wish: Option<KeyPlace>) -> Result<(), VaultError> {
        self.keys.check(wish)
    }

    /// Fails if the records could not be opened without the key in this daemon's memory.
    pub(crate) fn mend_key(&self) -> Result<(), VaultError> {
        if self.is_empty() { Ok(()) } else { self.keys.mend() }
    }

    pub(crate) fn key_place(&self) -> Option<KeyPlace> {
        self.keys.place()
    }

    /// The file that holds the key, or says where it is.
    pub(crate) fn key_file(&self) -> PathBuf {
        self.keys.path()
    }

    pub(crate) fn move_key(&self, to: KeyPlace) -> Result<(), VaultError> {
        self.keys.move_to(to)
    }

    /// Renames the folder, for a vault that could not be opened.
    pub(crate) fn set_aside(&self) -> Result<PathBuf, VaultError> {
        let aside = self.folder.with_extension(format!("old-{}", Moment::now().timestamp()));
        fs::rename(&self.folder, &aside).map_err(|cause| self.failed(cause))?;
        Ok(aside)
    }

    fn existing_or_first_key(&self, wish: Option<KeyPlace>) -> Result<Key, VaultError> {
        match self.keys.load() {
            Ok(Some(key)) => {
                self.keys.mend()?;
                Ok(key)
            }
            Ok(None) | Err(VaultError::KeyLost(_)) if self.is_empty() => self.keys.create(wish),
            Ok(None) => Err(self.key_missing()),
            Err(error) => Err(error),
        }
    }

    /// False too when the folder cannot be listed.
    fn is_empty(&self) -> bool {
        self.stems().is_ok_and(|stems| stems.is_empty())
    }

    fn create_folder(&self) -> Result<(), VaultError> {
        if self.folder.is_dir() {
            return Ok(());
        }
        create_private_folder(&self.folder).map_err(|cause| self.failed(cause))?;
        sync_folder(&self.folder.with_file_name("")).map_err(|cause| self.failed(cause))
    }

    fn stems(&self) -> io::Result<BTreeSet<String>> {
        let files = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeSet::new()),
            files => files?,
        };
        let mut stems = BTreeSet::new();
        for file in files {
            if let Some(stem) = file?.file_name().to_str().and_then(slot::stem) {
                stems.insert(stem.to_owned());
            }
        }
        Ok(stems)
    }

    fn key_missing(&self) -> VaultError {
        VaultError::KeyLost(format!("{} is missing", self.key_file().display()))
    }

    fn failed(&self, cause: io::Error) -> VaultError {
        VaultError::Io { folder: self.folder.to_path_buf(), cause }
    }
}
