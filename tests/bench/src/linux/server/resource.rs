//! The protected resource: downloads, and a stateless MCP server with one tool. `echo` returns its
//! `text`, or else `megabytes` of payload.

use serde_json::{Value, json};

use super::oauth::RESOURCE_METADATA;
use super::{Answer, Connection, Server};

pub(crate) const REVISION: &str = "2025-11-25";

pub(super) fn answer(server: &Server, request: &Connection) -> Answer {
    let (method, path) = request.route();
    let token = request.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
    if !token.is_some_and(|token| server.ledger().accepts(token)) {
        let metadata = format!("{}{RESOURCE_METADATA}{path}", server.origin());
        let header = format!("WWW-Authenticate: Bearer resource_metadata=\"{metadata}\"\r\n");
        return Answer { header, ..Answer::empty(401) };
    }
    match (method, path.split_once("/download/")) {
        ("GET", Some((_, size))) => {
            Answer { megabytes: size.parse().unwrap(), ..Answer::empty(200) }
        }
        ("POST", None) => reply(&serde_json::from_slice(&request.body).unwrap()),
        _ => Answer::empty(405),
    }
}

fn reply(message: &Value) -> Answer {
    let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) else {
        return Answer::empty(202);
    };
    let result = match method {
        "tools/call" => return echo(id, &message["params"]["arguments"]),
        "initialize" => json!({
            "protocolVersion": REVISION,
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "bench", "version": "1"},
        }),
        "tools/list" => json!({"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}),
        "ping" => json!({}),
        _ => {
            let error = json!({"code": -32601, "message": "Method not found"});
            return Answer::json(200, &json!({"jsonrpc": "2.0", "id": id, "error": error}));
        }
    };
    Answer::json(200, &json!({"jsonrpc": "2.0", "id": id, "result": result}))
}

fn echo(id: &Value, arguments: &Value) -> Answer {
    let text = arguments["text"].as_str().unwrap_or_default();
    Answer {
        start: format!(
            r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":"{text}"#
        ),
        megabytes: arguments["megabytes"].as_u64().unwrap_or(0) as usize,
        end: r#""}]}}"#,
        ..Answer::empty(200)
    }
}
