mod files;
mod pipe;
mod process;
mod system;

pub(crate) use files::{is_same_file, make_private, secure_folder, sync_folder};
pub(crate) use pipe::{Listener, Stream};
pub(crate) use process::{Signals, Startup, descriptor_limit, hook_command, nudge, shell_command};
pub(crate) use system::{KEYRING_WAIT, executable, keyring_entry, parent, uptime};
