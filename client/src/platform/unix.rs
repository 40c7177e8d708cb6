use std::io;
use std::path::Path;

use broker_proto::platform::SocketPath;
pub(crate) use interprocess::local_socket::tokio::Stream;
use interprocess::local_socket::tokio::prelude::*;
use interprocess::local_socket::{GenericFilePath, ToFsName};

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
    Stream::connect(short.as_path().to_fs_name::<GenericFilePath>()?).await
}

pub(crate) fn is_same_user(stream: &Stream) -> io::Result<bool> {
    Ok(stream.peer_creds()?.euid() == Some(rustix::process::geteuid().as_raw()))
}

/// Whether this error shows that the daemon went away without reading the whole request. A write
/// fails only while some of it is unsent, and Linux resets a Unix socket only when its peer closes
/// with data unread.
pub(crate) fn proves_unread(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
        || (cfg!(target_os = "linux") && error.kind() == io::ErrorKind::ConnectionReset)
}
