use std::io;
use std::os::windows::io::AsHandle;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};

use broker_proto::platform::security::{current_user, process_user};
use interprocess::os::windows::named_pipe::PipeListenerOptions;
use interprocess::os::windows::named_pipe::pipe_mode::Bytes;
use interprocess::os::windows::named_pipe::tokio::{DuplexPipeStream, PipeListener};
use interprocess::os::windows::security_descriptor::SecurityDescriptor;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use widestring::U16CString;

use super::system::open_process;
use crate::platform::{Audience, Peer};

const BUFFER_BYTES: u32 = 64 * 1024;

pub(crate) struct Listener {
    inner: PipeListener<Bytes, Bytes>,
    user: String,
}

impl Listener {
    /// The daemon's own pipe. It fails unless it makes the first instance, so it never joins a pipe
    /// whose access list someone else chose.
    pub(crate) fn main(path: &Path) -> io::Result<Self> {
        let user = current_user()?;
        let sddl = U16CString::from_str_truncate(format!("O:{user}D:P(A;;FA;;;{user})"));
        let listener = PipeListenerOptions::new()
            .path(path)
            .security_descriptor(Some(SecurityDescriptor::deserialize(&sddl)?))
            .accept_remote(false)
            .input_buffer_size_hint(BUFFER_BYTES)
            .output_buffer_size_hint(BUFFER_BYTES)
            .create_tokio_duplex();
        match listener {
            Ok(inner) => Ok(Self { inner, user }),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Err(io::Error::other("another program listens there"))
            }
            Err(error) => Err(error),
        }
    }

    /// A pipe with a name that the user chose.
    pub(crate) async fn shared(path: &Path, audience: Audience) -> io::Result<Self> {
        match audience {
            Audience::Owner if path.starts_with(r"\\.\pipe") => Self::main(path),
            Audience::Owner => Err(io::Error::other(r"on Windows it has to be \\.\pipe\NAME")),
            Audience::Anyone => Err(io::Error::other("Windows has no uids to share it with")),
        }
    }

    /// A pipe cannot be deleted from outside.
    pub(crate) fn is_reachable(&self) -> bool {
        true
    }

    pub(crate) fn close(self) {}

    pub(crate) async fn accept(&mut self) -> io::Result<(Stream, Peer)> {
        let stream = self.inner.accept().await?;
        let pid = stream.client_process_id().ok();
        // The access list is what keeps strangers out. Our own user's elevated programs may not
        // let us look at them, so only one that is known to be another's is refused here.
        let user = pid.and_then(|pid| process_user(open_process(pid)?.as_handle()).ok());
        let is_owner = user.is_none_or(|user| user == self.user);
        Ok((Stream(stream), Peer { is_owner, uid: None, pid }))
    }
}

/// A connection whose flush does nothing, as a socket's. A pipe's own flush holds a thread until
/// the client has read everything, and the vault needs those threads.
pub(crate) struct Stream(DuplexPipeStream<Bytes>);

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
