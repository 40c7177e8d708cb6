use std::path::{Path, PathBuf};

use crate::platform;

/// The one private folder that holds the socket, lock, vault, log and `config.toml`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home(PathBuf);

#[derive(Debug, thiserror::Error)]
#[error("this user has no home folder; set BROKER_HOME")]
pub struct NoHome;

impl Home {
    /// The variable that replaces the default folder.
    pub const VARIABLE: &str = "BROKER_HOME";

    /// `BROKER_HOME`, or else the user's default folder.
    pub fn locate() -> Result<Self, NoHome> {
        match std::env::var_os(Self::VARIABLE).filter(|path| !path.is_empty()) {
            Some(path) => std::path::absolute(path).map(Self).map_err(|_| NoHome),
            None => Self::default_for_user(),
        }
    }

    /// The default folder. It depends on the home folder alone, because MCP hosts strip `XDG_*`
    /// and `TMPDIR`, and every program has to find the same daemon.
    pub fn default_for_user() -> Result<Self, NoHome> {
        let user = directories::BaseDirs::new().ok_or(NoHome)?;
        Ok(Self(platform::state_folder(&user).join("oauth-broker")))
    }

    /// The folder at this absolute path.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The Unix socket or named pipe.
    pub fn socket(&self) -> PathBuf {
        platform::socket(&self.0)
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    /// What clients remember of one resource and account. `logout --forget` removes it.
    pub fn cache(&self, resource: &str, account: &str) -> PathBuf {
        let key = format!("{resource} {}", account.trim().to_ascii_lowercase());
        self.0.join("cache").join(format!("{:016x}", fnv1a(key.as_bytes())))
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("brokerd.log")
    }
}

/// Every version has to arrive at the same name, which std's hasher does not promise.
pub(crate) fn fnv1a(bytes: &[u8]) -> u64 {
    let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, mix)
}
