//! The stdio transport: one message a line, of bounded size.

use std::io;
use std::time::Duration;

use broker_client::proto::send::MAX_BODY_BYTES;
use bytes::{Buf, Bytes};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::host::Line;
use crate::json::{Json, Object};
use crate::platform;

const READ_BYTES: usize = 64 * 1024;
/// A message of this size is worth a wider pipe.
const LARGE_BYTES: usize = 128 * 1024;
/// Freed memory is kept until stdout has been quiet this long, in case the next message needs it.
const QUIET: Duration = Duration::from_millis(300);
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(crate) enum Input {
    Line(Bytes),
    /// A line past the limit, of which only the outline was kept.
    TooLarge(Object),
}

pub(crate) struct Reader<R>(BufReader<R>);

impl<R: AsyncRead + Unpin> Reader<R> {
    pub(crate) fn new(input: R) -> Self {
        Self(BufReader::with_capacity(READ_BYTES, input))
    }

    /// The next line without the space around it, or `None` at the end.
    pub(crate) async fn next(&mut self) -> io::Result<Option<Input>> {
        let mut line = Vec::new();
        let mut outline = None::<Outline>;
        loop {
            let buffer = self.0.fill_buf().await?;
            if buffer.is_empty() && line.is_empty() && outline.is_none() {
                return Ok(None);
            }
            let end = memchr::memchr(b'\n', buffer);
            let part = &buffer[..end.unwrap_or(buffer.len())];
            if outline.is_none() && line.len() + part.len() > MAX_BODY_BYTES {
                outline.insert(Outline::default()).feed(&std::mem::take(&mut line));
            }
            match &mut outline {
                Some(outline) => outline.feed(part),
                None => line.extend_from_slice(part),
            }
            let is_last = end.is_some() || buffer.is_empty();
            let used = part.len() + usize::from(end.is_some());
            self.0.consume(used);
            if is_last {
                return Ok(Some(match outline {
                    Some(outline) => Input::TooLarge(outline.finish()),
                    None => Input::Line(trim(line.into())),
                }));
            }
        }
    }
}

/// Drops a byte order mark and white space.
pub(crate) fn trim(text: Bytes) -> Bytes {
    text.slice_ref(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text).trim_ascii())
}

/// Writes lines until the last one. Only this writes to stdout, and no request's end can stop it
/// in the middle of a line.
pub(crate) async fn write_lines(
    mut output: impl AsyncWrite + Unpin,
    mut lines: mpsc::Receiver<Line>,
) -> io::Result<()> {
    loop {
        let line = match timeout(QUIET, lines.recv()).await {
            Ok(line) => line,
            Err(_) => {
                platform::release_memory();
                lines.recv().await
            }
        };
        let Some(line) = line.flatten() else { return Ok(()) };
        if line.len() > LARGE_BYTES {
            platform::widen_stdout();
        }
        output.write_all_buf(&mut line.into_bytes().chain(&b"\n"[..])).await?;
        output.flush().await?;
    }
}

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

    fn feed(&mut self, text: &[u8]) {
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

    fn finish(self) -> Object {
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
