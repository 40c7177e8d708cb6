use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use broker_proto::platform::create_private_folder;

const STICKY: u32 = 0o1000;
const OTHERS_ANY: u32 = 0o077;
const OTHERS_WRITE: u32 = 0o022;

/// Creates the folder, or takes away what access others have to it.
pub(crate) fn secure_folder(folder: &Path) -> io::Result<()> {
    let me = rustix::process::geteuid().as_raw();
    create_private_folder(folder)?;
    let metadata = fs::metadata(folder)?;
    if metadata.uid() != me || metadata.mode() & STICKY != 0 {
        return Err(io::Error::other(
            "it belongs to another user or is shared; set BROKER_HOME to a folder of your own",
        ));
    }
    if metadata.mode() & OTHERS_ANY == 0 {
        return Ok(());
    }
    if metadata.mode() & OTHERS_WRITE != 0 {
        // Someone may have left a `config.toml` that runs a command, or a vault with their own key.
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.metadata()?.uid() != me {
                return Err(io::Error::other(format!(
                    "{} in it belongs to another user; remove it",
                    entry.file_name().display()
                )));
            }
        }
    }
    fs::set_permissions(folder, Permissions::from_mode(0o700))
}

/// Makes a file's creation, renaming or removal survive a power cut.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

pub(crate) fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
    let (open, named) = (file.metadata()?, fs::metadata(path)?);
    Ok((open.dev(), open.ino()) == (named.dev(), named.ino()))
}

/// A replacement takes over the mode of the file that it replaces, however loose that was.
pub(crate) fn make_private(file: &File) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(0o600))
}
