//! Why the vault cannot be used, and what to do about it.

use std::io;
use std::path::PathBuf;

use broker_proto::{ApiError, ErrorCode};

use super::keyring::KeyringError;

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

    fn code(&self) -> ErrorCode {
        match self {
            Self::KeyUnavailable(_) | Self::KeyNotStored(_) => ErrorCode::VaultLocked,
            _ => ErrorCode::VaultFailed,
        }
    }

    fn hint(&self) -> String {
        let hint = match self {
            Self::KeyUnavailable(KeyringError::Absent) => {
                "start the keyring and try again; if it is gone for good, run `brokerctl vault \
                 reset`"
            }
            Self::KeyUnavailable(_) => {
                "unlock the keyring and try again; `brokerctl vault move file` then keeps the key \
                 in a file instead"
            }
            Self::KeyNotStored(_) => {
                &format!("unlock the keyring and try again, {USE_A_FILE} before the first login")
            }
            Self::KeyLost(_) => {
                "restore it from a backup, or run `brokerctl vault reset` and log in again"
            }
            Self::KeyChanged(_) => {
                "`brokerctl vault move` stores the key anew; after restoring a whole vault, run \
                 `brokerctl daemon stop --force`"
            }
            Self::Newer(_) => "upgrade oauth-broker",
            Self::NoKey => &format!("the first login makes one, in the keyring; {USE_A_FILE}"),
            Self::Io { .. } => "check that the disk has room and can be written",
        };
        hint.to_owned()
    }
}

impl From<VaultError> for ApiError {
    fn from(error: VaultError) -> Self {
        Self::new(error.code(), &error).with_hint(error.hint())
    }
}
