//! Running as a socket-activated `Type=notify` unit.

#![allow(unsafe_code, reason = "systemd hands over the socket as a bare descriptor")]

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use broker_proto::platform::service::{self, SOCKET_UNIT};
use sd_notify::NotifyState;

use crate::platform::Hook;

static SOCKET_IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// The socket that systemd listens on for us. Only the first call gets it.
pub(in crate::platform) fn activated_socket() -> Option<OwnedFd> {
    let passed = sd_notify::listen_fds().ok().and_then(|mut passed| passed.next());
    let ours = passed.filter(|_| !SOCKET_IS_TAKEN.swap(true, Ordering::Relaxed));
    // SAFETY: it was passed to this very process, and the flag gives it one owner.
    ours.map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) })
}

pub(in crate::platform) fn announce_ready() -> io::Result<()> {
    sd_notify::notify(&[NotifyState::Ready])
}

/// Stops the socket unit too. Otherwise the next bridge that looks for events would undo
/// `daemon stop`. A client that needs the daemon starts both units again.
pub(in crate::platform) fn stay_stopped() {
    if is_activated() {
        let mut stop = service::manager();
        stop.args(["--no-block", "stop", SOCKET_UNIT]).env_remove("NOTIFY_SOCKET");
        let _ = stop.stdin(Stdio::null()).status();
    }
}

/// Under systemd the hook gets a unit of its own, since a browser that it opens would not survive
/// the daemon's restrictions, or the daemon's end.
pub(crate) fn hook_command(hook: &Hook<'_>) -> Command {
    if !is_activated() {
        return hook.as_child();
    }
    let mut command = Command::new("systemd-run");
    command
        .args(["--user", "--quiet", "--collect", "--property=KillMode=process"])
        .arg(format!("--property=RuntimeMaxSec={}", hook.time_limit.as_secs()))
        .args(hook.variables.iter().map(|(name, value)| format!("--setenv={name}={value}")))
        .args(["--", hook.program])
        // systemd would expand variables in them.
        .args(hook.arguments.iter().map(|argument| argument.replace('$', "$$")))
        .env_remove("NOTIFY_SOCKET");
    command
}

fn is_activated() -> bool {
    SOCKET_IS_TAKEN.load(Ordering::Relaxed)
}
