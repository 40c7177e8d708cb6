//! Server-sent events, with a size limit and one copy of each byte.

use std::mem::take;
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};

use crate::send::MAX_BODY_BYTES;

pub const MEDIA_TYPE: &str = "text/event-stream";

/// A shorter `retry` would be a busy loop.
const LEAST_RETRY_MILLIS: u64 = 10;
const DATA: &[u8] = b"data: ";

/// Whether a message with these headers is a stream of events.
pub fn is_event_stream(headers: &HeaderMap) -> bool {
    let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()?.split(';').next());
    kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case(MEDIA_TYPE))
}

pub struct Event {
    /// Empty when the event names no type.
    pub kind: Vec<u8>,
    pub data: Bytes,
}

/// Where and when a stream that was cut is resumed.
#[derive(Clone, Default)]
pub struct Cursor {
    pub last_id: Option<HeaderValue>,
    pub retry: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
#[error("an event is larger than {} MiB", MAX_BODY_BYTES >> 20)]
pub struct TooLarge;

#[derive(Default)]
pub struct Decoder {
    cursor: Cursor,
    line: Vec<u8>,
    is_past_first_line: bool,
    after_carriage_return: bool,
    kind: Vec<u8>,
    /// It counts only once its event is complete, or resuming would skip that event.
    id: Option<Vec<u8>>,
    /// The first `data` line as it came, where its value starts, and the later lines' values.
    data: Option<(Vec<u8>, usize)>,
}

impl Decoder {
    pub fn starting_at(cursor: Cursor) -> Self {
        Self { cursor, ..Self::default() }
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor.clone()
    }

    /// Consumes `input` up to the end of the next event, or all of it.
    pub fn decode(&mut self, input: &mut Bytes) -> Result<Option<Event>, TooLarge> {
        while let Some(&first) = input.first() {
            if take(&mut self.after_carriage_return) && first == b'\n' {
                input.advance(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', input).unwrap_or(input.len());
            self.line.extend_from_slice(&input[..end]);
            input.advance(end);
            let held = self.data.as_ref().map_or(0, |(data, start)| data.len() - start);
            if held + self.line.len() > MAX_BODY_BYTES + DATA.len() {
                return Err(TooLarge);
            }
            if input.has_remaining() {
                self.after_carriage_return = input.get_u8() == b'\r';
                if let Some(event) = self.end_line() {
                    return Ok(Some(event));
                }
            }
        }
        Ok(None)
    }

    fn end_line(&mut self) -> Option<Event> {
        let whole = take(&mut self.line);
        let mut line = whole.as_slice();
        if !std::mem::replace(&mut self.is_past_first_line, true) {
            line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        }
        if line.is_empty() {
            return self.end_event();
        }
        let (field, value) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
        let value = value.strip_prefix(b": ").or(value.strip_prefix(b":")).unwrap_or_default();
        match (field, &mut self.data) {
            (b"data", Some((data, _))) => {
                data.push(b'\n');
                data.extend_from_slice(value);
            }
            (b"data", None) => {
                let start = whole.len() - value.len();
                self.data = Some((whole, start));
            }
            (b"event", _) => self.kind = value.to_vec(),
            (b"id", _) => self.id = Some(value.to_vec()),
            (b"retry", _) => {
                if let Some(millis) = str::from_utf8(value).ok().and_then(|text| text.parse().ok())
                {
                    self.cursor.retry = Some(Duration::from_millis(LEAST_RETRY_MILLIS.max(millis)));
                }
            }
            _ => {}
        }
        None
    }

    fn end_event(&mut self) -> Option<Event> {
        if let Some(id) = self.id.take() {
            self.cursor.last_id = HeaderValue::from_bytes(&id).ok().filter(|id| !id.is_empty());
        }
        let kind = take(&mut self.kind);
        self.data.take().map(|(data, start)| Event { kind, data: Bytes::from(data).slice(start..) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn decode(stream: &[u8], chunk_size: usize) -> (Vec<String>, Cursor) {
        let (mut decoder, mut events) = (Decoder::default(), Vec::new());
        for mut chunk in stream.chunks(chunk_size).map(Bytes::copy_from_slice) {
            while let Some(Event { kind, data }) = decoder.decode(&mut chunk).unwrap() {
                events.push(String::from_utf8([&kind, &b"|"[..], &data].concat()).unwrap());
            }
        }
        (events, decoder.cursor())
    }

    #[test]
    fn every_line_ending_and_chunk_border_gives_the_same_events() {
        let stream = "\u{feff}data: é\n\n: hi\nevent: e\ndata:a\ndata\ndata:  b\nretry: 70\n\n\n";
        for ending in ["\n", "\r\n", "\r"] {
            let stream = stream.replace('\n', ending);
            for size in 1..=stream.len() {
                let (events, cursor) = decode(stream.as_bytes(), size);
                assert_eq!(events, ["|é", "e|a\n\n b"]);
                assert_eq!(cursor.retry, Some(Duration::from_millis(70)));
            }
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn events_come_out_as_they_went_in(
            events in vec(("[a-z]{0,3}", "[a :é\n]{0,12}", "(:[a :]{0,3}\n|dat: a\n)?"), 0..5),
            ending in "\n|\r\n|\r",
            chunk_size in 1..40_usize,
        ) {
            let (mut stream, mut expected) = (String::new(), Vec::new());
            for (kind, data, noise) in events {
                let lines = data.replace('\n', "\ndata: ");
                stream += &format!("event:{kind}\n{noise}data: {lines}\n\n");
                expected.push(format!("{kind}|{data}"));
            }
            prop_assert_eq!(decode(stream.replace('\n', &ending).as_bytes(), chunk_size).0, expected);
        }
    }

    #[test]
    fn the_id_of_an_unfinished_event_is_not_resumed_from() {
        let (events, cursor) = decode(b"id: 1\n\nid: 2\ndata: {}\n", 4);
        assert!(events.is_empty());
        assert_eq!(cursor.last_id.unwrap(), "1");
    }
}
