//! JSON that is opened one level at a time. What is not opened keeps its exact bytes, so unknown
//! fields and numbers of any size survive, and a large value is never copied to be looked at.

mod outline;

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use serde::de::{DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) use self::outline::Outline;

/// Far above any real array or object. Tiny items and fields take many times their size once split.
const MAX_ITEMS: usize = 100_000;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// One valid JSON value, on one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Json(Bytes);

/// The fields of an object. Whatever is not an object opens as an empty one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Object(BTreeMap<String, Json>);

impl Json {
    /// Checks that `bytes` are an object, in the same pass that finds its fields.
    pub(crate) fn parse_object(bytes: Bytes) -> Option<(Self, Object)> {
        let object = Object::parse(&bytes)?;
        if memchr::memchr2(b'\n', b'\r', &bytes).is_none() {
            return Some((Self(bytes), object));
        }
        // In valid JSON a line break can only be white space between tokens.
        let line = bytes.iter().map(|&b| if matches!(b, b'\n' | b'\r') { b' ' } else { b });
        Self::parse_object(line.collect())
    }

    pub(crate) fn array(items: impl IntoIterator<Item = Self>) -> Self {
        let items: Vec<Bytes> = items.into_iter().map(Self::into_bytes).collect();
        Self([b"[", items.join(&b',').as_slice(), b"]"].concat().into())
    }

    pub(crate) fn fields(&self) -> Object {
        Object::parse(&self.0).unwrap_or_default()
    }

    pub(crate) fn items(&self) -> Vec<Self> {
        split_array(&self.0).unwrap_or_default().into_iter().map(Self).collect()
    }

    pub(crate) fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.0).ok()
    }

    pub(crate) fn is_object(&self) -> bool {
        self.0.starts_with(b"{")
    }

    pub(crate) fn is_empty_object(&self) -> bool {
        self.0.strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii() == b"}")
    }

    pub(crate) fn is_string(&self) -> bool {
        self.0.starts_with(b"\"")
    }

    pub(crate) fn is_null(&self) -> bool {
        self.is_written("null")
    }

    pub(crate) fn is_written(&self, text: &str) -> bool {
        self.0 == text
    }

    /// A search that is many times faster than opening the value, to tell when that is needless.
    pub(crate) fn mentions(&self, word: &str) -> bool {
        memchr::memmem::find(&self.0, word.as_bytes()).is_some()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        self.0
    }
}

impl Object {
    /// `None` past [`MAX_ITEMS`] too.
    fn parse(bytes: &Bytes) -> Option<Self> {
        let mut parser = serde_json::Deserializer::from_slice(bytes);
        let fields = parser.deserialize_map(Fields(bytes)).ok()?;
        parser.end().ok().map(|()| fields)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Json> {
        self.0.get(key)
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub(crate) fn object(&self, key: &str) -> Self {
        self.get(key).map(Json::fields).unwrap_or_default()
    }

    pub(crate) fn list(&self, key: &str) -> Vec<Json> {
        self.get(key).map(Json::items).unwrap_or_default()
    }

    pub(crate) fn text(&self, key: &str) -> Option<String> {
        self.get(key)?.read()
    }

    pub(crate) fn is_true(&self, key: &str) -> bool {
        self.get(key).and_then(Json::read) == Some(true)
    }

    #[must_use]
    pub(crate) fn with(self, key: &str, value: impl Into<Json>) -> Self {
        self.with_optional(key, Some(value.into()))
    }

    /// Sets the field, or removes it.
    #[must_use]
    pub(crate) fn with_optional(mut self, key: &str, value: Option<Json>) -> Self {
        match value {
            Some(value) => self.0.insert(key.to_owned(), value),
            None => self.0.remove(key),
        };
        self
    }

    #[must_use]
    pub(crate) fn overlaid(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }
}

struct Fields<'a>(&'a Bytes);

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = Object;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    // The parser fails an object that is left before its end.
    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Object, A::Error> {
        let mut fields = BTreeMap::new();
        for _ in 0..MAX_ITEMS {
            let Some((key, raw)) = object.next_entry::<String, &RawValue>()? else { break };
            fields.insert(key, Json(self.0.slice_ref(raw.get().as_bytes())));
        }
        Ok(Object(fields))
    }
}

/// Drops a byte order mark and white space.
pub(crate) fn trim(text: Bytes) -> Bytes {
    text.slice_ref(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text).trim_ascii())
}

/// The items of an array, each as it was written. `None` past [`MAX_ITEMS`] too.
pub(crate) fn split_array(bytes: &Bytes) -> Option<Vec<Bytes>> {
    struct Items<'a>(&'a Bytes);

    impl<'de> Visitor<'de> for Items<'_> {
        type Value = Vec<Bytes>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an array")
        }

        // The parser fails an array that is left before its end.
        fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Vec<Bytes>, A::Error> {
            std::iter::from_fn(|| array.next_element::<&RawValue>().transpose())
                .take(MAX_ITEMS)
                .map(|raw| Ok(self.0.slice_ref(raw?.get().as_bytes())))
                .collect()
        }
    }

    let mut parser =
        serde_json::Deserializer::from_slice(bytes.starts_with(b"[").then_some(bytes)?);
    let items = parser.deserialize_seq(Items(bytes)).ok()?;
    parser.end().ok().map(|()| items)
}

impl From<&Object> for Json {
    fn from(object: &Object) -> Self {
        let size: usize = object.entries().map(|(key, value)| key.len() + value.len() + 4).sum();
        let mut bytes = Vec::with_capacity(size + 2);
        bytes.push(b'{');
        for (index, (key, value)) in object.entries().enumerate() {
            if index > 0 {
                bytes.push(b',');
            }
            bytes.extend_from_slice(&Self::from(key).0);
            bytes.push(b':');
            bytes.extend_from_slice(&value.0);
        }
        bytes.push(b'}');
        Self(bytes.into())
    }
}

impl From<Object> for Json {
    fn from(object: Object) -> Self {
        Self::from(&object)
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self(value.to_string().into())
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Value::from(text).into()
    }
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Json::from(value).fields()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_json, seeded};

    fn rebuild(json: Json) -> Json {
        match json.0[0] {
            b'{' => {
                Object(json.fields().0.into_iter().map(|(k, v)| (k, rebuild(v))).collect()).into()
            }
            b'[' => Json::array(json.items().into_iter().map(rebuild)),
            _ => json,
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn opening_keeps_the_value_and_a_cut_text_is_refused(value in any_json(), cut: usize) {
            let value = serde_json::json!({ "a": value });
            let text = Bytes::from(format!("{value:#}"));
            let (line, _) = Json::parse_object(text.clone()).unwrap();
            prop_assert!(!line.0.contains(&b'\n'));
            prop_assert_eq!(rebuild(line).read(), Some(value));
            prop_assert!(Json::parse_object(text.slice(..cut % text.len())).is_none());
        }
    }

    #[test]
    fn an_object_has_a_limit_of_fields() {
        let parse = |count| {
            let fields: Vec<_> = (0..count).map(|key| format!(r#""{key}":0"#)).collect();
            Object::parse(&format!("{{{}}}", fields.join(",")).into())
        };
        assert_eq!(parse(MAX_ITEMS).unwrap().0.len(), MAX_ITEMS);
        assert!(parse(MAX_ITEMS + 1).is_none());
    }
}
