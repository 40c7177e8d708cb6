use std::fs;
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use broker_proto::platform::SocketPath;
use interprocess::local_socket::traits::tokio::Listener as _;
use interprocess::local_socket::{GenericFilePath, ListenerOptions, ToFsName};
use interprocess::os::unix::uds_local_socket::tokio as uds;

use crate::platform::{Audience, Peer};

pub(crate) type Stream = uds::Stream;

pub(crate) struct Listener {
    inner: uds::Listener,
    path: PathBuf,
}

impl Listener {
    /// The daemon's own socket. The caller holds the lock, so whatever is at the path is stale.
    pub(crate) fn main(path: &Path) -> io::Result<Self> {
        let _ = fs::remove_file(path);
        Self::bind(path, Audience::Owner)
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
        Self::bind(path, audience)
    }

    fn bind(path: &Path, audience: Audience) -> io::Result<Self> {
        let short = SocketPath::new(path)?;
        let name = short.as_path().to_fs_name::<GenericFilePath>()?;
        let options = ListenerOptions::new().name(name).reclaim_name(false);
        let inner = super::system::listen(options, path, mode(audience))?;
        Ok(Self { inner, path: path.to_owned() })
    }

    /// Whether clients can still find it.
    pub(crate) fn is_reachable(&self) -> bool {
        self.path.exists()
    }

    /// Stops listening and removes the socket.
    pub(crate) fn close(self) {
        let _ = fs::remove_file(&self.path);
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

fn mode(audience: Audience) -> u32 {
    match audience {
        Audience::Owner => 0o600,
        Audience::Anyone => 0o666,
    }
}
