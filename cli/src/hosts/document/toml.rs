//! Edits replace single statements in the text. Printing the parsed document would not do: that
//! groups dotted keys, respells them, and drops the comments above what is removed.

use std::ops::Range;

use serde_json::Value as Json;
use toml_edit::{Document, InlineTable, Item, Key, Table, TableLike, Value};
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use super::{Edit, Entry, Error, changed, dropped};

/// A `[header]` or a `key = value`.
struct Statement {
    /// From the document's root.
    path: Vec<String>,
    /// How many of those keys the header supplies.
    depth: usize,
    lines: Range<usize>,
    value: Option<Range<usize>>,
}

pub(super) fn parse(text: &str) -> Result<Entry, Error> {
    Ok(read_table(tree(text)?.as_table()))
}

pub(super) fn apply(text: &str, edits: &[Edit]) -> Result<String, Error> {
    let mut text = text.to_owned();
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    for Edit { slot, old, new } in edits {
        let path = extended(&slot.table, &slot.name);
        match new {
            Some(new) => patch(&mut text, &path, &old.clone().unwrap_or_default(), new)?,
            None => remove(&mut text, &path)?,
        }
    }
    Ok(text)
}

fn patch(text: &mut String, table: &[String], old: &Entry, new: &Entry) -> Result<(), Error> {
    let leaving: Vec<_> = dropped(old, new).into_iter().map(|key| extended(table, key)).collect();
    for (key, value) in changed(old, new) {
        match (old.get(key), value) {
            (Some(Json::Object(old)), Json::Object(new)) => {
                patch(text, &extended(table, key), old, new)?;
            }
            _ => set(text, table, key, write(value).ok_or(Error::Unfaithful)?, &leaving)?,
        }
    }
    leaving.iter().try_for_each(|path| remove(text, path))
}

/// A new key takes the place of one that is `leaving`, and so gets the comments above it.
fn set(
    text: &mut String,
    table: &[String],
    key: &str,
    value: Value,
    leaving: &[Vec<String>],
) -> Result<(), Error> {
    let (path, all) = (extended(table, key), statements(text)?);
    if let Some(holder) = all.iter().find(|it| it.value.is_some() && path.starts_with(&it.path)) {
        return change_within(text, holder, &path, Some(value));
    }
    let siblings = || all.iter().filter(|it| it.depth <= table.len() && it.path.starts_with(table));
    let replaced = siblings().find(|it| leaving.contains(&it.path)).map(|it| (it, it.lines.start));
    match replaced.or_else(|| siblings().next_back().map(|it| (it, it.lines.end))) {
        Some((sibling, at)) => {
            text.insert_str(at, &format!("{} = {value}\n", dotted(&path[sibling.depth..])));
        }
        None => {
            let at = place_for_table(&all, table).unwrap_or(text.len());
            let gap = if at == 0 { "" } else { "\n" };
            text.insert_str(
                at,
                &format!("{gap}[{}]\n{} = {value}\n", dotted(table), Key::new(key)),
            );
        }
    }
    Ok(())
}

/// After the other tables of its parent, if some header follows those.
fn place_for_table(all: &[Statement], table: &[String]) -> Option<usize> {
    let (_, parent) = table.split_last()?;
    let last = all.iter().rposition(|it| it.path.starts_with(parent))?;
    let section_end = all[last..].windows(2).find(|pair| pair[1].value.is_none())?;
    Some(section_end[0].lines.end)
}

fn remove(text: &mut String, path: &[String]) -> Result<(), Error> {
    for statement in statements(text)?.iter().rev() {
        if statement.path.starts_with(path) {
            let Range { mut start, end } = statement.lines;
            let gap = ["\n\n", "\n\r\n"].into_iter().find(|gap| text[..start].ends_with(gap));
            start -= gap.filter(|_| statement.value.is_none()).map_or(0, |gap| gap.len() - 1);
            replace_lines(text, start..end, "");
        } else if statement.value.is_some() && path.starts_with(&statement.path) {
            change_within(text, statement, path, None)?;
        }
    }
    Ok(())
}

/// Sets or removes what is at `path`: the statement's value, or a part of its inline table.
fn change_within(
    text: &mut String,
    holder: &Statement,
    path: &[String],
    new: Option<Value>,
) -> Result<(), Error> {
    let span = holder.value.clone().ok_or(Error::Unfaithful)?;
    let value = match path[holder.path.len()..].split_last() {
        None => new.ok_or(Error::Unfaithful)?,
        Some((key, tables)) => {
            let old = &text[span.clone()];
            let mut value: Value = old.parse().map_err(|_| Error::Unfaithful)?;
            if !value.to_string().lines().eq(old.lines()) {
                return Err(Error::Unfaithful);
            }
            let table = tables.iter().try_fold(&mut value, |value, key| {
                Some(value.as_inline_table_mut()?.get_or_insert(key, InlineTable::new()))
            });
            let table = table.and_then(Value::as_inline_table_mut).ok_or(Error::Unfaithful)?;
            match (table.get_mut(key), new) {
                (Some(present), Some(mut new)) => {
                    *new.decor_mut() = present.decor().clone();
                    *present = new;
                }
                (None, Some(new)) => drop(table.insert(key, new)),
                (_, None) => drop(table.remove(key)),
            }
            value
        }
    };
    let (before, after) =
        (&text[holder.lines.start..span.start], &text[span.end..holder.lines.end]);
    let lines = format!("{before}{value}{after}");
    replace_lines(text, holder.lines.clone(), &lines);
    Ok(())
}

/// Comments that the new lines lack move above them.
fn replace_lines(text: &mut String, lines: Range<usize>, new: &str) {
    let kept = comments(new);
    let lost = comments(&text[lines.clone()]).into_iter().filter(|it| !kept.contains(it));
    let lost: String = lost.flat_map(|comment| [comment, "\n"]).collect();
    text.replace_range(lines, &(lost + new));
}

fn comments(text: &str) -> Vec<&str> {
    let comments = Source::new(text).lex().filter(|token| token.kind() == TokenKind::Comment);
    comments.map(|token| &text[token.span().start()..token.span().end()]).collect()
}

/// In the order of the text.
fn statements(text: &str) -> Result<Vec<Statement>, Error> {
    let mut all = Vec::new();
    collect(text, tree(text)?.as_table(), &[], 0, &mut all);
    all.sort_by_key(|statement| statement.lines.start);
    Ok(all)
}

fn collect(text: &str, table: &Table, path: &[String], depth: usize, all: &mut Vec<Statement>) {
    let lines = |span: Range<usize>| {
        let start = text[..span.start].rfind('\n').map_or(0, |at| at + 1);
        start..text[span.end..].find('\n').map_or(text.len(), |at| span.end + at + 1)
    };
    let has_header = !path.is_empty() && !table.is_implicit() && !table.is_dotted();
    let depth = if has_header { path.len() } else { depth };
    if let Some(Range { start, .. }) = table.span().filter(|_| has_header) {
        all.push(Statement { path: path.into(), depth, lines: lines(start..start), value: None });
    }
    for (key, item) in table {
        let path = extended(path, key);
        match (item, item.span()) {
            (Item::Table(table), _) => collect(text, table, &path, depth, all),
            (Item::ArrayOfTables(tables), _) => {
                tables.iter().for_each(|table| collect(text, table, &path, depth, all));
            }
            (_, Some(span)) => {
                all.push(Statement { path, depth, lines: lines(span.clone()), value: Some(span) });
            }
            (_, None) => {}
        }
    }
}

fn tree(text: &str) -> Result<Document<&str>, Error> {
    Document::parse(text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = 1 + before.filter(|byte| *byte == b'\n').count();
        Error::Syntax { line, cause: error.message().into() }
    })
}

fn extended(path: &[String], key: &str) -> Vec<String> {
    [path, &[key.to_owned()]].concat()
}

fn dotted(path: &[String]) -> String {
    path.iter().map(|key| Key::new(key).to_string()).collect::<Vec<_>>().join(".")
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
