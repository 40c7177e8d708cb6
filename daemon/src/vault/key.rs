//! The vault's one key. `key.json` says where it is, and replacing that file is the single step
//! that moves it, so an interrupted move leaves the key readable.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use atomic_write_file::AtomicWriteFile;
use base64::prelude::{BASE64_STANDARD, Engine};
use broker_proto::{KeyPlace, Secret};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::VaultError;
use super::keyring::{Keyring, KeyringError};
use crate::digest::{fingerprint, random_bytes, random_id};

const VERSION: u32 = 1;

pub(super) type Key = Zeroizing<[u8; 32]>;

#[derive(Clone, Serialize, Deserialize)]
struct KeyFile {
    version: u32,
    /// The keyring entry's user name. It is random, so that no two vaults share an entry.
    id: String,
    /// Tells a wrong key from damaged records.
    fingerprint: String,
    /// The key in base64, unless it is in the keyring.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<Secret>,
}

pub(super) struct KeyStore {
    folder: Arc<Path>,
    keyring: Keyring,
    /// Once fetched, the key stays here, so rotation never waits on the keyring. The lock also
    /// makes keyring calls take turns.
    held: Mutex<Option<(Key, KeyFile)>>,
}

impl KeyStore {
    pub(super) fn new(folder: Arc<Path>) -> Self {
        Self { folder, keyring: Keyring::default(), held: Mutex::default() }
    }

    pub(super) fn path(&self) -> PathBuf {
        self.folder.join("key.json")
    }

    pub(super) fn place(&self) -> Option<KeyPlace> {
        let file = self.read_file().ok()??;
        Some(if file.key.is_some() { KeyPlace::File } else { KeyPlace::Keyring })
    }

    /// The key in memory, or else the one that `key.json` names. `None` when there is neither.
    pub(super) fn load(&self) -> Result<Option<Key>, VaultError> {
        let mut held = self.held.lock();
        if held.is_none()
            && let Some(file) = self.read_file()?
        {
            *held = Some((self.fetch(&file)?, file));
        }
        Ok(held.as_ref().map(|(key, _)| key.clone()))
    }

    /// Puts back a `key.json` that was deleted under the running daemon, and fails if the next
    /// daemon would be led to another key than the one in memory.
    pub(super) fn mend(&self) -> Result<(), VaultError> {
        let Some((_, ours)) = &*self.held.lock() else { return Ok(()) };
        match self.read_file() {
            Ok(None) => self.write_file(ours).map_err(|cause| self.failed(cause)),
            Ok(Some(file)) if file.fingerprint == ours.fingerprint => Ok(()),
            Ok(Some(_)) | Err(VaultError::KeyLost(_)) => Err(VaultError::KeyChanged(self.path())),
            Err(error) => Err(error),
        }
    }

    /// Only for a vault with no records, and no key in memory.
    pub(super) fn create(&self, wish: Option<KeyPlace>) -> Result<Key, VaultError> {
        let mut held = self.held.lock();
        let key = Key::new(random_bytes());
        let id = random_id();
        let file = match self.store(&key, &id, wish.unwrap_or(KeyPlace::Keyring)) {
            Err(VaultError::KeyNotStored(KeyringError::Absent)) if wish.is_none() => {
                self.store(&key, &id, KeyPlace::File)?
            }
            stored => stored?,
        };
        *held = Some((key.clone(), file));
        Ok(key)
    }

    pub(super) fn check(&self, wish: Option<KeyPlace>) -> Result<(), VaultError> {
        self.mend()?;
        let _turn = self.held.lock();
        if let Some(file) = self.read_file()? {
            self.fetch(&file)?;
            return Ok(());
        }
        if wish == Some(KeyPlace::File) {
            return Ok(());
        }
        match self.keyring.get(&random_id()) {
            Ok(_) => Ok(()),
            Err(KeyringError::Absent) if wish.is_none() => Ok(()),
            Err(error) => Err(VaultError::KeyNotStored(error)),
        }
    }

    /// Doing it again finishes a move that was interrupted.
    pub(super) fn move_to(&self, place: KeyPlace) -> Result<(), VaultError> {
        self.load()?;
        let mut held = self.held.lock();
        let (key, file) = held.as_mut().ok_or(VaultError::NoKey)?;
        *file = self.store(key, &file.id, place)?;
        if place == KeyPlace::File {
            // A copy that stays behind in a locked keyring is as safe as the key was before.
            let _ = self.keyring.delete(&file.id);
        }
        Ok(())
    }

    fn fetch(&self, file: &KeyFile) -> Result<Key, VaultError> {
        let lost = |cause: &str| VaultError::KeyLost(cause.into());
        let text = match &file.key {
            Some(text) => text.clone(),
            None => {
                let entry = self.keyring.get(&file.id).map_err(VaultError::KeyUnavailable)?;
                entry.ok_or_else(|| lost("the keyring has no entry for it"))?
            }
        };
        let bytes =
            Zeroizing::new(BASE64_STANDARD.decode(text.expose().trim()).unwrap_or_default());
        let key = bytes.as_slice().try_into().ok().map(Key::new);
        key.filter(|key| fingerprint(key) == file.fingerprint)
            .ok_or_else(|| lost("the stored key is not this vault's"))
    }

    fn store(&self, key: &Key, id: &str, place: KeyPlace) -> Result<KeyFile, VaultError> {
        let text = Secret::from(BASE64_STANDARD.encode(key));
        if place == KeyPlace::Keyring {
            self.store_in_keyring(id, &text).map_err(VaultError::KeyNotStored)?;
        }
        let key_in_file = (place == KeyPlace::File).then_some(text);
        let file = KeyFile {
            version: VERSION,
            id: id.to_owned(),
            fingerprint: fingerprint(key),
            key: key_in_file,
        };
        self.write_file(&file).map_err(|cause| self.failed(cause))?;
        Ok(file)
    }

    fn store_in_keyring(&self, id: &str, text: &Secret) -> Result<(), KeyringError> {
        self.keyring.set(id, text.clone())?;
        if self.keyring.get(id)?.as_ref() != Some(text) {
            return Err(KeyringError::Failed("it did not keep the entry".into()));
        }
        Ok(())
    }

    fn write_file(&self, file: &KeyFile) -> io::Result<()> {
        let mut replacement = AtomicWriteFile::open(self.path())?;
        crate::platform::make_private(replacement.as_file())?;
        replacement.write_all(&Zeroizing::new(serde_json::to_vec_pretty(file)?))?;
        replacement.commit()
    }

    fn read_file(&self) -> Result<Option<KeyFile>, VaultError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let bytes = match fs::read(self.path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => Zeroizing::new(bytes.map_err(|cause| self.failed(cause))?),
        };
        if serde_json::from_slice(&bytes).is_ok_and(|file: Versioned| file.version > VERSION) {
            return Err(VaultError::Newer(self.path()));
        }
        let damaged = |_| VaultError::KeyLost(format!("{} is damaged", self.path().display()));
        serde_json::from_slice(&bytes).map(Some).map_err(damaged)
    }

    fn failed(&self, cause: io::Error) -> VaultError {
        VaultError::Io { folder: self.folder.to_path_buf(), cause }
    }
}
