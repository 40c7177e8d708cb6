//! The messages in an HTTP answer, which is one JSON text or a stream of events.

use std::collections::VecDeque;
use std::time::Duration;

use broker_client::Body;
use broker_client::proto::send::{self, MAX_BODY_BYTES};
use broker_client::proto::sse::{Cursor, Decoder, Event, TooLarge, is_event_stream};
use bytes::Bytes;
use http::{HeaderValue, Response};
use tokio::time::timeout;
use url::Url;

use super::validity::{in_place_of_response, messages_in, not_json_rpc};
use crate::fault::Fault;
use crate::host::note;
use crate::json::trim;
use crate::message::Message;

/// What a server may send for one request. Past either, it is streaming without end.
const ALLOWANCE: Allowance = Allowance { bytes: 4 * MAX_BODY_BYTES, messages: 100_000 };
/// How long an answer that is of no more use may take to end.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Answer {
    body: Body,
    /// Absent for a JSON text.
    decoder: Option<Decoder>,
    chunk: Bytes,
    messages: VecDeque<Message>,
    /// Absent for a stream that is meant to stay open.
    allowance: Option<Allowance>,
    past_limit: bool,
    has_ended: bool,
    /// Of a stream that a GET opened.
    url: Option<HeaderValue>,
}

#[derive(Clone, Copy)]
struct Allowance {
    bytes: usize,
    messages: usize,
}

impl Answer {
    pub(super) fn new(response: Response<Body>) -> Self {
        Self {
            decoder: is_event_stream(response.headers()).then(Decoder::default),
            body: response.into_body(),
            chunk: Bytes::new(),
            messages: VecDeque::new(),
            allowance: Some(ALLOWANCE),
            past_limit: false,
            has_ended: false,
            url: None,
        }
    }

    /// The answer to a GET, which is meant to stay open.
    pub(super) fn of_get(mut response: Response<Body>) -> Self {
        Self { url: response.headers_mut().remove(send::URL), ..Self::new(response).without_end() }
    }

    pub(super) fn without_end(self) -> Self {
        Self { allowance: None, ..self }
    }

    pub(super) fn starting_at(self, cursor: Cursor) -> Self {
        Self { decoder: Some(Decoder::starting_at(cursor)), ..self }
    }

    /// This stream as the rest of one that was cut. Its cursor has only a `retry` of its own.
    pub(super) fn continuing(self, earlier: &Self) -> Self {
        let cursor = Cursor { retry: None, ..earlier.cursor() };
        Self { allowance: earlier.allowance, ..self.starting_at(cursor) }
    }

    /// Reads up to the response to `request`. Whatever comes before it, or in one batch with it,
    /// goes to `other`.
    pub(super) async fn reply_to(
        &mut self,
        request: &Message,
        other: impl AsyncFn(Message),
    ) -> Result<Message, Fault> {
        while let Some(message) = self.next().await? {
            // A server that could not read the request does not know its id.
            let is_refusal =
                message.error().is_some() && !(self.is_stream() && message.id().is_usable());
            if message.is_response() && (message.id() == request.id() || is_refusal) {
                while let Some(rest) = self.messages.pop_front() {
                    other(rest).await;
                }
                return Ok(message);
            }
            other(message).await;
        }
        Err(Fault::unanswered())
    }

    pub(super) async fn next(&mut self) -> Result<Option<Message>, Fault> {
        while self.messages.is_empty() {
            let Some(text) = self.next_text().await? else { return Ok(None) };
            self.messages = messages_in(text.clone()).into();
            if self.messages.is_empty() {
                if !self.is_stream() {
                    return Err(not_json_rpc(&text));
                }
                note("an event from the server is not JSON-RPC, and was not relayed");
                self.spend(0, 1)?;
                self.messages.extend(in_place_of_response(&text));
            }
        }
        self.spend(0, 1)?;
        Ok(self.messages.pop_front())
    }

    /// The address that an HTTP+SSE stream opens with.
    pub(super) async fn endpoint(&mut self) -> Option<String> {
        loop {
            let event = self.next_event().await.ok()??;
            if event.kind == b"endpoint" {
                return String::from_utf8(event.data.into()).ok();
            }
        }
    }

    /// Reads the rest in the background, because dropping it would close two connections.
    pub(super) fn discard(self) {
        let mut body = self.body;
        let drain = async move { while let Ok(Some(_)) = body.chunk().await {} };
        tokio::task::spawn_local(timeout(DISCARD_TIMEOUT, drain));
    }

    pub(super) fn is_stream(&self) -> bool {
        self.decoder.is_some()
    }

    /// Whether the server ended the stream itself, and said when to come back.
    pub(super) fn asks_to_be_polled(&self) -> bool {
        self.has_ended && self.cursor().retry.is_some()
    }

    pub(super) fn is_past_limit(&self) -> bool {
        self.past_limit
    }

    /// Where a GET led, after redirects.
    pub(super) fn url(&self) -> Option<Url> {
        self.url.as_ref()?.to_str().ok()?.parse().ok()
    }

    pub(super) fn cursor(&self) -> Cursor {
        self.decoder.as_ref().map(Decoder::cursor).unwrap_or_default()
    }

    async fn next_text(&mut self) -> Result<Option<Bytes>, Fault> {
        if !self.is_stream() {
            return Ok(Some(trim(self.whole_body().await?)).filter(|text| !text.is_empty()));
        }
        while let Some(Event { kind, data }) = self.next_event().await? {
            let data = trim(data);
            if matches!(&*kind, b"" | b"message") && !data.is_empty() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    async fn whole_body(&mut self) -> Result<Bytes, Fault> {
        let announced = self.body.remaining().unwrap_or(0).min(MAX_BODY_BYTES as u64);
        let mut text = Vec::with_capacity(announced as usize);
        while let Some(chunk) = self.next_chunk().await? {
            if text.len() + chunk.len() > MAX_BODY_BYTES {
                return Err(self.too_large());
            }
            text.extend_from_slice(&chunk);
        }
        Ok(text.into())
    }

    async fn next_event(&mut self) -> Result<Option<Event>, Fault> {
        while let Some(decoder) = &mut self.decoder {
            match decoder.decode(&mut self.chunk) {
                Ok(None) => {}
                Ok(event) => return Ok(event),
                Err(TooLarge) => return Err(self.too_large()),
            }
            // Let go of the connection's buffer, so that the next read can reuse it.
            self.chunk = Bytes::new();
            let Some(chunk) = self.next_chunk().await? else {
                self.has_ended = true;
                break;
            };
            self.chunk = chunk;
        }
        Ok(None)
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        let chunk = self.body.chunk().await.map_err(|_| {
            Fault::unknown("the answer was cut short, by the server, a logout or the daemon's exit")
        })?;
        self.spend(chunk.as_ref().map_or(0, Bytes::len), 0)?;
        Ok(chunk)
    }

    fn spend(&mut self, bytes: usize, messages: usize) -> Result<(), Fault> {
        let Some(left) = &mut self.allowance else { return Ok(()) };
        if bytes > left.bytes || messages > left.messages {
            self.past_limit = true;
            let (size, count) = (ALLOWANCE.bytes >> 20, ALLOWANCE.messages);
            let message =
                format!("the server sent over {size} MiB or {count} messages and no result");
            return Err(Fault::unknown(message));
        }
        left.bytes -= bytes;
        left.messages -= messages;
        Ok(())
    }

    fn too_large(&mut self) -> Fault {
        self.past_limit = true;
        let message = format!("the server sent a message larger than {} MiB", MAX_BODY_BYTES >> 20);
        note(&message);
        Fault::unknown(message)
    }
}
