//! The OS keyring, behind a deadline. Its calls block, and a locked one can block for ever.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use broker_proto::Secret;
use keyring_core::{Entry, Error};
use parking_lot::Mutex;

use crate::platform;

const SERVICE: &str = "oauth-broker";
const DEADLINE: Duration = Duration::from_secs(5);
/// How long a call that hangs keeps others from starting, each of which may raise another prompt.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_HUNG_CALLS: usize = 32;

#[derive(Debug, thiserror::Error)]
pub(crate) enum KeyringError {
    #[error("no keyring is running (no session bus, or no provider on it)")]
    Absent,
    #[error("the keyring is locked, or has no default collection")]
    Locked,
    #[error("the keyring does not answer; {}", platform::KEYRING_WAIT)]
    Silent,
    #[error("the keyring failed: {0}")]
    Failed(String),
}

#[derive(Default)]
pub(super) struct Keyring {
    /// When each call that has not returned began.
    running: Arc<Mutex<Vec<Instant>>>,
}

impl Keyring {
    pub(super) fn get(&self, id: &str) -> Result<Option<Secret>, KeyringError> {
        self.call(id, |entry| match entry.get_password() {
            Err(Error::NoEntry) => Ok(None),
            found => found.map(|text| Some(text.into())),
        })
    }

    pub(super) fn set(&self, id: &str, text: Secret) -> Result<(), KeyringError> {
        self.call(id, move |entry| entry.set_password(text.expose()))
    }

    pub(super) fn delete(&self, id: &str) -> Result<(), KeyringError> {
        self.call(id, |entry| match entry.delete_credential() {
            Err(Error::NoEntry) => Ok(()),
            deleted => deleted,
        })
    }

    fn call<T: Send + 'static>(
        &self,
        id: &str,
        action: impl FnOnce(Entry) -> keyring_core::Result<T> + Send + 'static,
    ) -> Result<T, KeyringError> {
        let began = Instant::now();
        let mut running = self.running.lock();
        if running.len() >= MAX_HUNG_CALLS
            || running.last().is_some_and(|last| last.elapsed() < PATIENCE)
        {
            return Err(KeyringError::Silent);
        }
        let id = id.to_owned();
        let calls = self.running.clone();
        let (sender, receiver) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || {
            let result = platform::keyring_entry(SERVICE, &id)
                .and_then(|entry| entry.map(action).transpose());
            calls.lock().retain(|call| *call != began);
            let _ = sender.send(result);
        });
        thread.map_err(|error| KeyringError::Failed(error.to_string()))?;
        running.push(began);
        drop(running);
        match receiver.recv_timeout(DEADLINE).map_err(|_| KeyringError::Silent)? {
            Ok(Some(value)) => Ok(value),
            Ok(None) => Err(KeyringError::Absent),
            Err(Error::NoStorageAccess(_)) => Err(KeyringError::Locked),
            Err(error) => Err(KeyringError::Failed(error.to_string())),
        }
    }
}
