use std::future::pending;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::signal::unix::{SignalKind, signal};

use super::{Stdin, Stdout};

/// Puts blocking mode back on drop, because other processes may share the descriptors.
pub(crate) struct Modes(Vec<(OwnedFd, OFlags)>);

/// Pipes and sockets are polled on this thread. Files and terminals go through tokio's threads.
pub(crate) fn stdio() -> io::Result<(Stdin, Stdout, Modes)> {
    let mut modes = Modes(Vec::new());
    let stdin: Stdin = match modes.unblock(io::stdin())? {
        Some(fd) => Box::new(Receiver::from_owned_fd_unchecked(fd)?),
        None => Box::new(tokio::io::stdin()),
    };
    let stdout: Stdout = match modes.unblock(io::stdout())? {
        Some(fd) => Box::new(Sender::from_owned_fd_unchecked(fd)?),
        None => Box::new(tokio::io::stdout()),
    };
    Ok((stdin, stdout, modes))
}

impl Modes {
    fn unblock(&mut self, stream: impl AsFd) -> io::Result<Option<OwnedFd>> {
        let kind = FileType::from_raw_mode(fstat(&stream)?.st_mode);
        if !matches!(kind, FileType::Fifo | FileType::Socket) {
            return Ok(None);
        }
        let flags = fcntl_getfl(&stream)?;
        self.0.push((stream.as_fd().try_clone_to_owned()?, flags));
        fcntl_setfl(&stream, flags | OFlags::NONBLOCK)?;
        stream.as_fd().try_clone_to_owned().map(Some)
    }
}

impl Drop for Modes {
    fn drop(&mut self) {
        // In reverse, since stdin and stdout may be one socket.
        for (fd, flags) in self.0.iter().rev() {
            let _ = fcntl_setfl(fd, *flags);
        }
    }
}

/// Returns once nobody is left to read stdout.
pub(crate) async fn stdout_closed() {
    let stdout = io::stdout();
    loop {
        let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
        let _ = poll(&mut watched, Some(&Timespec::default()));
        if watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP) {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub(crate) async fn told_to_stop() {
    match (signal(SignalKind::terminate()), signal(SignalKind::interrupt())) {
        (Ok(mut terminate), Ok(mut interrupt)) => tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        },
        _ => pending().await,
    }
}
