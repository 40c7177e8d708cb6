//! Harmless requests that draw a resource's challenge.

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use reqwest::Request;
use serde_json::json;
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
        let client = json!({"name": "oauth-broker", "version": broker_proto::VERSION});
        let mut headers = HeaderMap::from_iter([(
            ACCEPT,
            HeaderValue::from_static("application/json, text/event-stream"),
        )]);
        let (method, params) = match (self, session) {
            (Self::Get, _) => (None, json!({})),
            (Self::Initialize, _) => (
                Some("initialize"),
                json!({"protocolVersion": LAST_WITH_HANDSHAKE, "capabilities": {}, "clientInfo": client}),
            ),
            (Self::ListTools, Some(session)) => {
                headers.insert("mcp-session-id", session.clone());
                (Some("tools/list"), json!({}))
            }
            (Self::ListTools, None) => {
                headers.insert("mcp-protocol-version", HeaderValue::from_static(STATELESS));
                headers.insert("mcp-method", HeaderValue::from_static("tools/list"));
                let meta = json!({
                    "io.modelcontextprotocol/protocolVersion": STATELESS,
                    "io.modelcontextprotocol/clientInfo": client,
                    "io.modelcontextprotocol/clientCapabilities": {},
                });
                (Some("tools/list"), json!({"_meta": meta}))
            }
        };
        let mut request =
            Request::new(if method.is_some() { Method::POST } else { Method::GET }, url);
        if let Some(method) = method {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            *request.body_mut() = Some(
                json!({"jsonrpc": "2.0", "id": 0, "method": method, "params": params})
                    .to_string()
                    .into(),
            );
        }
        *request.headers_mut() = headers;
        request
    }
}
