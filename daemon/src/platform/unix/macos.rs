#![allow(unsafe_code, reason = "the calls about processes have no safe form")]

use std::ffi::OsString;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use interprocess::local_socket::ListenerOptions;
use interprocess::os::unix::uds_local_socket::tokio as uds;
use keyring_core::Entry;
use keyring_core::api::CredentialStoreApi;
use rustix::process;
use rustix::time::{ClockId, clock_gettime};

use crate::platform::relaunch::relaunch;
use crate::platform::{Hook, Mode};

/// What a keyring that does not answer is likely to be doing.
pub(crate) const KEYRING_WAIT: &str =
    "macOS is probably showing a Keychain prompt for brokerd; choose Always Allow there";

pub(super) const OPEN_DESCRIPTORS: &str = "/dev/fd";

/// The copy that [`detach`] starts takes the lock for itself.
pub(super) const DETACHES_WITH_LOCK: bool = false;

/// A clock that never steps and, unlike `Instant`, counts sleep.
pub(crate) fn uptime() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

pub(crate) fn executable(pid: u32) -> Option<PathBuf> {
    let mut path = vec![0_u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    let (pid, size) = (pid.try_into().ok()?, path.len() as u32);
    // SAFETY: the buffer has the size that is given.
    let length = unsafe { libc::proc_pidpath(pid, path.as_mut_ptr().cast(), size) };
    path.truncate(usize::try_from(length).ok().filter(|length| *length > 0)?);
    Some(OsString::from_vec(path).into())
}

pub(crate) fn parent(pid: u32) -> Option<u32> {
    let mut facts = MaybeUninit::<libc::proc_bsdinfo>::uninit();
    let (pid, size) = (pid.try_into().ok()?, size_of_val(&facts) as i32);
    // SAFETY: the buffer has the size that is given, and is read only if all of it was written.
    unsafe {
        let written =
            libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, facts.as_mut_ptr().cast(), size);
        (written == size).then(|| facts.assume_init().pbi_ppid)
    }
}

/// The login keychain, which every user has.
pub(crate) fn keyring_entry(service: &str, user: &str) -> keyring_core::Result<Option<Entry>> {
    apple_native_keyring_store::keychain::Store::new()?.build(service, user, None).map(Some)
}

pub(crate) fn hook_command(hook: &Hook<'_>) -> Command {
    hook.as_child()
}

/// Keeps debuggers out.
pub(super) fn protect_memory() -> io::Result<()> {
    // SAFETY: this request reads no address.
    match unsafe { libc::ptrace(libc::PT_DENY_ATTACH, 0, std::ptr::null_mut(), 0) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// The Keychain's libraries abort in a process that was forked and has not run a program since.
pub(super) fn detach() -> io::Result<()> {
    match relaunch(|stderr| {
        let mut copy = Command::new(std::env::current_exe()?);
        copy.arg(Mode::DETACHED).stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr);
        let mut copy = copy.spawn()?;
        Ok(move || Ok(copy.wait()?.code().unwrap_or(1)))
    })? {}
}

/// The Keychain is found without the environment's help.
pub(super) fn find_session(_home: &Path) {}

/// launchd starts the daemon, which then opens its own socket.
pub(super) fn activated_socket() -> Option<OwnedFd> {
    None
}

pub(super) fn announce_ready() -> io::Result<()> {
    Ok(())
}

/// launchd leaves alone an agent that ended with success.
pub(super) fn stay_stopped() {}

/// macOS cannot set a socket's mode on its descriptor, so the mask decides it.
pub(super) fn listen(options: ListenerOptions<'_>, mode: u32) -> io::Result<uds::Listener> {
    let umask = process::umask(rustix::fs::Mode::from_raw_mode((0o777 & !mode) as _));
    let listener = options.create_tokio_as();
    process::umask(umask);
    listener
}
