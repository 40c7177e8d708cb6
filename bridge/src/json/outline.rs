//! What can be read of a text that cannot be parsed.

use super::{Json, Object, trim};

/// The top level of an object that is too large or too broken to parse, with `0` for everything
/// nested. It finds the id wherever that stands, so that the request can still be answered.
#[derive(Default)]
pub(crate) struct Outline {
    kept: Vec<u8>,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Outline {
    const MAX_BYTES: usize = 4096;

    pub(crate) fn of(text: &[u8]) -> Object {
        let mut outline = Self::default();
        outline.feed(text);
        outline.finish()
    }

    pub(crate) fn feed(&mut self, text: &[u8]) {
        for &byte in text {
            let before = self.depth;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => self.depth += 1,
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if before <= 1 && self.kept.len() < Self::MAX_BYTES {
                self.kept.push(if self.depth > 1 { b'0' } else { byte });
            }
        }
    }

    pub(crate) fn finish(self) -> Object {
        // A text that was cut short still has the fields before its last comma.
        let last_comma = memchr::memrchr(b',', &self.kept).unwrap_or_default();
        let shortened = [&self.kept[..last_comma], b"}"].concat();
        let parse = |text: Vec<u8>| Json::parse_object(trim(text.into()));
        parse(self.kept).or_else(|| parse(shortened)).map(|(_, fields)| fields).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_json, seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_outline_has_the_outer_id_or_none(
            (before, id, after) in (any_json(), any_json(), any_json()),
            (chunk_size, cut) in (1..20_usize, any::<usize>()),
        ) {
            let id = Json::from(id.to_string().as_str());
            let written = id.read::<serde_json::Value>().unwrap();
            let text = format!(r#"{{"a":{{"id":{before}}},"id":{written},"z":{after}}}"#).into_bytes();
            let mut outline = Outline::default();
            text.chunks(chunk_size).for_each(|chunk| outline.feed(chunk));
            prop_assert_eq!(outline.finish().get("id").cloned(), Some(id.clone()));
            let shortened = Outline::of(&text[..cut % text.len()]);
            prop_assert!(shortened.get("id").is_none_or(|found| *found == id));
        }
    }
}
