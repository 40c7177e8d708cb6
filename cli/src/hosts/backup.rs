//! Settings hold secrets, and a copy beside the file could be committed. So backups go to the
//! broker's private folder, and only the newest few of each file stay.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use broker_client::Home;
use broker_client::proto::platform::create_private_folder;
use broker_client::proto::text::printable;
use sha2::{Digest, Sha256};
use tempfile::TempPath;

use crate::output::{date, note, now};

/// Enough to get back to before a `connect`, an `adopt` in two steps and a `disconnect`.
const KEPT_PER_FILE: usize = 5;

/// A copy that is removed again unless it is kept.
pub(super) struct Backup {
    copy: TempPath,
    folder: PathBuf,
    /// How the names of this file's backups start.
    series: String,
}

impl Backup {
    /// `file` is canonical, so that its backups form one series however it was named.
    pub(super) fn make(file: &Path, text: &str) -> io::Result<Self> {
        let folder = Home::locate().map_err(io::Error::other)?.path().join("backups");
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let digest = Sha256::digest(file.as_os_str().as_encoded_bytes());
        let id: String = digest[..4].iter().map(|byte| format!("{byte:02x}")).collect();
        let series = format!("{:.64}-{id}-", name.trim_start_matches('.'));
        create_private_folder(&folder).map_err(|error| {
            io::Error::new(error.kind(), format!("{}: {error}", folder.display()))
        })?;
        let mut copy = tempfile::Builder::new()
            .prefix(&format!("{series}{}-", date(now()).replace([':', '-'], "")))
            .tempfile_in(&folder)?;
        copy.write_all(text.as_bytes())?;
        copy.as_file().sync_all()?;
        Ok(Self { copy: copy.into_temp_path(), folder, series })
    }

    /// Returns where it is.
    pub(super) fn keep(self) -> io::Result<PathBuf> {
        if let Err(error) = self.remove_oldest() {
            note(printable(&format!("Old backups stay in {}: {error}", self.folder.display())));
        }
        Ok(self.copy.keep()?)
    }

    /// This one is spared whatever the clock says.
    fn remove_oldest(&self) -> io::Result<()> {
        let mut others = Vec::new();
        for file in self.folder.read_dir()? {
            let file = file?;
            let name = file.file_name();
            let is_this = self.copy.file_name() == Some(&name);
            if name.to_string_lossy().starts_with(&self.series) && !is_this {
                others.push((file.metadata()?.modified()?, file.path()));
            }
        }
        others.sort();
        others.iter().rev().skip(KEPT_PER_FILE - 1).try_for_each(|(_, path)| fs::remove_file(path))
    }
}
