use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use broker_proto::platform::SocketPath;
use interprocess::local_socket::traits::tokio::Listener as _;
use interprocess::local_socket::{GenericFilePath, ListenerOptions, ToFsName};
use interprocess::os::unix::uds_local_socket::tokio as uds;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketType};

use super::process::IS_SIGNALLED;
use super::system;
use crate::platform::{Audience, Peer};

pub(crate) type Stream = uds::Stream;

pub(crate) struct Listener {
    inner: uds::Listener,
    path: PathBuf,
    /// The socket's file, to tell it from one that has taken its place.
    inode: Option<u64>,
    role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Main,
    /// The main socket, which a service manager made and goes on owning.
    Activated,
    Shared,
}

impl Listener {
    /// The daemon's own socket. The caller holds the lock, so whatever is at the path is stale,
    /// unless the service manager listens there.
    pub(crate) fn main(path: &Path) -> io::Result<Self> {
        if let Some(socket) = system::activated_socket().filter(|_| is_served(path)) {
            let socket = UnixListener::from(socket);
            socket.set_nonblocking(true)?;
            return Ok(Self::new(OwnedFd::from(socket).try_into()?, path, Role::Activated));
        }
        let _ = fs::remove_file(path);
        Ok(Self::new(bind(path, Audience::Owner)?, path, Role::Main))
    }

    /// A socket at a path that the user chose. Only a socket that nobody serves is replaced.
    pub(crate) async fn shared(path: &Path, audience: Audience) -> io::Result<Self> {
        // Such a folder is often under `/tmp` or `/run`, and gone after a reboot.
        if let Some(folder) = path.parent().filter(|folder| !folder.exists()) {
            fs::create_dir(folder)?;
            fs::set_permissions(folder, fs::Permissions::from_mode(0o711))?;
        }
        if let Ok(metadata) = fs::symlink_metadata(path) {
            if !metadata.file_type().is_socket() {
                return Err(io::Error::other("something that is not a socket is there"));
            }
            match tokio::net::UnixStream::connect(SocketPath::new(path)?.as_path()).await {
                Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                    fs::remove_file(path)?
                }
                _ => return Err(io::Error::other("another program listens there")),
            }
        }
        Ok(Self::new(bind(path, audience)?, path, Role::Shared))
    }

    fn new(inner: uds::Listener, path: &Path, role: Role) -> Self {
        Self { inner, path: path.to_owned(), inode: inode(path), role }
    }

    /// Whether clients can still find it.
    pub(crate) fn is_reachable(&self) -> bool {
        self.inode.is_some() && inode(&self.path) == self.inode
    }

    /// Stops listening, and removes the socket if this process made it.
    pub(crate) fn close(self) {
        if self.role != Role::Activated && self.is_reachable() {
            let _ = fs::remove_file(&self.path);
        }
        if self.role != Role::Shared && !IS_SIGNALLED.load(Ordering::Relaxed) {
            system::stay_stopped();
        }
    }

    pub(crate) async fn accept(&mut self) -> io::Result<(Stream, Peer)> {
        let stream = self.inner.accept().await?;
        let credentials = stream.inner().peer_cred()?;
        let peer = Peer {
            is_owner: credentials.uid() == rustix::process::geteuid().as_raw(),
            uid: Some(credentials.uid()),
            pid: credentials.pid().and_then(|pid| u32::try_from(pid).ok()).filter(|pid| *pid != 0),
        };
        Ok((stream, peer))
    }
}

fn bind(path: &Path, audience: Audience) -> io::Result<uds::Listener> {
    let short = SocketPath::new(path)?;
    let name = short.as_path().to_fs_name::<GenericFilePath>()?;
    system::listen(ListenerOptions::new().name(name).reclaim_name(false), mode(audience))
}

/// An activated socket's file may have been deleted or replaced since it was made.
fn is_served(path: &Path) -> bool {
    // Without blocking, because a full queue waits for this very process.
    let probe = || {
        let socket = net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        net::connect(&socket, &SocketAddrUnix::new(path)?)
    };
    matches!(probe(), Ok(()) | Err(Errno::AGAIN))
}

fn inode(path: &Path) -> Option<u64> {
    fs::symlink_metadata(path).ok().map(|file| file.ino())
}

fn mode(audience: Audience) -> u32 {
    match audience {
        Audience::Owner => 0o600,
        Audience::Anyone => 0o666,
    }
}
