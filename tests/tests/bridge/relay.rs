//! What passes between a host and a server of the same era.

use axum::Json;
use axum::response::{IntoResponse, Response};
use broker_tests::{Sandbox, hang_up};
use http::StatusCode;
use serde_json::{Value, json};

use crate::fake::{Fake, as_events, content, echo, reply};
use crate::host::{Host, assert_fails, text};

#[tokio::test]
async fn messages_pass_byte_for_byte_and_with_no_login() {
    const REQUEST: &str = r#"{"z":1e400, "id":"a\u0062","method":"x/y","jsonrpc":"2.0","params":{"n":123456789012345678901234567890}}"#;
    const REPLY: &str =
        r#"{"result":{"n":0.10,"s":"\ud83d"}, "extra":[],"id":"a\u0062","jsonrpc":"2.0"}"#;
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    host.echo().await;
    fake.on("*", |_| ([("content-type", "application/json")], REPLY));
    host.bridge.send(REQUEST).await;
    assert_eq!(host.bridge.line().await, REPLY);
    let posts = fake.mock.requests("POST /mcp");
    assert_eq!(posts.last().unwrap().body, REQUEST);
    assert!(posts.iter().all(|seen| seen.header("authorization").is_none()));
}

#[tokio::test]
async fn a_reply_over_several_lines_becomes_one() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    fake.on("tools/call", |seen| format!("\u{feff}{:#}\r\n", echo(seen)));
    host.echo().await;
    fake.on("tools/call", |seen| {
        let lines = format!("{:#}", echo(seen)).replace('\n', "\r\ndata: ");
        as_events(format!(": hello\r\n\r\ndata:\r\n\r\ndata: junk\r\n\r\ndata: {lines}\r\n\r\n"))
    });
    host.echo().await;
    host.finish().await;
}

#[tokio::test]
async fn a_slow_call_holds_up_no_other_and_reports_progress() {
    let fake = Fake::with_sessions();
    let mut calls = fake.streams("tools/call");
    let (_sandbox, mut host) = fake.host().await;
    let slow = host.begin_call("slow").await;
    let slow_feed = calls.next().await;
    let quick = host.begin_call("quick").await;
    calls.next().await.finish("quick");
    assert_eq!(text(&host.reply(quick).await), "quick");
    slow_feed.notify("notifications/progress", json!({ "progressToken": 1, "progress": 5 }));
    assert_eq!(host.hear("notifications/progress").await["params"]["progress"], 5);
    slow_feed.finish("slow");
    assert_eq!(text(&host.reply(slow).await), "slow");
}

#[tokio::test]
async fn a_servers_request_is_answered_in_its_session() {
    let fake = Fake::with_sessions();
    let mut calls = fake.streams("tools/call");
    let (_sandbox, mut host) = fake.host().await;
    let call = host.begin_call("ask").await;
    let feed = calls.next().await;
    // The two sides number their requests apart, so the same id is no clash.
    feed.send(json!({ "jsonrpc": "2.0", "id": call, "method": "roots/list" }));
    let request = host.hear("roots/list").await;
    assert_eq!(request["id"], call);
    host.respond(&request, json!({ "roots": [] })).await;
    let response = fake.sees("response").await;
    assert_eq!(response.json(), json!({ "jsonrpc": "2.0", "id": call, "result": { "roots": [] } }));
    assert_eq!(response.header("mcp-session-id"), Some("session-1"));
    feed.finish("done");
    assert_eq!(text(&host.reply(call).await), "done");
}

#[tokio::test]
async fn a_cancellation_reaches_the_server_and_the_request_gets_no_reply() {
    let fake = Fake::with_sessions();
    let mut calls = fake.streams("tools/call");
    let (_sandbox, mut host) = fake.host().await;
    let call = host.begin_call("slow").await;
    let feed = calls.next().await;
    let params = json!({ "requestId": call, "reason": "bored" });
    host.notify("notifications/cancelled", params.clone()).await;
    assert_eq!(fake.sees("notifications/cancelled").await.json()["params"], params);
    feed.closed().await;
    host.finish().await;
}

#[tokio::test]
async fn a_batch_gets_one_array_and_a_servers_batch_is_taken_apart() {
    let fake = Fake::with_sessions();
    fake.on("tools/call", |seen| {
        let notification = |method| json!({ "jsonrpc": "2.0", "method": method });
        Json(json!([notification("before"), echo(seen), notification("after")]))
    });
    let (_sandbox, mut host) = fake.host().await;
    let call = |id| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "arguments": { "text": id } } });
    host.send(json!([call("a"), { "jsonrpc": "2.0", "method": "notifications/x" }, call("b")]))
        .await;
    let replies = host.take(Value::is_array).await;
    assert_eq!(replies.as_array().unwrap().iter().map(text).collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!(fake.seen("notifications/x").len(), 1);
    host.hear("before").await;
    host.hear("after").await;
}

#[tokio::test]
async fn a_failure_after_sending_gets_one_error_and_is_never_resent() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    let failures: [fn() -> Response; 6] = [
        || StatusCode::BAD_GATEWAY.into_response(),
        || StatusCode::ACCEPTED.into_response(),
        || "<html>".into_response(),
        || as_events(": nothing\n\n"),
        || as_events("data: {\"jsonrpc\":\"2.0\",\"id\":999,\"result\":{}}\n\n"),
        hang_up,
    ];
    for (index, failure) in failures.into_iter().enumerate() {
        fake.on("tools/call", move |_| failure());
        assert_fails(&host.try_echo().await, "outcome_unknown", "The outcome is unknown");
        assert_eq!(fake.seen("tools/call").len(), index + 1);
    }
    host.finish().await;
}

#[tokio::test]
async fn a_second_response_to_one_request_is_dropped() {
    let fake = Fake::with_sessions();
    let mut streams = fake.streams("GET");
    fake.on("tools/call", |seen| as_events(format!("data: {}\n\n", echo(seen)).repeat(2)));
    let (_sandbox, mut host) = fake.host().await;
    host.echo().await;
    let stream = streams.next().await;
    stream.send(reply(&fake.sees("tools/call").await, content("again")));
    stream.notify("notifications/message", json!({}));
    host.hear("notifications/message").await;
    host.finish().await;
}

#[tokio::test]
async fn a_refusal_keeps_the_servers_error_under_the_requests_id() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    let error = json!({ "code": -32602, "message": "no", "data": { "why": 1 } });
    for status in [StatusCode::OK, StatusCode::UNPROCESSABLE_ENTITY] {
        let body = json!({ "jsonrpc": "2.0", "id": null, "error": error });
        fake.on("tools/call", move |_| (status, Json(body.clone())));
        assert_eq!(host.try_echo().await["error"], error);
    }
    fake.on("tools/call", |_| (StatusCode::TOO_MANY_REQUESTS, "slow\x1b[2J down"));
    assert_fails(
        &host.try_echo().await,
        "unavailable",
        "429 Too Many Requests: slow\u{fffd}[2J down",
    );
}

#[tokio::test]
async fn any_success_acknowledges_a_notification() {
    let fake = Fake::with_sessions();
    fake.on("notifications/initialized", |seen| Json(reply(seen, json!({}))));
    let _held_open = fake.streams("notifications/x");
    let (_sandbox, mut host) = fake.host().await;
    host.notify("notifications/x", json!({})).await;
    host.notify("notifications/y", json!({})).await;
    fake.sees("notifications/y").await;
    host.echo().await;
    assert_eq!(fake.seen("notifications/initialized").len(), 1);
    host.finish().await;
}

#[tokio::test]
async fn cookies_and_extra_headers_go_with_each_request_of_one_bridge() {
    let fake = Fake::with_sessions();
    let mut sandbox = Sandbox::new();
    sandbox.set_env("TENANT", "blue ${HOME}\r\n");
    let args = [&fake.url, "--header", "X-Tenant: is ${TENANT}!", "-H", "Cookie: mine=1"];
    let mut host = Host::connect(&sandbox, &args).await;
    for (set, next) in [
        ("lb=a; Path=/; HttpOnly", "mine=1; lb=a"),
        ("other=b; Max-Age=600", "mine=1; lb=a; other=b"),
        ("lb=; expires=Thu, 01-Jan-1970 00:00:01 GMT", "mine=1; other=b"),
        ("other=c", "mine=1; other=c"),
    ] {
        fake.on("tools/call", move |seen| ([("set-cookie", set)], Json(echo(seen))));
        host.echo().await;
        host.tools().await;
        assert_eq!(fake.sees("tools/list").await.header("cookie"), Some(next));
    }
    let tenant = Some("is blue ${HOME}!");
    assert!(fake.mock.requests("/mcp").iter().all(|seen| seen.header("x-tenant") == tenant));
    Host::connect(&sandbox, &[&fake.url]).await.echo().await;
    assert_eq!(fake.sees("tools/call").await.header("cookie"), None);
}

#[tokio::test]
async fn bad_arguments_are_usage_errors_that_quote_no_value() {
    let (fake, mut sandbox) = (Fake::with_sessions(), Sandbox::new());
    sandbox.set_env("SPLIT", "hunter2\r\nX-Other: b");
    for (header, words) in [
        ("X-Key: hunter2${UNSET}", "UNSET, which is not set"),
        ("X-Key: hunter2${OPEN", "no closing"),
        ("X-Key: ${SPLIT}", "control character"),
        ("Mcp-Session-Id: hunter2", "sets the mcp-session-id header itself"),
    ] {
        let output = sandbox.run(&["mcp", &fake.url, "-H", header]).await.exits(2).says(words);
        assert!(!output.stderr.contains("hunter2") && output.stdout.is_empty());
    }
    sandbox.run(&["mcp", &fake.url.replace("http", "ftp")]).await.exits(2).says("https://");
}

#[tokio::test]
async fn a_target_that_is_no_mcp_server_fails_the_handshake() {
    let (fake, sandbox) = (Fake::with_sessions(), Sandbox::new());
    let reply =
        Host::spawn(&sandbox, &[&fake.mock.url("/elsewhere")]).initialize("2025-11-25").await;
    assert_fails(&reply, "refused", "check that the URL is that of an MCP server");
}

#[tokio::test]
async fn a_name_with_no_login_is_named_in_the_log_and_in_each_error() {
    let sandbox = Sandbox::new();
    let mut host = Host::connect(&sandbox, &["nobody"]).await;
    let reply = host.try_echo().await;
    assert_fails(&reply, "login_required", "nobody");
    assert!(!reply.to_string().contains("sign_in"), "{reply}");
    host.finish().await.says("nobody");
}
