//! Learns what kind of server is at a URL, from the URL or with one harmless request.

use std::time::Duration;

use broker_client::proto::sse::is_event_stream;
use broker_client::{Client, Target};
use http::StatusCode;
use http::header::{ACCEPT, CONTENT_TYPE};

/// It opens no session, and servers that let anyone shake hands still guard it.
const LIST_TOOLS: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
const WITHIN: Duration = Duration::from_secs(5);

/// Whether the URL alone shows that it is an MCP server's.
pub(crate) fn is_named_as_mcp(url: &str) -> bool {
    url.to_lowercase().contains("mcp") || url.ends_with("/sse")
}

/// Whether an MCP server answers there, with the login that the broker has for it, if any.
pub(crate) async fn answers_mcp(broker: &Client, target: Target) -> bool {
    tokio::time::timeout(WITHIN, ask(broker, target)).await == Ok(Some(true))
}

async fn ask(broker: &Client, target: Target) -> Option<bool> {
    let request = http::Request::post("/")
        .header(CONTENT_TYPE, "application/json")
        .header(ACCEPT, "application/json, text/event-stream");
    let answer = broker.send(target, request.body(LIST_TOOLS.into()).ok()?).await.ok()?;
    if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&answer.status()) {
        return Some(false);
    }
    if is_event_stream(answer.headers()) {
        return Some(true);
    }
    // An error will do, such as for want of a session, when it is in JSON-RPC.
    let start = answer.into_body().chunk().await.ok()??;
    let start = String::from_utf8_lossy(&start);
    Some(start.contains("\"jsonrpc\"") || start.contains("\"tools\""))
}
