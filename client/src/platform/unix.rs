use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

pub(crate) use broker_proto::platform::Connection as Stream;
use broker_proto::platform::SocketPath;
use interprocess::ConnectWaitMode;
use interprocess::local_socket::traits::StreamCommon;
use interprocess::local_socket::{ConnectOptions, GenericFilePath, ToFsName};
use interprocess::os::unix::uds_local_socket::Stream as Socket;
use rustix::event::{PollFd, PollFlags, poll};
use tokio::runtime::Builder;

/// What a daemon needs to find the keyring, and its `on_login_required` command the desktop.
pub(crate) const INHERITED: &[&str] = &[
    "HOME",
    "USER",
    "LANG",
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_RUNTIME_DIR",
    "DISPLAY",
    "WAYLAND_DISPLAY",
];

pub(crate) async fn connect(path: &Path) -> io::Result<Socket> {
    let socket = dial(path)?;
    // With the listener's queue full, `interprocess` returns a socket that is not connected.
    socket.inner().peer_addr().map_err(|_| io::ErrorKind::WouldBlock)?;
    Ok(socket)
}

/// It never waits, and nor does the socket.
fn dial(path: &Path) -> io::Result<Socket> {
    let short = SocketPath::new(path)?;
    ConnectOptions::new()
        .name(short.as_path().to_fs_name::<GenericFilePath>()?)
        .wait_mode(ConnectWaitMode::Deferred)
        .nonblocking_stream(true)
        .connect_sync_as()
}

pub(crate) fn is_same_user(socket: &Socket) -> io::Result<bool> {
    Ok(socket.peer_creds()?.euid() == Some(rustix::process::geteuid().as_raw()))
}

pub(crate) fn into_stream(socket: Socket) -> io::Result<Stream> {
    Stream::new(socket.into())
}

/// Whether this error shows that the daemon went away without reading the whole request. A write
/// fails only while some of it is unsent, and Linux resets a Unix socket only when its peer closes
/// with data unread.
pub(crate) fn proves_unread(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
        || (cfg!(target_os = "linux") && error.kind() == io::ErrorKind::ConnectionReset)
}

/// A connection for small requests, whose reads fail with `TimedOut` after `limit`.
#[derive(Debug)]
pub(crate) struct BlockingStream {
    socket: Socket,
    limit: Duration,
}

/// `None` for any failure, which the async path then meets and reports.
pub(crate) fn connect_blocking(path: &Path, checks_owner: bool) -> Option<BlockingStream> {
    let socket = dial(path).ok()?;
    let is_trusted = !checks_owner || is_same_user(&socket).ok()?;
    is_trusted.then_some(BlockingStream { socket, limit: Duration::ZERO })
}

pub(crate) fn limit_reads(stream: &mut BlockingStream, limit: Duration) {
    stream.limit = limit;
}

impl Read for BlockingStream {
    // A thread that waits in `read` would also be woken when the daemon takes its request.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let limit = self.limit.try_into().ok();
        match poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], limit.as_ref())? {
            0 => Err(io::ErrorKind::TimedOut.into()),
            _ => self.socket.read(buffer),
        }
    }
}

impl Write for BlockingStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// For the blocking client. It runs only during a call.
pub(crate) fn runtime() -> Builder {
    Builder::new_current_thread()
}
