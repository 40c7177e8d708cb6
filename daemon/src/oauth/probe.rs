//! Harmless requests that draw a resource's challenge.

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use reqwest::Request;
use serde_json::{Value, json};
use url::Url;

const LAST_WITH_HANDSHAKE: &str = "2025-11-25";
const STATELESS: &str = "2026-07-28";

/// In the order to try them: the MCP handshake, `tools/list` for a server that lets anyone shake
/// hands, and a GET for any other resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Knock {
    Initialize,
    ListTools,
    Get,
}

impl Knock {
    pub(super) const ALL: [Self; 3] = [Self::Initialize, Self::ListTools, Self::Get];

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Initialize => " (initialize)",
            Self::ListTools => " (tools/list)",
            Self::Get => "",
        }
    }

    /// `session` is the one that the handshake opened, if it did.
    pub(crate) fn request(self, url: Url, session: Option<&HeaderValue>) -> Request {
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let message = match (self, session) {
            (Self::Get, _) => {
                let mut request = Request::new(Method::GET, url);
                *request.headers_mut() = headers;
                return request;
            }
            (Self::Initialize, _) => initialize(),
            (Self::ListTools, Some(session)) => {
                headers.insert("mcp-session-id", session.clone());
                call("tools/list", json!({}))
            }
            (Self::ListTools, None) => {
                headers.insert("mcp-protocol-version", HeaderValue::from_static(STATELESS));
                headers.insert("mcp-method", HeaderValue::from_static("tools/list"));
                stateless_list_tools()
            }
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let mut request = Request::new(Method::POST, url);
        *request.headers_mut() = headers;
        *request.body_mut() = Some(message.to_string().into());
        request
    }
}

fn initialize() -> Value {
    let params = json!({
        "protocolVersion": LAST_WITH_HANDSHAKE,
        "capabilities": {},
        "clientInfo": client_info(),
    });
    call("initialize", params)
}

fn stateless_list_tools() -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientInfo": client_info(),
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    call("tools/list", json!({"_meta": meta}))
}

fn call(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 0, "method": method, "params": params})
}

fn client_info() -> Value {
    json!({"name": "oauth-broker", "version": broker_proto::VERSION})
}
