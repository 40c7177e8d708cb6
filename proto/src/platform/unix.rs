use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use directories::BaseDirs;
use tempfile::TempDir;

/// `sun_path` holds 104 bytes on macOS and 108 on Linux, with the closing zero.
const MAX_SOCKET_PATH: usize = 103;

pub(crate) fn state_folder(user: &BaseDirs) -> PathBuf {
    if cfg!(target_os = "macos") {
        user.data_local_dir().to_owned()
    } else {
        user.home_dir().join(".local/state")
    }
}

pub(crate) fn socket(home: &Path) -> PathBuf {
    home.join("brokerd.sock")
}

/// Makes a folder, and its parents, that only this user can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Options that create a file that only this user can read.
pub fn private_file() -> std::fs::OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

/// A path to a socket that is short enough to bind or connect to, for as long as this value lives.
#[derive(Debug)]
pub struct SocketPath {
    path: PathBuf,
    _shortcut: Option<TempDir>,
}

impl SocketPath {
    /// A long path goes through a passing link to its folder, so the socket itself stays behind
    /// that folder's permissions.
    pub fn new(socket: &Path) -> io::Result<Self> {
        match (socket.parent(), socket.file_name()) {
            (Some(folder), Some(name)) if socket.as_os_str().len() > MAX_SOCKET_PATH => {
                // Not `TMPDIR`, which may be just as long.
                let private = Permissions::from_mode(0o700);
                let shortcut = tempfile::Builder::new().permissions(private).tempdir_in("/tmp")?;
                let link = shortcut.path().join("l");
                symlink(std::path::absolute(folder)?, &link)?;
                Ok(Self { path: link.join(name), _shortcut: Some(shortcut) })
            }
            _ => Ok(Self { path: socket.to_owned(), _shortcut: None }),
        }
    }

    pub fn as_path(&self) -> &Path {
        &self.path
    }
}
