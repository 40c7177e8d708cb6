//! A server's JSON object, read field by field so that one odd field does not lose the others.

use serde_json::{Map, Value};
use zeroize::Zeroize;

#[derive(Default)]
pub(super) struct Document(Map<String, Value>);

impl Document {
    /// Whatever the Content-Type says, and after a byte order mark.
    pub(super) fn from_json(body: &[u8]) -> Option<Self> {
        serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
            .ok()
            .map(Self)
    }

    /// Token endpoints may also answer with a form.
    pub(super) fn from_json_or_form(body: &[u8]) -> Option<Self> {
        Self::from_json(body).or_else(|| {
            let text = body.trim_ascii();
            let is_form = text.first().is_some_and(u8::is_ascii_alphabetic)
                && text.contains(&b'=')
                && !text.contains(&b'\n');
            let fields = url::form_urlencoded::parse(text)
                .map(|(name, value)| (name.into_owned(), value.into_owned().into()));
            is_form.then(|| Self(fields.collect()))
        })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| !value.is_null())
    }

    /// A string that is not empty.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    pub(super) fn first_text(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.text(name))
    }

    /// A string, or a number that stands where one should.
    pub(super) fn identifier(&self, name: &str) -> Option<String> {
        self.text(name)
            .map(str::to_owned)
            .or_else(|| self.0.get(name)?.as_number().map(ToString::to_string))
    }

    /// A list of strings, or one string.
    pub(super) fn list(&self, name: &str) -> Option<Vec<&str>> {
        match self.0.get(name)? {
            Value::Array(items) => Some(items.iter().filter_map(Value::as_str).collect()),
            Value::String(one) => Some(vec![one]),
            _ => None,
        }
    }

    /// A positive number, or a string that holds one.
    pub(super) fn seconds(&self, name: &str) -> Option<u64> {
        let value = self.0.get(name)?;
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
        (number >= 1.0).then_some(number as u64)
    }

    pub(super) fn flag(&self, name: &str) -> Option<bool> {
        let value = self.0.get(name)?;
        value.as_bool().or_else(|| value.as_str()?.to_ascii_lowercase().parse().ok())
    }

    pub(super) fn object(&self, name: &str) -> Option<Self> {
        self.0.get(name)?.as_object().cloned().map(Self)
    }
}

/// It may hold tokens.
impl Drop for Document {
    fn drop(&mut self) {
        fn wipe(value: &mut Value) {
            match value {
                Value::String(text) => text.zeroize(),
                Value::Object(fields) => fields.values_mut().for_each(wipe),
                _ => {}
            }
        }
        self.0.values_mut().for_each(wipe);
    }
}
