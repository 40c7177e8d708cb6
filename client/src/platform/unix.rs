use std::io;
use std::path::Path;
use std::time::Duration;

use broker_proto::platform::SocketPath;
use interprocess::ConnectWaitMode;
pub(crate) use interprocess::local_socket::Stream as BlockingStream;
use interprocess::local_socket::traits::tokio::Stream as _;
use interprocess::local_socket::traits::{Stream as _, StreamCommon};
use interprocess::local_socket::{ConnectOptions, GenericFilePath, ToFsName};
pub(crate) use interprocess::os::unix::uds_local_socket::tokio::Stream;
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

pub(crate) async fn connect(socket: &Path) -> io::Result<Stream> {
    let short = SocketPath::new(socket)?;
    let stream = Stream::connect(short.as_path().to_fs_name::<GenericFilePath>()?).await?;
    // With the listener's queue full, `interprocess` returns a socket that is not connected.
    stream.inner().peer_addr().map_err(|_| io::ErrorKind::WouldBlock)?;
    Ok(stream)
}

pub(crate) fn is_same_user(stream: &impl StreamCommon) -> io::Result<bool> {
    Ok(stream.peer_creds()?.euid() == Some(rustix::process::geteuid().as_raw()))
}

/// Whether this error shows that the daemon went away without reading the whole request. A write
/// fails only while some of it is unsent, and Linux resets a Unix socket only when its peer closes
/// with data unread.
pub(crate) fn proves_unread(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
        || (cfg!(target_os = "linux") && error.kind() == io::ErrorKind::ConnectionReset)
}

/// `None` for any failure, which the async path then meets and reports.
pub(crate) fn connect_blocking(socket: &Path, checks_owner: bool) -> Option<BlockingStream> {
    let options = ConnectOptions::new().name(socket.to_fs_name::<GenericFilePath>().ok()?);
    // It does not wait in a full queue. The socket is then not connected, and its first use fails.
    let stream = options.wait_mode(ConnectWaitMode::Deferred).connect_sync().ok()?;
    (!checks_owner || is_same_user(&stream).ok()?).then_some(stream)
}

pub(crate) fn limit_reads(stream: &BlockingStream, limit: Duration) -> io::Result<()> {
    stream.set_recv_timeout(Some(limit))
}

/// For the blocking client. It runs only during a call.
pub(crate) fn runtime() -> Builder {
    Builder::new_current_thread()
}
