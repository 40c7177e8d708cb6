#![allow(unsafe_code, reason = "fork and changing the environment have no safe form")]

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use interprocess::local_socket::ListenerOptions;
use interprocess::os::unix::local_socket::ListenerOptionsExt;
use interprocess::os::unix::uds_local_socket::tokio as uds;
use keyring_core::Entry;
use keyring_core::api::CredentialStoreApi;
use rustix::process::{self, DumpableBehavior};
use rustix::time::{ClockId, clock_gettime};

pub(crate) use super::systemd::hook_command;
pub(super) use super::systemd::{activated_socket, announce_ready, stay_stopped};

/// What a keyring that does not answer is likely to be doing.
pub(crate) const KEYRING_WAIT: &str = "it may be locked and showing a prompt, or hung";

pub(super) const OPEN_DESCRIPTORS: &str = "/proc/self/fd";

/// A forked child keeps the lock, so the process that finds it taken can say so itself.
pub(super) const DETACHES_WITH_LOCK: bool = true;

const BUS_VARIABLE: &str = "DBUS_SESSION_BUS_ADDRESS";

/// A clock that never steps and, unlike `Instant`, counts suspend.
pub(crate) fn uptime() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

pub(crate) fn executable(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

pub(crate) fn parent(pid: u32) -> Option<u32> {
    // "pid (name) state parent …", where the name may hold anything.
    let mut stat = [0; 128];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut stat).ok()?;
    let after_name = stat[..length].rsplit(|byte| *byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?.parse().ok()
}

/// Connects anew each time, because a session does not survive the keyring's restart.
/// `Ok(None)` means that there is no session bus, or no provider on it.
pub(crate) fn keyring_entry(service: &str, user: &str) -> keyring_core::Result<Option<Entry>> {
    match zbus_secret_service_keyring_store::Store::new() {
        Ok(store) => store.build(service, user, None).map(Some),
        Err(keyring_core::Error::PlatformFailure(cause)) if is_absence(cause.as_ref()) => Ok(None),
        Err(error) => Err(error),
    }
}

fn is_absence(cause: &(dyn std::error::Error + 'static)) -> bool {
    const NO_PROVIDER: &str = "org.freedesktop.DBus.Error.ServiceUnknown";
    match cause.downcast_ref() {
        Some(secret_service::Error::Zbus(zbus::Error::MethodError(name, ..))) => {
            *name == NO_PROVIDER
        }
        // Any other failure of the bus's own comes before a provider is reached.
        Some(secret_service::Error::Unavailable | secret_service::Error::Zbus(_)) => true,
        _ => false,
    }
}

/// Also stops a core dump that is piped to a handler, which ignores the size limit, and `ptrace`.
pub(super) fn protect_memory() -> io::Result<()> {
    Ok(process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// Returns in a child, while the parent ends. Called on one thread.
pub(super) fn detach() -> io::Result<()> {
    // SAFETY: there is one thread, so the child inherits no lock or half-done work.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(()),
        _ => std::process::exit(0),
    }
}

/// MCP hosts strip the bus address. Where the bus is not at systemd's usual place, which the
/// keyring library tries by itself, use the address that the last daemon was given.
pub(super) fn find_session(home: &Path) {
    let memo = home.join("session-bus");
    let usual = PathBuf::from(format!("/run/user/{}/bus", process::geteuid().as_raw()));
    match std::env::var(BUS_VARIABLE) {
        Ok(address) => drop(fs::write(memo, address)),
        Err(_) if usual.exists() => {}
        Err(_) => {
            if let Some(address) =
                fs::read_to_string(memo).ok().filter(|address| is_own_bus(address))
            {
                // SAFETY: there is one thread, so nothing reads the environment meanwhile.
                unsafe { std::env::set_var(BUS_VARIABLE, address) };
            }
        }
    }
}

/// After a reboot, anyone may have put a socket at an old address.
fn is_own_bus(address: &str) -> bool {
    let socket = address.strip_prefix("unix:path=").and_then(|rest| rest.split(',').next());
    let owner =
        socket.and_then(|socket| fs::symlink_metadata(socket).ok()).map(|socket| socket.uid());
    owner == Some(process::geteuid().as_raw()) && !address.contains(['\0', ';'])
}

/// Sets the mode on the descriptor. A `chmod` by path could be led astray by a sandbox that can
/// write to the folder.
pub(super) fn listen(options: ListenerOptions<'_>, mode: u32) -> io::Result<uds::Listener> {
    let umask = process::umask(rustix::fs::Mode::empty());
    let listener = options.mode(mode).create_tokio_as();
    process::umask(umask);
    listener
}
