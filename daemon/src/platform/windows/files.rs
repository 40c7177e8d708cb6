#![allow(unsafe_code, reason = "the standard library does not tell a file's identity")]

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::Path;

use broker_proto::platform::create_private_folder;
use broker_proto::platform::security::{Descriptor, check, current_user};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_FLAG_BACKUP_SEMANTICS, GetFileInformationByHandle,
    READ_CONTROL,
};

/// What an elevated program makes belongs to this group and not to its user.
const ADMINISTRATORS: &str = "S-1-5-32-544";

/// Creates the folder, or takes away what access others have to it.
pub(crate) fn secure_folder(folder: &Path) -> io::Result<()> {
    create_private_folder(folder)?;
    let me = current_user()?;
    let is_ours = |found: &Descriptor| found.owner().map(|who| who == me || who == ADMINISTRATORS);
    let (found, wanted) = (descriptor(folder)?, Descriptor::private_folder()?);
    if !is_ours(&found)? {
        return Err(io::Error::other(
            "it belongs to another user; set BROKER_HOME to a folder of your own",
        ));
    }
    if found.access_list()? == wanted.access_list()? {
        return Ok(());
    }
    // Someone may have left a `config.toml` that runs a command, or a vault with their own key.
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !is_ours(&descriptor(&entry.path())?)? {
            return Err(io::Error::other(format!(
                "{} in it belongs to another user; remove it",
                entry.file_name().display()
            )));
        }
    }
    wanted.impose_on(folder)
}

/// Makes a file's creation, renaming or removal survive a power cut.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    file_or_folder().write(true).open(folder)?.sync_all()
}

pub(crate) fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
    Ok(identity(file)? == identity(&File::open(path)?)?)
}

/// A replacement inherits the private folder's access list, not that of the file that it replaces.
pub(crate) fn make_private(_file: &File) -> io::Result<()> {
    Ok(())
}

fn descriptor(path: &Path) -> io::Result<Descriptor> {
    Descriptor::of(file_or_folder().access_mode(READ_CONTROL).open(path)?.as_handle())
}

fn file_or_folder() -> OpenOptions {
    let mut options = File::options();
    options.custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
    options
}

fn identity(file: &File) -> io::Result<[u32; 3]> {
    let mut facts = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and the result has a place to go.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut facts) })?;
    Ok([facts.dwVolumeSerialNumber, facts.nFileIndexHigh, facts.nFileIndexLow])
}
