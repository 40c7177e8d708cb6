use serde_json::Value as Json;
use toml_edit::visit_mut::{VisitMut, visit_table_mut};
use toml_edit::{Decor, DocumentMut, InlineTable, Item, Key, RawString, Table, TableLike, Value};

use super::{Edit, Entry, Error, changed, dropped};

pub(super) fn parse(text: &str) -> Result<Entry, Error> {
    Ok(read_table(tree(text)?.as_table()))
}

pub(super) fn apply(text: &str, edits: &[Edit]) -> Result<String, Error> {
    let mut document = tree(text)?;
    for Edit { slot, old, new } in edits {
        let table = slot.table.iter().try_fold(document.as_item_mut(), |at, key| child(at, key))?;
        match new {
            Some(new) => {
                let entry = child(table, &slot.name)?;
                patch(entry, &old.clone().unwrap_or_default(), new)?;
            }
            None => {
                let removed = table.as_table_like_mut().and_then(|table| table.remove(&slot.name));
                if let Some(Item::Table(removed)) = removed {
                    keep_comments_above(&removed, &mut document);
                }
            }
        }
    }
    Ok(document.to_string())
}

fn tree(text: &str) -> Result<DocumentMut, Error> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = 1 + before.filter(|byte| *byte == b'\n').count();
        Error::Syntax { line, cause: error.message().into() }
    })
}

/// The table under `key`, which is made in the style of its parent when it is missing.
fn child<'a>(parent: &'a mut Item, key: &str) -> Result<&'a mut Item, Error> {
    let not_a_table = || Error::NotATable(key.into());
    let mut empty = Table::new();
    empty.set_implicit(true);
    let empty = if parent.is_table() { empty.into() } else { InlineTable::new().into() };
    let child = parent.as_table_like_mut().ok_or_else(not_a_table)?.entry(key).or_insert(empty);
    Some(child).filter(|child| child.is_table_like()).ok_or_else(not_a_table)
}

/// Comments on what goes move above the first key that is written.
fn patch(item: &mut Item, old: &Entry, new: &Entry) -> Result<(), Error> {
    let takes_comments = item.is_table();
    let table = item.as_table_like_mut().ok_or(Error::Unfaithful)?;
    let mut comments = Comments::default();
    for key in dropped(old, new) {
        table.get_key_value(key).into_iter().for_each(|(key, item)| comments.of_pair(key, item));
        table.remove(key);
    }
    let changed = changed(old, new);
    for &(key, value) in &changed {
        let mut written = write(value).ok_or(Error::Unfaithful)?;
        match (table.get_mut(key), old.get(key), value) {
            (Some(present), Some(Json::Object(old)), Json::Object(new)) => {
                patch(present, old, new)?
            }
            (Some(Item::Value(present)), ..) => {
                *written.decor_mut() = std::mem::take(present.decor_mut());
                comments.of_value(present);
                *present = written;
            }
            _ => drop(table.insert(key, written.into())),
        }
    }
    let first = changed.first().filter(|_| takes_comments && !comments.0.is_empty());
    if let Some(mut key) = first.and_then(|(key, _)| table.key_mut(key)) {
        let prefix = comments.0 + text(key.leaf_decor().prefix());
        key.leaf_decor_mut().set_prefix(prefix);
    }
    Ok(())
}

/// Comments, one a line.
#[derive(Default)]
struct Comments(String);

impl Comments {
    fn of_pair(&mut self, key: &Key, item: &Item) {
        self.of_decor(key.leaf_decor());
        match item {
            Item::Value(value) => self.of_value(value),
            Item::Table(table) => {
                self.of_decor(table.decor());
                let pairs = table.iter().filter_map(|(key, _)| table.get_key_value(key));
                pairs.for_each(|(key, item)| self.of_pair(key, item));
            }
            Item::None | Item::ArrayOfTables(_) => {}
        }
    }

    fn of_value(&mut self, value: &Value) {
        if let Value::Array(items) = value {
            items.iter().for_each(|item| self.of_value(item));
            self.of_space(Some(items.trailing()));
        }
        self.of_decor(value.decor());
    }

    fn of_decor(&mut self, decor: &Decor) {
        self.of_space(decor.prefix());
        self.of_space(decor.suffix());
    }

    fn of_space(&mut self, space: Option<&RawString>) {
        let lines = text(space).lines().map(str::trim).filter(|line| !line.is_empty());
        self.0.extend(lines.flat_map(|line| [line, "\n"]));
    }
}

fn text(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

/// The parser gives a table all the comments above it, such as a whole server that is commented
/// out. They move to whatever follows.
fn keep_comments_above(removed: &Table, document: &mut DocumentMut) {
    struct Tables<F>(F);
    impl<F: FnMut(&mut Table)> VisitMut for Tables<F> {
        fn visit_table_mut(&mut self, table: &mut Table) {
            self.0(table);
            visit_table_mut(self, table);
        }
    }

    let comments = text(removed.decor().prefix()).to_owned();
    if !comments.contains('#') {
        return;
    }
    let mut later = Vec::new();
    Tables(|table: &mut Table| {
        later.extend(table.position().filter(|at| Some(*at) > removed.position()));
    })
    .visit_document_mut(document);
    let Some(next) = later.into_iter().min() else {
        return document.set_trailing(comments + text(Some(document.trailing())));
    };
    Tables(|table: &mut Table| {
        if table.position() == Some(next) {
            let prefix = comments.clone() + text(table.decor().prefix());
            table.decor_mut().set_prefix(prefix);
        }
    })
    .visit_document_mut(document);
}

fn read_table(table: &dyn TableLike) -> Entry {
    let read = |item: &Item| match item {
        Item::None => Json::Null,
        Item::Value(value) => read_value(value),
        Item::Table(table) => read_table(table).into(),
        Item::ArrayOfTables(tables) => tables.iter().map(|table| read_table(table)).collect(),
    };
    table.iter().map(|(key, item)| (key.to_owned(), read(item))).collect()
}

fn read_value(value: &Value) -> Json {
    match value {
        Value::String(text) => text.value().as_str().into(),
        Value::Integer(number) => (*number.value()).into(),
        Value::Float(number) => (*number.value()).into(),
        Value::Boolean(value) => (*value.value()).into(),
        Value::Datetime(time) => time.value().to_string().into(),
        Value::Array(items) => items.iter().map(read_value).collect(),
        Value::InlineTable(table) => read_table(table).into(),
    }
}

/// Only what a bridge's entry consists of.
fn write(value: &Json) -> Option<Value> {
    match value {
        Json::String(text) => Some(text.into()),
        Json::Array(items) => items.iter().map(write).collect(),
        Json::Object(entry) => {
            entry.iter().map(|(key, value)| Some((key, write(value)?))).collect()
        }
        _ => None,
    }
}
