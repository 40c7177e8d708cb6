//! `x-mcp-header`: the arguments of a tool that are repeated in `Mcp-Param-*` headers.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderName, HeaderValue};
use serde_json::Value;

use crate::json::{Json, Object};

const MARK: &str = "x-mcp-header";
/// Far above real use, and below what a header map or a server would take.
const MAX_MARKS: usize = 64;
/// Keywords that hold data, where a key spelled like the mark is not one.
const DATA: [&str; 4] = ["const", "default", "enum", "examples"];
/// Keywords that map names to schemas.
const SCHEMAS_BY_NAME: [&str; 5] =
    ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];

/// Each header, with the path to its argument.
#[derive(Default)]
pub(super) struct Marks(Vec<(HeaderName, Vec<String>)>);

impl Marks {
    /// `None` for a schema without marks. An error says what is wrong with one.
    pub(super) fn of(schema: Option<&Json>) -> Result<Option<Self>, &'static str> {
        let Some(schema) = schema.filter(|schema| schema.mentions(MARK)) else { return Ok(None) };
        let mut marks = Self::default();
        marks.collect(
            &schema.read().ok_or("is in a schema that is nested too deeply")?,
            Some(&[]),
        )?;
        Ok(Some(marks))
    }

    pub(super) fn headers(&self, arguments: &Object) -> Vec<(HeaderName, HeaderValue)> {
        let header = |(name, path): &(HeaderName, Vec<String>)| {
            let (last, parents) = path.split_last()?;
            let parent = parents.iter().fold(arguments.clone(), |object, key| object.object(key));
            let text = match parent.get(last)?.read()? {
                Value::String(text) => text,
                Value::Bool(flag) => flag.to_string(),
                Value::Number(number) => number.to_string().trim_end_matches(".0").to_owned(),
                _ => return None,
            };
            Some((name.clone(), encode(&text)))
        };
        self.0.iter().filter_map(header).collect()
    }

    /// `path` is absent below any keyword other than `properties`.
    fn collect(&mut self, schema: &Value, path: Option<&[&str]>) -> Result<(), &'static str> {
        if let Value::Array(schemas) = schema {
            return schemas.iter().try_for_each(|schema| self.collect(schema, None));
        }
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match keyword.as_str() {
                MARK => self.add(value, &schema["type"], path)?,
                keyword if SCHEMAS_BY_NAME.contains(&keyword) => {
                    let path = path.filter(|_| keyword == "properties");
                    for (name, schema) in value.as_object().into_iter().flatten() {
                        let path = path.map(|path| [path, &[name.as_str()]].concat());
                        self.collect(schema, path.as_deref())?;
                    }
                }
                keyword if DATA.contains(&keyword) => {}
                _ => self.collect(value, None)?,
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        mark: &Value,
        kind: &Value,
        path: Option<&[&str]>,
    ) -> Result<(), &'static str> {
        let path = path.filter(|path| !path.is_empty()).ok_or("is not on a plain property")?;
        let name = mark.as_str().filter(|name| !name.is_empty());
        let name = name.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
        let name = name.ok_or("is not a header name")?;
        let kinds = kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice);
        let mut kinds = kinds.iter().filter(|kind| *kind != "null").peekable();
        let is_simple =
            |kind: &Value| matches!(kind.as_str(), Some("string" | "integer" | "boolean"));
        if kinds.peek().is_none() || !kinds.all(is_simple) {
            return Err("is not on a string, integer or boolean");
        }
        if self.0.iter().any(|(other, _)| *other == name) {
            return Err("is used twice");
        }
        if self.0.len() == MAX_MARKS {
            return Err("is one too many");
        }
        self.0.push((name, path.iter().map(|&key| key.to_owned()).collect()));
        Ok(())
    }
}

/// Any text as a header's value: as it is where that is safe, and else in Base64.
pub(super) fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let text = if is_plain { text.into() } else { format!("=?base64?{}?=", STANDARD.encode(text)) };
    HeaderValue::try_from(text).expect("printable ASCII is a header value")
}
