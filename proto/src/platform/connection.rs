//! A connected Unix socket that sleeps until there is something to read.
//!
//! tokio's own socket always listens for room to write too. Linux reports that each time the other
//! side takes a message, so every message would wake its sender once more, for nothing. This one
//! listens for room only while the socket is full.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, OwnedFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustix::io::{Errno, writev};
use rustix::net::{Shutdown, shutdown};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::unix::pipe::{Receiver, Sender};

#[derive(Debug)]
pub struct Connection {
    /// The ends of a pipe are tokio's types that listen in one direction only.
    socket: Receiver,
    while_full: Option<Sender>,
}

impl Connection {
    /// `socket` must not block.
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        Ok(Self { socket: Receiver::from_owned_fd_unchecked(socket)?, while_full: None })
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { socket, while_full } = self.get_mut();
        let sender = match while_full {
            Some(sender) => sender,
            None => match writev(&socket, parts) {
                Err(Errno::AGAIN) => {
                    let second = socket.as_fd().try_clone_to_owned()?;
                    while_full.insert(Sender::from_owned_fd_unchecked(second)?)
                }
                written => return Poll::Ready(Ok(written?)),
            },
        };
        let written = ready!(Pin::new(sender).poll_write_vectored(cx, parts));
        *while_full = None;
        Poll::Ready(written)
    }

    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(shutdown(&self.socket, Shutdown::Write)?))
    }
}
