//! A host of 2025 and a server that speaks only 2026-07-28.

use axum::Json;
use broker_tests::Sandbox;
use http::StatusCode;
use serde_json::{Value, json};

use crate::fake::{Fake, content, echo, refusal, reply, welcome};
use crate::host::{Host, TOOLS_CHANGED, assert_fails, text};

const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

fn needs(inputs: Value) -> Value {
    json!({ "resultType": "input_required", "inputRequests": inputs })
}

#[tokio::test]
async fn the_handshake_ping_and_log_level_become_meta() {
    let (fake, sandbox) = (Fake::stateless(), Sandbox::new());
    let mut host = Host::spawn(&sandbox, &[&fake.url]);
    let welcome = &host.initialize("2025-06-18").await["result"];
    assert_eq!(welcome["protocolVersion"], "2025-06-18");
    assert_eq!(welcome["serverInfo"], json!({ "name": "fake", "version": "7" }));
    assert_eq!(welcome["instructions"], "Be kind.");
    assert_eq!(host.ask("ping", json!({})).await["result"], json!({}));
    assert_eq!(host.ask("logging/setLevel", json!({ "level": "info" })).await["result"], json!({}));
    assert_eq!(
        host.ask("logging/setLevel", json!({ "level": "loud" })).await["error"]["code"],
        -32602
    );
    host.ask("tools/call", json!({ "name": "echo", "_meta": { "progressToken": 3 } })).await;
    let expected = json!({
        "progressToken": 3,
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": { "name": "test-host", "version": "1" },
        "io.modelcontextprotocol/clientCapabilities": { "elicitation": {}, "roots": {} },
        "io.modelcontextprotocol/logLevel": "info",
    });
    assert_eq!(fake.sees("tools/call").await.json()["params"]["_meta"], expected);
    host.finish().await;
    // `initialize`, `server/discover` and the call: no notification, GET or DELETE.
    assert_eq!(fake.mock.requests("*").len(), 3);
}

#[tokio::test]
async fn input_is_asked_of_the_host_round_by_round() {
    let fake = Fake::stateless();
    fake.on("tools/call", |seen| {
        let params = &seen.json()["params"];
        let result = match (params["requestState"].as_str(), params["inputResponses"].is_object()) {
            (None, false) => json!({ "resultType": "input_required", "requestState": "wait" }),
            (Some("wait"), false) => needs(json!({
                "link": { "method": "elicitation/create", "params": { "mode": "url", "url": "a:b" } },
                "where": { "method": "roots/list" },
            })),
            (None, true) => content(&params["inputResponses"].to_string()),
            _ => panic!("{params}"),
        };
        Json(reply(seen, result))
    });
    let (_sandbox, mut host) = fake.host().await;
    let call = host.begin_call("deploy").await;
    let link = host.hear("elicitation/create").await;
    assert!(link["params"]["elicitationId"].is_string());
    host.respond(&link, json!({ "action": "accept" })).await;
    let roots = host.hear("roots/list").await;
    host.respond(&roots, json!({ "roots": [] })).await;
    assert_eq!(
        text(&host.reply(call).await),
        r#"{"link":{"action":"accept"},"where":{"roots":[]}}"#
    );
    let ids: Vec<_> =
        fake.seen("tools/call").iter().map(|seen| seen.json()["id"].clone()).collect();
    assert!(ids.len() == 3 && ids[0] != ids[1] && ids[1] != ids[2]);
    host.finish().await;
}

#[tokio::test]
async fn rounds_end_when_the_host_refuses_or_cancels_or_the_server_never_stops() {
    let fake = Fake::stateless();
    fake.result("tools/call", needs(json!({ "where": { "method": "roots/list" } })));
    let (_sandbox, mut host) = fake.host().await;

    let call = host.begin_call("refused").await;
    let id = host.hear("roots/list").await["id"].clone();
    host.send(json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -1, "message": "never" } }))
        .await;
    assert_fails(
        &host.reply(call).await,
        "outcome_unknown",
        "roots/list, which the host refused: never",
    );

    let call = host.begin_call("cancelled").await;
    let id = host.hear("roots/list").await["id"].clone();
    host.notify("notifications/cancelled", json!({ "requestId": call })).await;
    assert_eq!(host.hear("notifications/cancelled").await["params"]["requestId"], id);

    let call = host.begin_call("endless").await;
    for _ in 0..32 {
        let request = host.hear("roots/list").await;
        host.respond(&request, json!({ "roots": [] })).await;
    }
    assert_fails(&host.reply(call).await, "outcome_unknown", "after 32 rounds");
    host.finish().await;
}

#[tokio::test]
async fn subscriptions_become_one_listening_stream() {
    let fake = Fake::stateless();
    let capabilities =
        json!({ "tools": { "listChanged": true }, "resources": { "subscribe": true } });
    fake.result(
        "server/discover",
        json!({ "supportedVersions": ["2026-07-28"], "capabilities": capabilities }),
    );
    let mut streams = fake.streams("subscriptions/listen");
    let (_sandbox, mut host) = fake.host().await;
    let mut stream = streams.next().await;
    stream.notify(ACKNOWLEDGED, json!({}));
    stream.notify(TOOLS_CHANGED, json!({}));
    host.hear(TOOLS_CHANGED).await;
    for (method, filter) in [
        (
            "resources/subscribe",
            json!({ "toolsListChanged": true, "resourceSubscriptions": ["a:b"] }),
        ),
        ("resources/unsubscribe", json!({ "toolsListChanged": true })),
    ] {
        let request = host.begin(method, json!({ "uri": "a:b" })).await;
        let next = streams.next().await;
        assert_eq!(next.request.json()["params"]["notifications"], filter);
        next.notify(ACKNOWLEDGED, json!({}));
        assert_eq!(host.reply(request).await["result"], json!({}));
        stream.closed().await;
        stream = next;
    }
    drop(stream);
    streams.next().await.notify("notifications/resources/updated", json!({ "uri": "a:b" }));
    host.hear("notifications/resources/updated").await;
    assert!(!host.finish().await.stdout.contains(ACKNOWLEDGED));
}

#[tokio::test]
async fn a_refused_subscription_fails_and_changes_nothing() {
    let fake = Fake::stateless();
    let mut streams = fake.streams("subscriptions/listen");
    let (_sandbox, mut host) = fake.host().await;
    let mut subscribe = async |uri: &str| {
        let request = host.begin("resources/subscribe", json!({ "uri": uri })).await;
        let stream = streams.next().await;
        match uri {
            "a:bad" => stream.send(refusal(&stream.request, -32602, "no such resource")),
            _ => stream.notify(ACKNOWLEDGED, json!({})),
        }
        (stream, host.reply(request).await)
    };
    let (working, _) = subscribe("a:1").await;
    assert_eq!(subscribe("a:bad").await.1["error"]["message"], "no such resource");
    working.notify("notifications/resources/updated", json!({}));
    let (next, _) = subscribe("a:2").await;
    let filter = &next.request.json()["params"]["notifications"];
    assert_eq!(filter["resourceSubscriptions"], json!(["a:1", "a:2"]));
    host.hear("notifications/resources/updated").await;
}

#[tokio::test]
async fn a_failure_in_a_later_round_does_not_say_that_nothing_ran() {
    let fake = Fake::stateless();
    fake.on("tools/call", |seen| {
        let is_first = seen.json()["params"]["requestState"].is_null();
        let status = if is_first { StatusCode::OK } else { StatusCode::TOO_MANY_REQUESTS };
        (status, Json(reply(seen, json!({ "resultType": "input_required", "requestState": "a" }))))
    });
    let (_sandbox, mut host) = fake.host().await;
    assert_fails(&host.try_echo().await, "outcome_unknown", "429");
}

#[tokio::test]
async fn structured_output_that_is_no_object_reaches_the_host_as_text() {
    let fake = Fake::stateless();
    let tool = |kind| json!({ "name": kind, "inputSchema": {}, "outputSchema": { "type": kind } });
    fake.result("tools/list", json!({ "tools": [tool("object"), tool("array")] }));
    fake.result("tools/call", json!({ "content": [], "structuredContent": [1, 2] }));
    let (_sandbox, mut host) = fake.host().await;
    let tools = &host.ask("tools/list", json!({})).await["result"]["tools"];
    assert_eq!(*tools, json!([tool("object"), { "name": "array", "inputSchema": {} }]));
    assert_eq!(host.try_echo().await["result"], content("[1,2]"));
}

#[tokio::test]
async fn a_server_that_drops_the_older_revisions_is_followed() {
    for (code, said) in [(-32022, "Unsupported"), (-32020, "Mcp-Method is missing")] {
        let fake = Fake::stateless();
        fake.on("initialize", |seen| Json(reply(seen, welcome(seen))));
        let (_sandbox, mut host) = fake.host().await;
        host.echo().await;
        let answer = move |seen: &_| (StatusCode::BAD_REQUEST, Json(refusal(seen, code, said)));
        fake.on("initialize", answer);
        fake.on("tools/call", move |seen| match seen.header("mcp-protocol-version") {
            Some("2026-07-28") => (StatusCode::OK, Json(echo(seen))),
            _ => answer(seen),
        });
        host.echo().await;
    }
}

#[tokio::test]
async fn a_server_that_goes_back_to_an_older_revision_is_followed() {
    for said in ["No valid session ID provided", "Unsupported protocol version: 2026-07-28"] {
        let fake = Fake::stateless();
        let (_sandbox, mut host) = fake.host().await;
        host.echo().await;
        fake.on("initialize", |seen| Json(reply(seen, welcome(seen))));
        fake.on("tools/call", move |seen| match seen.header("mcp-protocol-version") {
            Some("2026-07-28") => (StatusCode::BAD_REQUEST, Json(refusal(seen, -32000, said))),
            _ => (StatusCode::OK, Json(echo(seen))),
        });
        host.echo().await;
    }
}

#[tokio::test]
async fn a_subscription_that_the_acknowledgement_leaves_out_fails() {
    let fake = Fake::stateless();
    let mut streams = fake.streams("subscriptions/listen");
    let (_sandbox, mut host) = fake.host().await;
    let mut subscribe = async |uri: &str, agreed: Value| {
        let request = host.begin("resources/subscribe", json!({ "uri": uri })).await;
        let stream = streams.next().await;
        stream.notify(ACKNOWLEDGED, json!({ "notifications": agreed }));
        (stream, host.reply(request).await)
    };
    let only_first = json!({ "resourceSubscriptions": ["a:1"] });
    let (working, reply) = subscribe("a:1", only_first.clone()).await;
    assert_eq!(reply["result"], json!({}));
    for agreed in [only_first, json!({})] {
        let (declined, reply) = subscribe("a:2", agreed).await;
        assert_fails(&reply, "refused", "declined the subscription");
        declined.closed().await;
    }
    working.notify("notifications/resources/updated", json!({}));
    host.hear("notifications/resources/updated").await;
}
