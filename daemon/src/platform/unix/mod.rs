mod files;
mod process;
mod socket;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
mod system;

pub(crate) use files::{is_same_file, make_private, secure_folder, sync_folder};
pub(crate) use process::{Signals, Startup, descriptor_limit, nudge, shell_command};
pub(crate) use socket::{Listener, Stream};
pub(crate) use system::{KEYRING_WAIT, executable, keyring_entry, parent, uptime};
