//! Changes entries in the text of a settings file, and nothing else in it.

mod json;
mod surrogates;
#[cfg(test)]
mod tests;
mod toml;

use serde_json::{Map, Value};

const BYTE_ORDER_MARK: char = '\u{feff}';
/// New keys are written in this order, and others after them.
const KEY_ORDER: [&str; 3] = ["type", "command", "args"];

/// One server's settings.
pub(crate) type Entry = Map<String, Value>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Syntax {
    Json,
    /// JSON with comments and trailing commas.
    Jsonc,
    Toml,
}

/// Where an entry is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    /// The keys that lead to the table of servers.
    pub(crate) table: Vec<String>,
    pub(crate) name: String,
}

/// Adds, changes or removes one entry.
#[derive(Clone, Debug)]
pub(crate) struct Edit {
    pub(crate) slot: Slot,
    pub(crate) old: Option<Entry>,
    pub(crate) new: Option<Entry>,
}

/// Says what is wrong with a file without quoting its values, which may be secrets.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("line {line}: {cause}")]
    Syntax { line: usize, cause: String },
    #[error("it does not hold an object")]
    NoObject,
    #[error("its `{0}` is not a table of named values")]
    NotATable(String),
    #[error("it has the key `{0}` twice")]
    Repeated(String),
    #[error("the edit would have changed more than was shown")]
    Unfaithful,
}

pub(super) fn parse(syntax: Syntax, text: &str) -> Result<Entry, Error> {
    let text = text.trim_start_matches(BYTE_ORDER_MARK);
    match syntax {
        Syntax::Toml => toml::parse(text),
        _ => json::parse(syntax, text),
    }
}

/// The new text. It is parsed again, and must mean the old text with these edits and no more.
pub(super) fn apply(syntax: Syntax, text: &str, edits: &[Edit]) -> Result<String, Error> {
    let mut expected = parse(syntax, text)?;
    for Edit { slot, new, .. } in edits {
        let table = table_at(&mut expected, &slot.table)?;
        let old = match new {
            Some(entry) => table.insert(slot.name.clone(), entry.clone().into()),
            None => table.remove(&slot.name),
        };
        if old.is_some_and(|old| !old.is_object()) {
            return Err(Error::NotATable(slot.name.clone()));
        }
    }

    let body = text.trim_start_matches(BYTE_ORDER_MARK);
    let edited = match syntax {
        Syntax::Toml => toml::apply(body, edits)?,
        _ => json::apply(syntax, body, edits)?,
    };
    let edited = text[..text.len() - body.len()].to_owned() + &with_line_ends_of(body, &edited);

    let mut found = parse(syntax, &edited)?;
    for edit in edits {
        // TOML has no text for an empty table that only its children implied.
        table_at(&mut found, &edit.slot.table)?;
    }
    if expected == found { Ok(edited) } else { Err(Error::Unfaithful) }
}

fn table_at<'a>(root: &'a mut Entry, keys: &[String]) -> Result<&'a mut Entry, Error> {
    keys.iter().try_fold(root, |table, key| {
        let inner = table.entry(key).or_insert_with(|| Entry::new().into());
        inner.as_object_mut().ok_or_else(|| Error::NotATable(key.clone()))
    })
}

/// Lines before and after the change keep their ends, and the rest get the file's usual one.
fn with_line_ends_of(old: &str, new: &str) -> String {
    let usual = if old.matches("\r\n").count() * 2 > old.lines().count() { "\r\n" } else { "\n" };
    let is_unended = !old.trim().is_empty() && !old.ends_with('\n');
    let new = if is_unended { content(new) } else { new };
    let old: Vec<&str> = old.split_inclusive('\n').collect();
    let new: Vec<&str> = new.split_inclusive('\n').collect();
    let same = |(old, new): &(&&str, &&str)| content(old) == content(new);
    let head = old
        .iter()
        .zip(&new)
        .take_while(|pair| same(pair) && pair.0.ends_with('\n') && pair.1.ends_with('\n'))
        .count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(same).count();

    let mut text = old[..head].concat();
    for line in &new[head..new.len() - tail] {
        text += content(line);
        text += if line.ends_with('\n') { usual } else { "" };
    }
    text + &old[old.len() - tail..].concat()
}

fn content(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}

/// The keys of `new` that `old` lacks or has otherwise, in the order in which to write them.
fn changed<'a>(old: &Entry, new: &'a Entry) -> Vec<(&'a String, &'a Value)> {
    let mut changed: Vec<_> = new.iter().filter(|(key, new)| old.get(*key) != Some(new)).collect();
    changed.sort_by_key(|(key, _)| KEY_ORDER.iter().take_while(|known| known != key).count());
    changed
}

fn dropped<'a>(old: &'a Entry, new: &Entry) -> Vec<&'a String> {
    old.keys().filter(|key| !new.contains_key(*key)).collect()
}
