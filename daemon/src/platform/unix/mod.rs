mod files;
mod process;
mod socket;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;
#[cfg(target_os = "linux")]
mod systemd;

pub(crate) use files::{is_same_file, make_private, secure_folder, sync_folder};
pub(crate) use process::{Signals, Startup, descriptor_limit, nudge, shell_command};
pub(crate) use socket::{Listener, Stream};
pub(crate) use system::{KEYRING_WAIT, executable, hook_command, keyring_entry, parent, uptime};
