use broker_tests::{Running, Sandbox, Strict};
use serde_json::{Value, json};

/// The name of the grant that [`log_in`] makes.
pub(crate) const NAME: &str = "work";

pub(crate) async fn log_in(sandbox: &Sandbox) -> Strict {
    let server = Strict::start();
    sandbox.login(&[&server.resource(), "--name", NAME]).await.success();
    server
}

/// The first login still gives a good token, and no refresh token was ever sent twice.
pub(crate) async fn assert_login_kept(server: &Strict, sandbox: &Sandbox) {
    assert!(server.accepts(&sandbox.token(NAME).await));
    assert_eq!((server.counts().logins, server.counts().replays), (1, 0));
}

/// An MCP host with a bridge running.
pub(crate) struct Host(pub(crate) Running);

impl Host {
    pub(crate) async fn start(sandbox: &Sandbox) -> Self {
        let mut host = Self(sandbox.spawn(&["mcp", NAME]));
        let client = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        host.ask("initialize", hello).await;
        host.0.send(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#).await;
        host
    }

    pub(crate) async fn assert_tool_works(&mut self) {
        let call = json!({ "name": "echo", "arguments": { "text": "grüß" } });
        let answer = self.ask("tools/call", call).await;
        assert_eq!(answer["result"]["content"][0]["text"], "grüß", "{answer}");
    }

    async fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = fastrand::u32(..);
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        self.0.send(&request.to_string()).await;
        loop {
            let message: Value = serde_json::from_str(&self.0.line().await).unwrap();
            if message["id"] == id {
                return message;
            }
        }
    }
}
