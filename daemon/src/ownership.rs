//! One daemon owns a vault. It holds an OS lock beside the vault for its whole life, taken before
//! it touches the socket.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;

use broker_proto::Home;
use broker_proto::platform::private_file;
use parking_lot::Mutex;

use crate::platform;

#[derive(Debug)]
pub(crate) struct Ownership {
    file: Mutex<File>,
    path: PathBuf,
}

impl Ownership {
    /// `None` when another daemon holds the lock.
    pub(crate) fn take(home: &Home) -> io::Result<Option<Self>> {
        let path = home.path().join("brokerd.lock");
        let file = private_file().create(true).write(true).truncate(false).open(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { file: Mutex::new(file), path })),
            Err(TryLockError::WouldBlock) => {
                let owner = fs::read_to_string(path.with_extension("pid")).ok();
                owner.and_then(|pid| pid.trim().parse().ok()).into_iter().for_each(platform::nudge);
                Ok(None)
            }
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Lets a daemon that finds the lock taken tell this one to look at its socket.
    pub(crate) fn publish_pid(&self) {
        let _ = fs::write(self.path.with_extension("pid"), format!("{}\n", std::process::id()));
    }

    /// A lock file that was deleted is made again. This is false if another daemon has made one
    /// first, or the whole folder is gone.
    pub(crate) fn still_holds(&self) -> bool {
        let mut file = self.file.lock();
        match platform::is_same_file(&file, &self.path) {
            Ok(is_ours) => is_ours,
            Err(error) if error.kind() != io::ErrorKind::NotFound => true,
            Err(_) => {
                let new = private_file().create_new(true).write(true).open(&self.path);
                let Some(new) = new.ok().filter(|new| new.try_lock().is_ok()) else { return false };
                *file = new;
                self.publish_pid();
                true
            }
        }
    }

    pub(crate) fn release(&self) {
        let _ = self.file.lock().unlock();
    }
}
