//! All that differs between systems: the local transport, the process, the clock and the keyring.

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod imp;
#[cfg(not(target_os = "linux"))]
mod relaunch;

use std::process::Command;
use std::time::Duration;

use broker_proto::platform::service;
pub(crate) use imp::*;

/// How the daemon was started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Foreground,
    /// By a client, which waits until the socket is open and no longer.
    Detach,
    /// By itself, as the second half of [`Self::Detach`] on systems where it cannot fork.
    Detached,
    Service,
}

impl Mode {
    pub(crate) const DETACHED: &str = "--detached";
}

impl Startup {
    /// The service manager that started this process.
    pub(crate) fn service(&self) -> Option<&'static str> {
        (self.mode == Mode::Service).then_some(service::MANAGER)
    }
}

/// A command of the user's that the daemon runs.
pub(crate) struct Hook<'a> {
    pub(crate) program: &'a str,
    pub(crate) arguments: &'a [String],
    pub(crate) variables: &'a [(&'a str, &'a str)],
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only systemd is told"))]
    pub(crate) time_limit: Duration,
}

impl Hook<'_> {
    fn as_child(&self) -> Command {
        let mut command = Command::new(self.program);
        command.args(self.arguments).envs(self.variables.iter().copied());
        command
    }
}

/// Who is at the other end of a connection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Peer {
    pub(crate) is_owner: bool,
    pub(crate) uid: Option<u32>,
    pub(crate) pid: Option<u32>,
}

/// Who the system lets connect to a socket. The daemon still checks each peer.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Audience {
    Owner,
    Anyone,
}

/// What the outside asks of the process.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Signal {
    Stop,
    /// A client could not connect, so the socket may have been deleted.
    #[cfg_attr(windows, expect(dead_code, reason = "a pipe cannot be deleted"))]
    CheckSocket,
}
