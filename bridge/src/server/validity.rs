//! Lets only valid JSON-RPC through from a server. A strict host drops anything else, and then
//! waits for ever, or closes the connection.

use broker_client::proto::text::excerpt;
use bytes::Bytes;

use crate::fault::Fault;
use crate::json::{Json, Object, Outline, split_array};
use crate::message::{self, Message, is_valid_error};

pub(super) const CHECK_URL: &str = "; check that the URL is that of an MCP server";
/// More than an excerpt shows.
const QUOTED_BYTES: usize = 2048;

/// The messages in a text that may be a batch. Each is valid, and keeps its bytes if it was.
pub(super) fn messages_in(text: Bytes) -> Vec<Message> {
    let parts = split_array(&text).unwrap_or_else(|| vec![text]);
    let mend = |message: Message| match message.is_response() {
        true => Some(mend_response(message)),
        false => mend_call(message),
    };
    parts.into_iter().filter_map(Message::parse).filter_map(mend).collect()
}

/// An error for the request that an unreadable response names, which would otherwise wait on.
pub(super) fn in_place_of_response(text: &[u8]) -> Option<Message> {
    let outline = Outline::of(text);
    let has_outcome = outline.has("result") || outline.has("error");
    let broken = Message::from(outline);
    (has_outcome && broken.is_response() && broken.id().is_usable())
        .then(|| not_json_rpc(text).into_reply(&broken))
}

/// Quotes the text, which may be a gateway's only word on what is wrong.
pub(super) fn not_json_rpc(text: &[u8]) -> Fault {
    const CAUSE: &str = "the server's answer is not JSON-RPC";
    if text.starts_with(b"<") {
        return Fault::unknown(format_args!("{CAUSE}{CHECK_URL}"));
    }
    let start = String::from_utf8_lossy(&text[..text.len().min(QUOTED_BYTES)]);
    Fault::unknown(format_args!("{CAUSE}: {}", excerpt(&start)))
}

/// A request is always passed on, if need be without its parameters, because the server waits for
/// an answer. A broken notification is dropped.
fn mend_call(call: Message) -> Option<Message> {
    let odd_params = call.fields().get("params").filter(|params| !params.is_object());
    if call.is_versioned() && odd_params.is_none() {
        return Some(call);
    }
    let is_plain = call.is_versioned() && odd_params.is_some_and(stands_for_empty);
    if !call.is_request() && !is_plain {
        return None;
    }
    let params = call.fields().get("params").filter(|params| params.is_object()).cloned();
    Some(call.fields().clone().with("jsonrpc", "2.0").with_optional("params", params).into())
}

/// Encoders write null for an absent object, and PHP writes an empty one as an array.
fn stands_for_empty(value: &Json) -> bool {
    value.is_null() || value.read::<[(); 0]>().is_some()
}

fn stands_for_no_error(error: &Json) -> bool {
    stands_for_empty(error)
        || ["\"\"", "false"].iter().any(|text| error.is_written(text))
        || error.is_empty_object()
}

/// The work is done by now, so a response whose meaning is plain gets a proper envelope.
fn mend_response(response: Message) -> Message {
    let (result, error) = (response.fields().get("result"), response.fields().get("error"));
    let is_whole = response.is_versioned() && result.is_some() != error.is_some();
    let (key, value) = match (result, error.filter(|error| !stands_for_no_error(error))) {
        (Some(result), None) if result.is_object() && is_whole => return response,
        (Some(result), None) if result.is_object() => ("result", result.clone()),
        (Some(result), None) if stands_for_empty(result) => {
            ("result", Json::from(Object::default()))
        }
        (_, Some(error)) if is_valid_error(error) && is_whole => return response,
        (_, Some(error)) if is_valid_error(error) => ("error", error.clone()),
        (_, error) => {
            let said = error.or(result).cloned().unwrap_or_else(|| response.raw());
            return not_json_rpc(&said.into_bytes()).into_reply(&response);
        }
    };
    message::response(response.raw_id(), key, value)
}
