//! One host's file: read once, edited in memory, and replaced only if it is still what was read.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use serde_json::Value;

use super::backup::Backup;
use super::catalog::Place;
use super::document::{self, Edit, Entry, Slot};
use crate::failure::Failure;
use crate::input::read_bytes;

/// Claude Code keeps its history in the same file, which can reach tens of megabytes.
const MAX_FILE_BYTES: usize = 128 << 20;

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) place: Place,
    /// Absent when there is no file yet.
    text: Option<String>,
    root: Entry,
}

impl Settings {
    pub(super) fn read(mut place: Place) -> Result<Self, Failure> {
        let text = read_text(&place.path)?;
        let root = document::parse(place.layout.syntax, text.as_deref().unwrap_or_default())
            .map_err(|error| untouched(&place.path, error))?;
        place.recognise(&root);
        Ok(Self { place, text, root })
    }

    /// Where a new server of this name goes.
    pub(crate) fn slot(&self, name: &str) -> Slot {
        Slot { table: vec![self.place.layout.key.into()], name: name.into() }
    }

    /// Every server, with those that Claude Code keeps for single projects.
    pub(crate) fn servers(&self) -> Vec<(Slot, &Entry)> {
        let key = self.place.layout.key;
        let projects = self.root.get("projects").and_then(Value::as_object).into_iter().flatten();
        let tables = projects
            .map(|(folder, project)| (vec!["projects", folder, key], project.get(key)))
            .chain([(vec![key], self.root.get(key))]);
        let mut servers = Vec::new();
        for (keys, table) in tables {
            let keys: Vec<String> = keys.into_iter().map(str::to_owned).collect();
            for (name, entry) in table.and_then(Value::as_object).into_iter().flatten() {
                let slot = Slot { table: keys.clone(), name: name.clone() };
                servers.extend(entry.as_object().map(|entry| (slot, entry)));
            }
        }
        servers
    }

    pub(super) fn edited(&self, edits: &[Edit]) -> Result<String, Failure> {
        document::apply(self.place.layout.syntax, self.text.as_deref().unwrap_or_default(), edits)
            .map_err(|error| untouched(&self.place.path, error))
    }

    /// Returns where the backup is, when there was a file to back up.
    pub(super) fn write(&self, new_text: &str) -> Result<Option<PathBuf>, Failure> {
        let path = &self.place.path;
        let unwritable =
            |error| Failure::failed(format_args!("cannot write {}: {error}", path.display()));
        let Some(old_text) = &self.text else {
            self.ensure_unchanged()?;
            return create(path, new_text).map(|()| None).map_err(unwritable);
        };
        // The file behind a link is replaced, so that the link stays one.
        let real = path.canonicalize().map_err(unwritable)?;
        if real.metadata().map_err(unwritable)?.permissions().readonly() {
            return Err(untouched(path, "it is read-only"));
        }
        let mut file = AtomicWriteFile::open(&real).map_err(unwritable)?;
        file.write_all(new_text.as_bytes()).and_then(|()| file.sync_all()).map_err(unwritable)?;
        let backup = Backup::make(&real, old_text)
            .map_err(|error| untouched(path, format_args!("no backup can be made: {error}")))?;
        // As late as can be, since hosts take no lock that we could share.
        self.ensure_unchanged()?;
        file.commit().map_err(unwritable)?;
        Ok(Some(backup.keep().map_err(unwritable)?))
    }

    fn ensure_unchanged(&self) -> Result<(), Failure> {
        if read_text(&self.place.path)? == self.text {
            return Ok(());
        }
        Err(untouched(&self.place.path, "it changed meanwhile")
            .with_hint("close the program that writes it, and run this again"))
    }
}

fn read_text(path: &Path) -> Result<Option<String>, Failure> {
    if path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        return Ok(None);
    }
    if !path.is_file() {
        return Err(untouched(path, "it is neither a file nor a link to one"));
    }
    let bytes = read_bytes(path, MAX_FILE_BYTES).map_err(|error| Failure::failed(error.message))?;
    String::from_utf8(bytes).map(Some).map_err(|_| untouched(path, "it is not UTF-8 text"))
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(&path)?;
    Ok(())
}

fn untouched(path: &Path, cause: impl Display) -> Failure {
    Failure::failed(format_args!("{} is left as it is: {cause}", path.display()))
        .with_hint("put that right, and run this again")
}
