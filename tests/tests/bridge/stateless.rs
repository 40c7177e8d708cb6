//! A host and a server that both speak 2026-07-28.

use axum::Json;
use axum::response::IntoResponse;
use broker_tests::Sandbox;
use http::StatusCode;
use serde_json::{Value, json};

use crate::fake::{Fake, echo, refusal};
use crate::host::{Host, TOOLS_CHANGED, assert_fails};

const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

fn marked(name: &str, properties: Value) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object", "properties": properties } })
}

fn mark(kind: &str, header: &str) -> Value {
    json!({ "type": kind, "x-mcp-header": header })
}

#[tokio::test]
async fn headers_mirror_the_request_and_invalid_tools_are_dropped() {
    let (fake, sandbox) = (Fake::stateless(), Sandbox::new());
    let good = json!({
        "plain": mark("string", "Plain"),
        "odd": mark("string", "Odd"),
        "absent": mark("string", "Absent"),
        "deep": { "properties": { "n": mark("integer", "N"), "b": mark("boolean", "B") } },
        "x-mcp-header": { "type": "object", "default": { "x-mcp-header": 1 } },
    });
    let tools = [
        marked("gööd", good),
        marked("number", json!({ "a": mark("number", "A") })),
        marked("twice", json!({ "a": mark("string", "A"), "b": mark("string", "a") })),
        marked("split", json!({ "a": mark("string", "A\r\nB") })),
        marked("in_items", json!({ "a": { "items": mark("string", "A") } })),
        marked("in_any_of", json!({ "a": { "anyOf": [mark("string", "A")] } })),
    ];
    fake.result("tools/list", json!({ "tools": tools }));
    let mut host = Host::stateless(&sandbox, &fake.url);
    assert_eq!(host.tools().await, ["gööd"]);
    let arguments = json!({ "plain": "a b", "odd": "line1\nline2", "absent": null, "deep": { "n": -7, "b": true } });
    host.call("gööd", arguments).await;
    let call = fake.sees("tools/call").await;
    for (name, value) in [
        ("mcp-protocol-version", Some("2026-07-28")),
        ("mcp-method", Some("tools/call")),
        ("mcp-name", Some("=?base64?Z8O2w7Zk?=")),
        ("mcp-param-plain", Some("a b")),
        ("mcp-param-odd", Some("=?base64?bGluZTEKbGluZTI=?=")),
        ("mcp-param-absent", None),
        ("mcp-param-n", Some("-7")),
        ("mcp-param-b", Some("true")),
    ] {
        assert_eq!(call.header(name), value, "{name}");
    }
    host.finish().await.says("the tool twice is left out");
    assert_eq!(fake.mock.requests("*").len(), 2);
}

#[tokio::test]
async fn a_tool_that_was_never_listed_gets_its_headers_after_a_refusal() {
    let (fake, sandbox) = (Fake::stateless(), Sandbox::new());
    fake.result(
        "tools/list",
        json!({ "tools": [marked("echo", json!({ "text": mark("string", "Text") }))] }),
    );
    fake.on("tools/call", |seen| match seen.header("mcp-param-text") {
        Some("hello") => Json(echo(seen)).into_response(),
        _ => (StatusCode::BAD_REQUEST, Json(refusal(seen, -32020, "mismatch"))).into_response(),
    });
    let mut host = Host::stateless(&sandbox, &fake.url);
    host.echo().await;
    assert_eq!(host.call("echo", json!({ "text": "other" })).await["error"]["code"], -32020);
    assert_eq!(fake.seen("tools/call").len(), 3);
}

#[tokio::test]
async fn cancelling_closes_the_stream_and_posts_nothing() {
    let (fake, sandbox) = (Fake::stateless(), Sandbox::new());
    let mut calls = fake.streams("tools/call");
    let mut host = Host::stateless(&sandbox, &fake.url);
    let call = host.begin_call("slow").await;
    let feed = calls.next().await;
    host.notify("notifications/cancelled", json!({ "requestId": call })).await;
    feed.closed().await;
    host.finish().await;
    assert_eq!(fake.mock.requests("*").len(), 1);
}

#[tokio::test]
async fn an_older_server_refuses_discovery_and_the_host_falls_back() {
    let (fake, sandbox) = (Fake::with_sessions(), Sandbox::new());
    fake.on("server/discover", |_| (StatusCode::BAD_REQUEST, "no session"));
    let mut host = Host::stateless(&sandbox, &fake.url);
    assert_fails(&host.ask("server/discover", json!({})).await, "refused", "400");
    host.initialize("2025-11-25").await;
    host.echo().await;
    assert_eq!(fake.sees("tools/call").await.header("mcp-session-id"), Some("session-1"));
}

#[tokio::test]
async fn a_subscription_outlives_its_stream_and_is_acknowledged_once() {
    let (fake, sandbox) = (Fake::stateless(), Sandbox::new());
    let mut streams = fake.streams("subscriptions/listen");
    let mut host = Host::stateless(&sandbox, &fake.url);
    let filter = json!({ "notifications": { "resourcesListChanged": true } });
    let listen = host.begin("subscriptions/listen", filter.clone()).await;
    for _ in 0..2 {
        let stream = streams.next().await;
        stream.notify(ACKNOWLEDGED, filter.clone());
        stream.notify("notifications/resources/list_changed", json!({}));
        host.hear("notifications/resources/list_changed").await;
    }
    streams.next().await.finish("closed");
    assert!(host.reply(listen).await["result"].is_object());
    assert_eq!(host.finish().await.stdout.matches(ACKNOWLEDGED).count(), 1);
}

#[tokio::test]
async fn logged_out_it_is_discovered_from_memory_and_hears_of_the_login() {
    let fake = Fake::stateless();
    let sandbox = fake.logged_in().await;
    let mut host = Host::stateless(&sandbox, "fake");
    host.ask("server/discover", json!({})).await;
    host.tools().await;
    host.finish().await;
    sandbox.run(&["logout", "fake"]).await.success();

    let mut host = Host::stateless(&sandbox, "fake");
    assert_eq!(host.ask("server/discover", json!({})).await["result"]["instructions"], "Be kind.");
    let list = &host.ask("tools/list", json!({})).await["result"];
    assert_eq!((&list["resultType"], &list["ttlMs"]), (&json!("complete"), &json!(0)));
    assert_eq!(host.tools().await, ["echo", "sign_in"]);
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    let listen = host.begin("subscriptions/listen", filter).await;
    assert_eq!(host.hear(ACKNOWLEDGED).await["params"]["_meta"][SUBSCRIPTION], listen);
    sandbox.login(&["fake"]).await.success();
    assert_eq!(host.hear(TOOLS_CHANGED).await["params"]["_meta"][SUBSCRIPTION], listen);
    assert_eq!(host.tools().await, ["echo"]);
    host.bridge.finish().await.success().prints(r#""resultType":"complete""#);
}

#[tokio::test]
async fn a_subscription_that_the_server_cancels_ends() {
    let (fake, sandbox) = (Fake::stateless(), Sandbox::new());
    let mut streams = fake.streams("subscriptions/listen");
    let mut host = Host::stateless(&sandbox, &fake.url);
    let listen = host.begin("subscriptions/listen", json!({ "notifications": {} })).await;
    streams.next().await.notify("notifications/cancelled", json!({ "requestId": listen }));
    assert_eq!(host.reply(listen).await["result"]["_meta"][SUBSCRIPTION], listen);
    assert!(host.finish().await.stdout.is_empty());
    assert_eq!(fake.seen("subscriptions/listen").len(), 1);
}

#[tokio::test]
async fn a_notification_is_posted_with_the_hosts_revision() {
    let (fake, sandbox) = (Fake::stateless(), Sandbox::new());
    let mut host = Host::stateless(&sandbox, &fake.url);
    host.echo().await;
    host.notify("notifications/x", json!({})).await;
    let seen = fake.sees("notifications/x").await;
    assert_eq!(seen.header("mcp-method"), Some("notifications/x"));
    assert_eq!(seen.header("mcp-protocol-version"), Some("2026-07-28"));
}
