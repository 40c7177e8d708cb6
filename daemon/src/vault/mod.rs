//! Encrypted, durable storage of one record per grant. It knows nothing of what a record holds.
//!
//! What could not be read is never overwritten, and no key is made while records exist.
//! `docs/vault.md` describes the format.

mod key;
mod keyring;
mod seal;
mod slot;

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use broker_proto::platform::create_private_folder;
use broker_proto::{ApiError, ErrorCode, KeyPlace};

use self::key::KeyStore;
use self::keyring::KeyringError;
use self::seal::Sealer;
pub(crate) use self::seal::Unreadable;
pub(crate) use self::slot::Slot;
use crate::clock::Moment;

const USE_A_FILE: &str =
    "or keep the key in a file: put `key = \"file\"` under `[vault]` in config.toml";

#[derive(Debug, thiserror::Error)]
pub(crate) enum VaultError {
    #[error("the vault key cannot be read: {0}")]
    KeyUnavailable(KeyringError),
    #[error("the vault key cannot be stored: {0}")]
    KeyNotStored(KeyringError),
    #[error("the vault key is lost: {0}")]
    KeyLost(String),
    #[error("{} comes from a newer version of oauth-broker", .0.display())]
    Newer(PathBuf),
    #[error("{} has changed, and no longer leads to the key that the daemon uses", .0.display())]
    KeyChanged(PathBuf),
    #[error("there is no vault key yet")]
    NoKey,
    #[error("the vault at {} cannot be used: {cause}", folder.display())]
    Io { folder: PathBuf, cause: io::Error },
}

impl VaultError {
    /// Whether waiting or unlocking may not be enough to open the vault.
    pub(crate) fn may_be_final(&self) -> bool {
        matches!(self, Self::KeyLost(_) | Self::KeyUnavailable(KeyringError::Absent))
    }
}

impl From<VaultError> for ApiError {
    fn from(error: VaultError) -> Self {
        use ErrorCode::{VaultFailed, VaultLocked};
        let (code, hint) = match &error {
            VaultError::KeyUnavailable(KeyringError::Absent) => {
                (VaultLocked, "start the keyring and try again; if it is gone for good, run `brokerctl vault reset`".into())
            }
            VaultError::KeyUnavailable(_) => {
                (VaultLocked, "unlock the keyring and try again; `brokerctl vault move file` then keeps the key in a file instead".into())
            }
            VaultError::KeyNotStored(_) => (VaultLocked, format!("unlock the keyring and try again, {USE_A_FILE} before the first login")),
            VaultError::KeyLost(_) => (VaultFailed, "restore it from a backup, or run `brokerctl vault reset` and log in again".into()),
            VaultError::KeyChanged(_) => (VaultFailed, "`brokerctl vault move` stores the key anew; after restoring a whole vault, run `brokerctl daemon stop --force`".into()),
            VaultError::Newer(_) => (VaultFailed, "upgrade oauth-broker".into()),
            VaultError::NoKey => (VaultFailed, format!("the first login makes one, in the keyring; {USE_A_FILE}")),
            VaultError::Io { .. } => (VaultFailed, "check that the disk has room and can be written".into()),
        };
        Self::new(code, error).with_hint(hint)
    }
}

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
        let lost = || VaultError::KeyLost(format!("{} is missing", self.keys.path().display()));
        let sealer = Sealer::new(&self.keys.load()?.ok_or_else(lost)?);
        Ok(stems
            .into_iter()
            .filter_map(|stem| Slot::existing(self.folder.clone(), sealer.clone(), &stem))
            .collect())
    }

    /// The slot for a new grant, in an open vault. The first one makes the key.
    pub(crate) fn new_slot(
        &self,
        id: &str,
        name: &str,
        wish: Option<KeyPlace>,
    ) -> Result<Slot, VaultError> {
        self.create_folder()?;
        let key = match self.keys.load() {
            Ok(Some(key)) => self.keys.mend().map(|()| key)?,
            Ok(None) | Err(VaultError::KeyLost(_))
                if self.stems().is_ok_and(|stems| stems.is_empty()) =>
            {
                self.keys.create(wish)?
            }
            Ok(None) => {
                return Err(VaultError::KeyLost(format!(
                    "{} is missing",
                    self.keys.path().display()
                )));
            }
            Err(error) => return Err(error),
        };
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
        if self.stems().is_ok_and(|stems| stems.is_empty()) { Ok(()) } else { self.keys.mend() }
    }

    /// Where the key is, and its file if it is in one.
    pub(crate) fn key_place(&self) -> Option<(KeyPlace, Option<PathBuf>)> {
        let place = self.keys.place()?;
        Some((place, (place == KeyPlace::File).then(|| self.keys.path())))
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

    fn create_folder(&self) -> Result<(), VaultError> {
        if self.folder.is_dir() {
            return Ok(());
        }
        let created = create_private_folder(&self.folder);
        created
            .and_then(|()| crate::platform::sync_folder(&self.folder.with_file_name("")))
            .map_err(|cause| self.failed(cause))
    }

    fn stems(&self) -> io::Result<BTreeSet<String>> {
        let files = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeSet::new()),
            files => files?,
        };
        let names = files.map(|file| Ok(file?.file_name())).collect::<io::Result<Vec<_>>>()?;
        Ok(names.iter().filter_map(|name| slot::stem(name.to_str()?)).map(str::to_owned).collect())
    }

    fn failed(&self, cause: io::Error) -> VaultError {
        VaultError::Io { folder: self.folder.to_path_buf(), cause }
    }
}
