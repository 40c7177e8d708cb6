//! An MCP server whose answer to each method a test can replace.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use broker_tests::mock::Seen;
use broker_tests::{Mock, Sandbox, eventually, within};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::host::Host;

type Handler = Arc<dyn Fn(&Seen) -> Response + Send + Sync>;

/// A method is a JSON-RPC method, `GET`, `DELETE`, `response`, or `*` to take them all.
pub(crate) struct Fake {
    pub(crate) mock: Mock,
    pub(crate) url: String,
    handlers: Arc<Mutex<HashMap<String, Handler>>>,
}

/// The server's end of a stream of events. Dropping it ends the stream.
pub(crate) struct Feed {
    pub(crate) request: Seen,
    chunks: mpsc::UnboundedSender<String>,
}

/// The streams that a method is answered with, in order.
pub(crate) struct Feeds(mpsc::UnboundedReceiver<Feed>);

impl Fake {
    /// A server of 2025 with an `echo` tool, whose sessions are `session-1`, `session-2` and so on.
    /// It works with a login and without.
    pub(crate) fn with_sessions() -> Self {
        let fake = Self::start();
        let sessions = AtomicUsize::new(1);
        fake.on("initialize", move |seen| {
            let session = format!("session-{}", sessions.fetch_add(1, Ordering::SeqCst));
            ([("mcp-session-id", session)], Json(reply(seen, welcome(seen))))
        });
        fake
    }

    /// A server that speaks only 2026-07-28.
    pub(crate) fn stateless() -> Self {
        let fake = Self::start();
        fake.on("initialize", |_| (StatusCode::BAD_REQUEST, "a header is missing"));
        fake.result(
            "server/discover",
            json!({
                "resultType": "complete",
                "supportedVersions": ["2026-07-28"],
                "capabilities": { "tools": {}, "logging": {}, "resources": { "subscribe": true } },
                "instructions": "Be kind.",
                "_meta": { "io.modelcontextprotocol/serverInfo": { "name": "fake", "version": "7" } },
            }),
        );
        fake
    }

    fn start() -> Self {
        let mock = Mock::oauth();
        let fake = Self { url: mock.url("/mcp"), mock, handlers: Arc::default() };
        let handlers = fake.handlers.clone();
        fake.mock.on("/mcp", move |seen| {
            let handlers = handlers.lock().unwrap().clone();
            match handlers.get("*").or(handlers.get(&method_of(seen))) {
                Some(handler) => handler(seen),
                None if seen.method != "POST" => StatusCode::METHOD_NOT_ALLOWED.into_response(),
                None if seen.json()["id"].is_null() || method_of(seen) == "response" => {
                    StatusCode::ACCEPTED.into_response()
                }
                None => Json(refusal(seen, -32601, "Method not found")).into_response(),
            }
        });
        fake.list_tools(&["echo"]);
        fake.on("tools/call", |seen| Json(echo(seen)));
        fake
    }

    pub(crate) fn on<R: IntoResponse>(
        &self,
        method: &str,
        answer: impl Fn(&Seen) -> R + Send + Sync + 'static,
    ) {
        let handler: Handler = Arc::new(move |seen| answer(seen).into_response());
        self.handlers.lock().unwrap().insert(method.to_owned(), handler);
    }

    pub(crate) fn remove(&self, method: &str) {
        self.handlers.lock().unwrap().remove(method);
    }

    pub(crate) fn result(&self, method: &str, result: Value) {
        self.on(method, move |seen| Json(reply(seen, result.clone())));
    }

    /// Calls in this session get the 404 of one that is forgotten. Others are echoed.
    pub(crate) fn refuse_calls_in(&self, session: &'static str) {
        self.on("tools/call", move |seen| match seen.header("mcp-session-id") == Some(session) {
            true => StatusCode::NOT_FOUND.into_response(),
            false => Json(echo(seen)).into_response(),
        });
    }

    pub(crate) fn list_tools(&self, names: &[&str]) {
        self.result(
            "tools/list",
            json!({ "tools": names.iter().map(|name| tool(name)).collect::<Value>() }),
        );
    }

    pub(crate) fn streams(&self, method: &str) -> Feeds {
        let (feeds, receiver) = mpsc::unbounded_channel();
        self.on(method, move |seen| {
            let (chunks, mut receiver) = mpsc::unbounded_channel();
            let _ = feeds.send(Feed { request: seen.clone(), chunks });
            let chunks = stream::poll_fn(move |context| receiver.poll_recv(context));
            as_events(Body::from_stream(chunks.map(Ok::<_, Infallible>)))
        });
        Feeds(receiver)
    }

    pub(crate) fn seen(&self, method: &str) -> Vec<Seen> {
        self.mock.requests("/mcp").into_iter().filter(|seen| method_of(seen) == method).collect()
    }

    /// Waits for a method, and returns its latest request.
    pub(crate) async fn sees(&self, method: &str) -> Seen {
        eventually(method, async || !self.seen(method).is_empty()).await;
        self.seen(method).pop().unwrap()
    }

    /// A host after its handshake, in a sandbox with no login.
    pub(crate) async fn host(&self) -> (Sandbox, Host) {
        let sandbox = Sandbox::new();
        let host = Host::connect(&sandbox, &[&self.url]).await;
        (sandbox, host)
    }

    /// A sandbox with a login named `fake`.
    pub(crate) async fn logged_in(&self) -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.login(&[&self.url, "--name", "fake"]).await.success();
        sandbox
    }
}

impl Feeds {
    pub(crate) async fn next(&mut self) -> Feed {
        within("a stream", self.0.recv()).await.unwrap()
    }
}

impl Feed {
    pub(crate) fn write(&self, text: &str) {
        let _ = self.chunks.send(text.to_owned());
    }

    pub(crate) fn send(&self, message: Value) {
        self.write(&format!("data: {message}\n\n"));
    }

    pub(crate) fn notify(&self, method: &str, params: Value) {
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    /// Answers the request that opened the stream.
    pub(crate) fn finish(self, text: &str) {
        self.send(reply(&self.request, content(text)));
    }

    pub(crate) async fn closed(&self) {
        within("the stream's end", self.chunks.closed()).await;
    }
}

pub(crate) fn welcome(initialize: &Seen) -> Value {
    json!({
        "protocolVersion": initialize.json()["params"]["protocolVersion"],
        "capabilities": { "tools": {}, "prompts": {} },
        "serverInfo": { "name": "fake", "version": "7" },
    })
}

pub(crate) fn reply(request: &Seen, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request.json()["id"], "result": result })
}

pub(crate) fn refusal(request: &Seen, code: i64, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": request.json()["id"], "error": { "code": code, "message": message } })
}

pub(crate) fn echo(call: &Seen) -> Value {
    reply(call, content(call.json()["params"]["arguments"]["text"].as_str().unwrap_or_default()))
}

pub(crate) fn content(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

pub(crate) fn tool(name: &str) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" } })
}

pub(crate) fn as_events(body: impl Into<Body>) -> Response {
    ([("content-type", "text/event-stream; charset=utf-8")], body.into()).into_response()
}

/// A body that starts with `first` and then repeats `piece` for ever.
pub(crate) fn endless(first: &'static str, piece: &str) -> Body {
    let block = Bytes::from(piece.repeat(256 * 1024 / piece.len()));
    let chunks = stream::once(async move { Bytes::from(first) }).chain(stream::repeat(block));
    Body::from_stream(chunks.map(Ok::<_, Infallible>))
}

fn method_of(seen: &Seen) -> String {
    match seen.method.as_str() {
        "POST" => seen.json()["method"].as_str().unwrap_or("response").to_owned(),
        other => other.to_owned(),
    }
}
