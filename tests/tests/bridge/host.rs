//! Plays an MCP host, one raw line at a time.

use broker_tests::{Output, Running, Sandbox};
use serde_json::{Value, json};

pub(crate) const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

pub(crate) struct Host {
    pub(crate) bridge: Running,
    /// Messages that have been read and not yet asked for.
    backlog: Vec<Value>,
    last_id: u64,
    /// The `_meta` of a host of 2026-07-28.
    meta: Option<Value>,
}

impl Host {
    /// Starts `brokerctl mcp` with these arguments, and sends nothing.
    pub(crate) fn spawn(sandbox: &Sandbox, args: &[&str]) -> Self {
        let bridge = sandbox.spawn(&[&["mcp"], args].concat());
        Self { bridge, backlog: Vec::new(), last_id: 0, meta: None }
    }

    /// A host of 2025-11-25, after a handshake that succeeded.
    pub(crate) async fn connect(sandbox: &Sandbox, args: &[&str]) -> Self {
        let mut host = Self::spawn(sandbox, args);
        let reply = host.initialize("2025-11-25").await;
        assert!(reply["result"].is_object(), "{reply}");
        host
    }

    /// A host of 2026-07-28.
    pub(crate) fn stateless(sandbox: &Sandbox, target: &str) -> Self {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        Self { meta: Some(meta), ..Self::spawn(sandbox, &[target]) }
    }

    pub(crate) async fn initialize(&mut self, revision: &str) -> Value {
        let params = json!({
            "protocolVersion": revision,
            "capabilities": { "elicitation": {}, "roots": {} },
            "clientInfo": { "name": "test-host", "version": "1" },
        });
        let reply = self.ask("initialize", params).await;
        self.notify("notifications/initialized", json!({})).await;
        reply
    }

    pub(crate) async fn send(&mut self, message: Value) {
        self.bridge.send(&message.to_string()).await;
    }

    pub(crate) async fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": params })).await;
    }

    pub(crate) async fn respond(&mut self, request: &Value, result: Value) {
        self.send(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })).await;
    }

    /// Sends a request and returns its id.
    pub(crate) async fn begin(&mut self, method: &str, mut params: Value) -> u64 {
        self.last_id += 1;
        if let Some(meta) = &self.meta {
            params["_meta"] = meta.clone();
        }
        let id = self.last_id;
        self.send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })).await;
        id
    }

    pub(crate) async fn begin_call(&mut self, tool: &str) -> u64 {
        self.begin("tools/call", json!({ "name": tool, "arguments": {} })).await
    }

    pub(crate) async fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params).await;
        self.reply(id).await
    }

    pub(crate) async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({ "name": tool, "arguments": arguments })).await
    }

    pub(crate) async fn try_echo(&mut self) -> Value {
        self.call("echo", json!({ "text": "hello" })).await
    }

    /// Asserts that the `echo` tool works.
    pub(crate) async fn echo(&mut self) {
        assert_eq!(text(&self.try_echo().await), "hello");
    }

    pub(crate) async fn tools(&mut self) -> Vec<String> {
        let reply = self.ask("tools/list", json!({})).await;
        let tools = reply["result"]["tools"].as_array().unwrap_or_else(|| panic!("{reply}"));
        tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    pub(crate) async fn reply(&mut self, id: impl Into<Value>) -> Value {
        let id = id.into();
        self.take(|message| message["id"] == id && message.get("method").is_none()).await
    }

    /// The next request or notification with this method.
    pub(crate) async fn hear(&mut self, method: &str) -> Value {
        self.take(|message| message["method"] == method).await
    }

    /// Lists the tools again after each announcement, until they are these.
    pub(crate) async fn hear_of_tools(&mut self, expected: &[&str]) {
        loop {
            self.hear(TOOLS_CHANGED).await;
            if self.tools().await == expected {
                return;
            }
        }
    }

    pub(crate) async fn take(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.backlog.iter().position(&wanted) {
                return self.backlog.remove(index);
            }
            self.backlog.push(parse(&self.bridge.line().await));
        }
    }

    /// Closes stdin, and asserts a clean exit with no reply that nobody asked for. The output holds
    /// every message that was not taken.
    pub(crate) async fn finish(self) -> Output {
        let mut output = self.bridge.finish().await.success();
        output.stdout.extend(self.backlog.iter().map(|message| format!("{message}\n")));
        for message in output.stdout.lines().map(parse) {
            assert!(message["method"].is_string(), "a stray reply: {message}");
        }
        output
    }
}

/// The text of a tool's result.
#[track_caller]
pub(crate) fn text(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {reply}"))
}

/// Asserts that the bridge failed a request for this reason, and with these words.
#[track_caller]
pub(crate) fn assert_fails(reply: &Value, reason: &str, words: &str) {
    assert_eq!(reply["error"]["data"]["reason"], reason, "{reply}");
    assert!(reply["error"]["message"].as_str().unwrap().contains(words), "{reply}");
}

fn parse(line: &str) -> Value {
    let message: Value = serde_json::from_str(line).expect("stdout carries only JSON");
    assert!(message.is_array() || message["jsonrpc"] == "2.0", "{line}");
    message
}
