//! What a server sends that is not JSON-RPC, which a strict host would drop or die of.

use axum::Json;
use http::StatusCode;
use serde_json::json;

use crate::fake::{Fake, as_events, echo};
use crate::host::assert_fails;

#[tokio::test]
async fn a_gateways_error_becomes_a_valid_one_with_its_text() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    for body in [
        r#"{"error":{"message":"quota"}}"#,
        r#"{"error":{"code":"E1","message":"quota"}}"#,
        r#"{"error":"quota"}"#,
        r#"{"message":"quota"}"#,
        "over quota",
    ] {
        fake.on("tools/call", move |_| body);
        assert_fails(&host.try_echo().await, "outcome_unknown", "quota");
    }
    fake.on("tools/call", |_| (StatusCode::FORBIDDEN, r#"{"error":{"code":7,"why":"quota"}}"#));
    assert_fails(&host.try_echo().await, "refused", "quota");
    host.finish().await;
}

#[tokio::test]
async fn an_invalid_event_is_dropped_or_fails_the_call_that_it_names() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    for outcome in [r#""error":"boom""#, r#""result":"boom""#] {
        fake.on("tools/call", move |seen| {
            let response = format!(r#"{{"jsonrpc":"2.0","id":{},{outcome}}}"#, seen.json()["id"]);
            let odd = json!({ "jsonrpc": "2.0", "method": "odd", "params": 1 });
            let keepalive = json!({ "method": "keepalive" });
            as_events(format!("data: {keepalive}\n\ndata: {odd}\n\ndata: {response}\n\n"))
        });
        assert_fails(&host.try_echo().await, "outcome_unknown", "boom");
    }
    assert!(host.finish().await.says("is not JSON-RPC").stdout.is_empty());
}

#[tokio::test]
async fn a_response_whose_meaning_is_plain_is_mended() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    let error = json!({ "code": 429, "message": "quota" });
    for (sent, key, value) in [
        (json!({ "result": { "a": 1 } }), "result", json!({ "a": 1 })),
        (json!({ "jsonrpc": "2.0", "result": {}, "error": null }), "result", json!({})),
        (json!({ "jsonrpc": "2.0", "result": {}, "error": "" }), "result", json!({})),
        (json!({ "jsonrpc": "2.0", "result": {}, "error": {} }), "result", json!({})),
        (json!({ "jsonrpc": "2.0", "result": {}, "error": false }), "result", json!({})),
        (json!({ "jsonrpc": "2.0", "result": null }), "result", json!({})),
        (json!({ "jsonrpc": "2.0", "result": [] }), "result", json!({})),
        (json!({ "jsonrpc": "2.0", "result": null, "error": error }), "error", error.clone()),
        (json!({ "error": error, "status": "failed" }), "error", error.clone()),
    ] {
        fake.on("tools/call", move |seen| {
            let mut response = sent.clone();
            response["id"] = seen.json()["id"].clone();
            Json(response)
        });
        let reply = host.try_echo().await;
        assert_eq!(reply, json!({ "jsonrpc": "2.0", "id": reply["id"], key: value }));
    }
    fake.on("tools/call", |seen| format!(r#"{{"id":{},"result":[ ]}}"#, seen.json()["id"]));
    assert_eq!(host.try_echo().await["result"], json!({}));
    fake.on("tools/call", |seen| {
        format!(r#"{{"id":{},"result":{{}},"error":{{"\ud800":1}}}}"#, seen.json()["id"])
    });
    assert_fails(&host.try_echo().await, "outcome_unknown", "not JSON-RPC");
    fake.on("tools/call", |seen| {
        Json(json!([{ "jsonrpc": "2.0", "method": "a", "params": null }, echo(seen)]))
    });
    host.echo().await;
    assert_eq!(host.hear("a").await, json!({ "jsonrpc": "2.0", "method": "a" }));
}

#[tokio::test]
async fn a_servers_request_reaches_the_host_whatever_its_parameters() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    for (id, params) in [json!([]), json!([1])].into_iter().enumerate() {
        let request = json!({ "id": id, "method": "roots/list", "params": params });
        fake.on("tools/call", move |seen| Json(json!([request, echo(seen)])));
        host.echo().await;
        let mended = json!({ "jsonrpc": "2.0", "id": id, "method": "roots/list" });
        assert_eq!(host.hear("roots/list").await, mended);
    }
}
