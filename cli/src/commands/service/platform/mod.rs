//! One file per service manager. What they install is in `../files`.

#[cfg_attr(all(unix, not(target_os = "macos")), path = "systemd.rs")]
#[cfg_attr(target_os = "macos", path = "launchd.rs")]
#[cfg_attr(windows, path = "task.rs")]
mod imp;
#[cfg(any(target_os = "macos", windows, test))]
mod xml;

pub(super) use imp::*;
