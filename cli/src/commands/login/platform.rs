//! What differs between systems about the browser and the terminal.

use std::process::Command;

/// Elsewhere a desktop shows in the environment.
pub(super) const ALWAYS_HAS_DESKTOP: bool = cfg!(any(windows, target_os = "macos"));

/// The longest line that a terminal passes on. It drops the rest.
pub(super) const LONGEST_TYPED_LINE: Option<usize> = if cfg!(target_os = "linux") {
    Some(4095)
} else if cfg!(unix) {
    Some(1023)
} else {
    None
};

/// Ctrl-C cancels the login, and must not also close the person's browser.
pub(super) fn shield_from_ctrl_c(command: &mut Command) -> &mut Command {
    #[cfg(unix)]
    return std::os::unix::process::CommandExt::process_group(command, 0);
    #[cfg(windows)]
    return std::os::windows::process::CommandExt::creation_flags(
        command,
        CREATE_NEW_PROCESS_GROUP,
    );
}

#[cfg(windows)]
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
