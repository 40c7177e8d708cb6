#![allow(unsafe_code, reason = "closing unknown descriptors has no safe form")]

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{self, Pid, Resource, Rlimit};
use tokio::signal::unix::{self as signal, SignalKind};

use super::system;
use crate::platform::{Mode, Signal};

/// Enough for every connection that the daemon accepts, and within what macOS grants.
const WANTED_DESCRIPTORS: u64 = 10_240;

/// Whether a signal has asked for the stop. A service manager that sends one has its own plans.
pub(super) static IS_SIGNALLED: AtomicBool = AtomicBool::new(false);

/// The process between its start and the moment that it serves.
pub(crate) struct Startup {
    pub(in crate::platform) mode: Mode,
}

impl Startup {
    /// The terminal is inherited here.
    pub(crate) fn join_terminal() {}

    /// The first thing that the daemon does, while there is one thread and nothing of ours is open.
    pub(crate) fn begin(mode: Mode) -> io::Result<Self> {
        if mode == Mode::Detach {
            close_inherited_descriptors();
            if !system::DETACHES_WITH_LOCK {
                system::detach()?;
            }
        }
        process::umask(rustix::fs::Mode::from_raw_mode(0o077));
        process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
        let Rlimit { current, maximum } = process::getrlimit(Resource::Nofile);
        let wanted = maximum.unwrap_or(u64::MAX).min(WANTED_DESCRIPTORS);
        if current.is_some_and(|current| current < wanted) {
            // A lower limit only lowers the number of connections.
            let _ = process::setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
        }
        system::protect_memory()?;
        Ok(Self { mode })
    }

    /// Called with the lock held, still on one thread. A detached daemon goes on as an orphan in a
    /// session of its own, which no kill of its starter's group or tree reaches.
    pub(crate) fn leave_starter(&self, home: &Path) -> io::Result<()> {
        std::env::set_current_dir("/")?;
        system::find_session(home);
        if self.mode == Mode::Detach {
            system::detach()?;
        }
        if self.is_detached() {
            process::setsid()?;
        }
        Ok(())
    }

    /// Tells the starter that the socket is open.
    pub(crate) fn ready(self) -> io::Result<()> {
        if self.is_detached() {
            let null = File::options().read(true).write(true).open("/dev/null")?;
            rustix::stdio::dup2_stdin(&null)?;
            rustix::stdio::dup2_stdout(&null)?;
            rustix::stdio::dup2_stderr(&null)?;
        }
        system::announce_ready()
    }

    fn is_detached(&self) -> bool {
        matches!(self.mode, Mode::Detach | Mode::Detached)
    }
}

/// A pipe of the starter's that stayed open here would keep whoever reads it waiting for ever.
fn close_inherited_descriptors() {
    let open = fs::read_dir(system::OPEN_DESCRIPTORS).into_iter().flatten().flatten();
    let open: Vec<i32> =
        open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: no value in this process owns a descriptor yet. The listing's own is closed
        // already, which only gives EBADF.
        unsafe { libc::close(descriptor) };
    }
}

pub(crate) fn descriptor_limit() -> usize {
    process::getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
}

/// Sends [`Signal::CheckSocket`]. Processes ignore SIGURG by default, so a stale pid does no harm.
pub(crate) fn nudge(pid: u32) {
    if let Some(pid) = i32::try_from(pid).ok().and_then(Pid::from_raw) {
        let _ = process::kill_process(pid, process::Signal::URG);
    }
}

pub(crate) fn shell_command(line: &str) -> Vec<String> {
    vec!["/bin/sh".into(), "-c".into(), line.into()]
}

pub(crate) struct Signals {
    terminate: signal::Signal,
    interrupt: signal::Signal,
    hangup: signal::Signal,
    urgent: signal::Signal,
}

impl Signals {
    pub(crate) fn new() -> io::Result<Self> {
        // With a handler, a file size limit fails the write and does not kill a token in memory.
        drop(signal::signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        Ok(Self {
            terminate: signal::signal(SignalKind::terminate())?,
            interrupt: signal::signal(SignalKind::interrupt())?,
            hangup: signal::signal(SignalKind::hangup())?,
            urgent: signal::signal(SignalKind::from_raw(libc::SIGURG))?,
        })
    }

    pub(crate) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
            _ = self.hangup.recv() => {}
            _ = self.urgent.recv() => return Signal::CheckSocket,
        }
        IS_SIGNALLED.store(true, Ordering::Relaxed);
        Signal::Stop
    }
}
