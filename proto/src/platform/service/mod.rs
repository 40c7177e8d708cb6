//! The user service, as far as those who install it, start it and run as it must agree.

#[cfg_attr(all(unix, not(target_os = "macos")), path = "systemd.rs")]
#[cfg_attr(target_os = "macos", path = "launchd.rs")]
#[cfg_attr(windows, path = "task.rs")]
mod imp;

use std::fs;
use std::path::PathBuf;

pub use imp::*;

use crate::Home;

/// The file that says that a service serves this folder. It holds the path of the service's
/// `brokerd`.
pub fn record(home: &Home) -> PathBuf {
    home.path().join("service")
}

/// The `brokerd` that this folder's service runs, unless there is no service or the program is
/// gone.
pub fn daemon(home: &Home) -> Option<PathBuf> {
    fs::read_to_string(record(home)).ok().map(PathBuf::from).filter(|program| program.is_file())
}
