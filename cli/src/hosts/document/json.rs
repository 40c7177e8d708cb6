use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

use super::{Edit, Entry, Error, Syntax, changed, dropped, surrogates};

pub(super) fn parse(syntax: Syntax, text: &str) -> Result<Entry, Error> {
    match tree(syntax, text)?.value().map(|value| value.to_serde_value()) {
        None => Ok(Entry::new()),
        Some(Some(Value::Object(root))) => Ok(root),
        Some(_) => Err(Error::NoObject),
    }
}

pub(super) fn apply(syntax: Syntax, text: &str, edits: &[Edit]) -> Result<String, Error> {
    let tree = tree(syntax, text)?;
    let root = tree.object_value_or_create().ok_or(Error::NoObject)?;
    let mut displaced = Vec::new();
    for Edit { slot, old, new } in edits {
        let table = slot.table.iter().try_fold(root.clone(), |table, key| child(&table, key))?;
        let Some(new) = new else {
            property(&table, &slot.name)?.into_iter().for_each(CstObjectProp::remove);
            continue;
        };
        let entry = child(&table, &slot.name)?;
        let mut lost = comments(&entry.clone().into());
        patch(&entry, &old.clone().unwrap_or_default(), new)?;
        let kept = comments(&entry.into());
        lost.retain(|comment| !kept.contains(comment));
        displaced.extend(property(&table, &slot.name)?.map(|entry| (entry, lost)));
    }
    // Last, because an entry cannot be found by its name after this.
    for (entry, lost) in displaced {
        put_above(&entry, &lost);
    }
    Ok(surrogates::restore(&tree.to_string()))
}

fn tree(syntax: Syntax, text: &str) -> Result<CstRootNode, Error> {
    let options = ParseOptions {
        allow_comments: syntax == Syntax::Jsonc,
        allow_trailing_commas: syntax == Syntax::Jsonc,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    CstRootNode::parse(&surrogates::hide(text), &options).map_err(|error| Error::Syntax {
        line: error.line_display(),
        cause: error.kind().to_string(),
    })
}

fn patch(object: &CstObject, old: &Entry, new: &Entry) -> Result<(), Error> {
    let mut leaving = Vec::new();
    for key in dropped(old, new) {
        leaving.extend(property(object, key)?);
    }
    for (key, value) in changed(old, new) {
        match (property(object, key)?, old.get(key), value) {
            (_, Some(Value::Object(old)), Value::Object(new)) => {
                patch(&child(object, key)?, old, new)?;
            }
            (Some(present), ..) => present.set_value(input(value)),
            // A new key takes the place of one that goes, and so keeps the comments around it.
            (None, ..) => match leaving.pop() {
                Some(gone) => drop(gone.replace_with(key, input(value))),
                None => drop(object.append(key, input(value))),
            },
        }
    }
    leaving.into_iter().for_each(CstObjectProp::remove);
    Ok(())
}

fn comments(node: &CstNode) -> Vec<String> {
    match node.as_comment() {
        Some(comment) => vec![comment.raw_value()],
        None => node.children().iter().flat_map(comments).collect(),
    }
}

/// The tree has no call that adds a comment, but it writes a name's raw text as it is.
fn put_above(entry: &CstObjectProp, comments: &[String]) {
    let indent = entry.indent_text().unwrap_or_default();
    if let Some(name) = entry.name().and_then(|name| name.as_string_lit()) {
        let lines: String = comments.iter().map(|line| format!("{line}\n{indent}")).collect();
        name.set_raw_value(lines + &name.raw_value());
    }
}

fn child(object: &CstObject, key: &str) -> Result<CstObject, Error> {
    property(object, key)?;
    object.object_value_or_create(key).ok_or_else(|| Error::NotATable(key.into()))
}

/// Programs differ on which of two equal keys counts, so neither is edited.
fn property(object: &CstObject, key: &str) -> Result<Option<CstObjectProp>, Error> {
    let has_key = |property: &CstObjectProp| property.decoded_name().as_deref() == Some(key);
    let mut found = object.properties().into_iter().filter(has_key);
    match (found.next(), found.next()) {
        (first, None) => Ok(first),
        _ => Err(Error::Repeated(key.into())),
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(entry) => CstInputValue::Object(
            entry.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
