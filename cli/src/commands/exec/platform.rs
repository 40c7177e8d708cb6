//! Hands this process over to a command. It returns only when the command cannot be started.

use std::io;
use std::process::Command;

/// The command takes over the process, so its signals and its exit status need no relay.
#[cfg(unix)]
pub(super) async fn become_command(mut command: Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(&mut command)
}

/// Windows cannot replace a process. The console sends Ctrl-C and Ctrl-Break to the child too, so
/// this process only has to outlast them.
#[cfg(windows)]
pub(super) async fn become_command(mut command: Command) -> io::Error {
    let _ignored = (tokio::signal::windows::ctrl_c(), tokio::signal::windows::ctrl_break());
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}
