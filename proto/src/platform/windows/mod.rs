pub mod security;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use directories::BaseDirs;

use self::security::{Descriptor, current_user};

/// Not the roaming folder: two machines with one vault would each spend the same refresh token.
pub(crate) fn state_folder(user: &BaseDirs) -> PathBuf {
    user.data_local_dir().to_owned()
}

/// Pipes share one namespace, so the name stands for the user and the folder.
pub(crate) fn socket(home: &Path) -> PathBuf {
    let folder = one_spelling(home).to_string_lossy().to_lowercase();
    let user = current_user().unwrap_or_default();
    format!(r"\\.\pipe\oauth-broker-{user}-{:016x}", crate::home::fnv1a(folder.as_bytes())).into()
}

/// Resolves links and short names, with the same result before and after the folder is made.
fn one_spelling(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(real), ..) => real,
        (Err(_), Some(parent), Some(name)) => one_spelling(parent).join(name),
        (Err(_), ..) => path.to_owned(),
    }
}

/// Makes a folder, and its parents, that only this user can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    if let Some(parent) = path.parent().filter(|parent| !parent.as_os_str().is_empty()) {
        create_private_folder(parent)?;
    }
    match Descriptor::private_folder()?.create_folder(path) {
        Err(_) if path.is_dir() => Ok(()),
        created => created,
    }
}

/// Options that create a file that only this user can read, given that it is in a private folder,
/// whose access list it inherits.
pub fn private_file() -> std::fs::OpenOptions {
    File::options()
}
