//! One grant's two files.
//!
//! `ID-NAME.grant` is the record. `ID-NAME.next` is where the next one is written before a rename
//! puts it in place. Filled with zeros, `.next` is the intent to refresh: it marks the stored token
//! as possibly spent, and holds the room that the result will need. So one rename both stores the
//! result and clears the intent, and a result that was written but not renamed is found again.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use broker_proto::platform::private_file;
use parking_lot::Mutex;
use zeroize::Zeroizing;

use super::seal::{Sealer, Unreadable};
use crate::digest::random_id;
use crate::platform::sync_folder;

const RECORD: &str = "grant";
const NEXT: &str = "next";
/// How much a rotation may grow a record and still fit the room that was reserved for it.
const HEADROOM_BYTES: usize = 32 * 1024;
/// Above what the limits on requests and answers let a record reach.
const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;

/// Every method blocks, and the caller makes one call at a time.
pub(crate) struct Slot {
    folder: Arc<Path>,
    sealer: Sealer,
    id: String,
    /// In the file's name only so that a file which cannot be read can still be named.
    name: Mutex<String>,
}

/// What a slot held at start-up.
pub(crate) struct Found {
    pub(crate) record: Zeroizing<Vec<u8>>,
    pub(crate) leftover: Leftover,
}

/// What the last daemon left unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leftover {
    Nothing,
    /// A refresh was begun, and its result never reached the disk.
    Intent,
    /// The record is a result that could not be moved into place.
    UnsavedResult,
}

impl Slot {
    pub(super) fn new(folder: Arc<Path>, sealer: Sealer, id: &str, name: &str) -> Self {
        Self { folder, sealer, id: id.to_owned(), name: Mutex::new(name.to_owned()) }
    }

    pub(super) fn existing(folder: Arc<Path>, sealer: Sealer, stem: &str) -> Option<Self> {
        stem.split_once('-').map(|(id, name)| Self::new(folder, sealer, id, name))
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn name(&self) -> String {
        self.name.lock().clone()
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.path(RECORD)
    }

    /// `None` for the remains of a first login that was never stored.
    pub(crate) fn read(&self) -> Result<Option<Found>, Unreadable> {
        let stored = self.open(RECORD)?;
        let (record, leftover) = match self.open(NEXT) {
            Ok(None) => (stored, Leftover::Nothing),
            Ok(newer) => match self.commit() {
                Ok(()) => (newer, Leftover::Nothing),
                Err(_) => (newer, Leftover::UnsavedResult),
            },
            Err(Unreadable::Damaged) if stored.is_none() => {
                self.erase()?;
                return Ok(None);
            }
            Err(Unreadable::Damaged) => (stored, Leftover::Intent),
            Err(unreadable) => return Err(unreadable),
        };
        Ok(record.map(|record| Found { record, leftover }))
    }

    pub(crate) fn write_intent(&self) -> io::Result<()> {
        let record_bytes = fs::metadata(self.file()).map_or(0, |file| file.len() as usize);
        self.fill_next(|next| {
            reserve_room(next, record_bytes).and_then(|()| sync_folder(&self.folder))
        })
    }

    /// Not made durable: an intent that comes back costs one harmless refresh.
    pub(crate) fn clear_intent(&self) -> io::Result<()> {
        remove(&self.path(NEXT))
    }

    pub(crate) fn write(&self, name: &str, record: &[u8]) -> io::Result<()> {
        self.rename(name)?;
        let sealed = self.sealer.seal(&self.id, record);
        self.fill_next(|next| overwrite(next, &sealed))?;
        self.commit()
    }

    pub(crate) fn erase(&self) -> io::Result<()> {
        remove(&self.path(NEXT))?;
        remove(&self.file())?;
        sync_folder(&self.folder)
    }

    /// Keeps files that could not be read under names that nothing opens.
    pub(crate) fn set_aside(&self) -> io::Result<PathBuf> {
        let mark = &random_id()[..8];
        let aside = |kind| self.path(&format!("{kind}.unreadable-{mark}"));
        for kind in [NEXT, RECORD] {
            absent_is_fine(fs::rename(self.path(kind), aside(kind)))?;
        }
        sync_folder(&self.folder).map(|()| aside(RECORD))
    }

    /// A failure leaves behind no intent that was not there before, and removes none that was.
    fn fill_next(&self, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let next = self.path(NEXT);
        let was_there = next.try_exists()?;
        let filled = fill(&next);
        if filled.is_err() && !was_there {
            let _ = remove(&next);
        }
        filled
    }

    fn commit(&self) -> io::Result<()> {
        fs::rename(self.path(NEXT), self.file())?;
        sync_folder(&self.folder)
    }

    fn rename(&self, name: &str) -> io::Result<()> {
        if *self.name.lock() != name {
            let renamed = |kind| self.folder.join(format!("{}-{name}.{kind}", self.id));
            for kind in [RECORD, NEXT] {
                absent_is_fine(fs::rename(self.path(kind), renamed(kind)))?;
            }
            name.clone_into(&mut self.name.lock());
        }
        Ok(())
    }

    fn open(&self, kind: &str) -> Result<Option<Zeroizing<Vec<u8>>>, Unreadable> {
        let file = match fs::File::open(self.path(kind)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let mut bytes = Vec::with_capacity(4096);
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        self.sealer.open(&self.id, &bytes).map(Some)
    }

    fn path(&self, kind: &str) -> PathBuf {
        self.folder.join(format!("{}-{}.{kind}", self.id, self.name.lock()))
    }
}

/// `ID-NAME`, for a file that belongs to a slot.
pub(super) fn stem(file_name: &str) -> Option<&str> {
    let (stem, kind) = file_name.rsplit_once('.')?;
    [RECORD, NEXT].contains(&kind).then_some(stem)
}

pub(super) fn reserve_room(path: &Path, record_bytes: usize) -> io::Result<()> {
    overwrite(path, &vec![0; record_bytes + HEADROOM_BYTES])
}

/// Writes over the blocks that the file has, where truncating first would give them up.
fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = private_file().create(true).write(true).truncate(false).open(path)?;
    // In this order, a crash cannot leave a whole record with zeros after it.
    file.set_len(bytes.len() as u64)?;
    file.write_all(bytes)?;
    file.sync_data()
}

fn remove(path: &Path) -> io::Result<()> {
    absent_is_fine(fs::remove_file(path))
}

fn absent_is_fine(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use super::super::key::Key;
    use super::*;

    fn stored() -> (tempfile::TempDir, Slot) {
        let folder = tempfile::tempdir().unwrap();
        let slot = Slot::new(folder.path().into(), Sealer::new(&Key::new([1; 32])), "id", "name");
        slot.write("name", b"old").unwrap();
        (folder, slot)
    }

    fn read(slot: &Slot) -> (Vec<u8>, Leftover) {
        let found = slot.read().unwrap().unwrap();
        (found.record.to_vec(), found.leftover)
    }

    #[test]
    fn an_intent_stays_until_the_result_replaces_it() {
        let (_folder, slot) = stored();
        slot.write_intent().unwrap();
        assert_eq!(read(&slot), (b"old".to_vec(), Leftover::Intent));
        slot.write("name", b"new").unwrap();
        assert_eq!(read(&slot), (b"new".to_vec(), Leftover::Nothing));
    }

    #[test]
    fn a_result_that_was_written_but_not_renamed_is_recovered() {
        let (_folder, slot) = stored();
        overwrite(&slot.path(NEXT), &slot.sealer.seal("id", b"new")).unwrap();
        assert_eq!(read(&slot), (b"new".to_vec(), Leftover::Nothing));
        assert!(!slot.path(NEXT).exists());
    }

    #[test]
    fn a_torn_result_counts_as_an_intent() {
        let (_folder, slot) = stored();
        overwrite(&slot.path(NEXT), &slot.sealer.seal("id", b"new")[..40]).unwrap();
        assert_eq!(read(&slot), (b"old".to_vec(), Leftover::Intent));
    }

    #[test]
    fn a_new_name_leaves_one_file() {
        let (folder, slot) = stored();
        slot.write("other", b"new").unwrap();
        let files: Vec<_> =
            fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().file_name()).collect();
        assert_eq!(files, ["id-other.grant"]);
    }
}
