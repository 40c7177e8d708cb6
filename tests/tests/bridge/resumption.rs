//! A request whose stream is cut, and what the server hears when the bridge gives one up.

use axum::response::IntoResponse;
use broker_tests::eventually;
use http::StatusCode;
use serde_json::json;

use crate::fake::{Fake, as_events, content, reply};
use crate::host::{assert_fails, text};

const CANCELLED: &str = "notifications/cancelled";
const RESUMABLE: &str = "id: 0\nretry: 10\ndata:\n\n";

/// A server that cuts each call's stream, and fails each resumption with this status.
fn failing_with(status: StatusCode) -> Fake {
    let fake = Fake::with_sessions();
    fake.on("tools/call", |_| as_events(RESUMABLE));
    fake.on("GET", move |seen| match seen.header("last-event-id") {
        Some(_) => status.into_response(),
        None => StatusCode::METHOD_NOT_ALLOWED.into_response(),
    });
    fake
}

#[tokio::test]
async fn a_server_that_asks_to_be_polled_is_polled_until_the_result() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    fake.sees("GET").await;
    let mut streams = fake.streams("GET");
    fake.on("tools/call", |_| as_events(RESUMABLE));
    let call = host.begin_call("slow").await;
    for _ in 0..8 {
        streams.next().await.write("retry: 10\n\n");
    }
    streams.next().await.send(reply(&fake.sees("tools/call").await, content("done")));
    assert_eq!(text(&host.reply(call).await), "done");
    assert!(fake.seen(CANCELLED).is_empty());
}

#[tokio::test]
async fn a_server_that_has_not_noticed_the_cut_is_asked_again() {
    let fake = failing_with(StatusCode::CONFLICT);
    let (_sandbox, mut host) = fake.host().await;
    fake.sees("GET").await;
    let call = host.begin_call("slow").await;
    eventually("a resumption", async || fake.seen("GET").len() > 1).await;
    let result = reply(&fake.sees("tools/call").await, content("done"));
    fake.on("GET", move |_| as_events(format!("data: {result}\n\n")));
    assert_eq!(text(&host.reply(call).await), "done");
}

#[tokio::test]
async fn a_404_to_a_resumption_starts_a_new_session_only_if_the_old_one_is_gone() {
    let fake = failing_with(StatusCode::NOT_FOUND);
    let (_sandbox, mut host) = fake.host().await;
    assert_fails(&host.try_echo().await, "outcome_unknown", "without a result");
    fake.sees(CANCELLED).await;
    host.tools().await;
    assert_eq!(fake.seen("initialize").len(), 1);

    fake.on(CANCELLED, |_| StatusCode::NOT_FOUND);
    assert_fails(&host.try_echo().await, "outcome_unknown", "without a result");
    eventually("a new session", async || fake.seen("initialize").len() == 2).await;
    assert_eq!(fake.seen("tools/call").len(), 2);
}

#[tokio::test]
async fn a_call_that_is_given_up_is_cancelled() {
    for (stream, status) in [("", 405), (RESUMABLE, 405), (RESUMABLE, 503)] {
        let fake = failing_with(StatusCode::from_u16(status).unwrap());
        fake.on("tools/call", move |_| as_events(stream));
        let (_sandbox, mut host) = fake.host().await;
        let reply = host.try_echo().await;
        assert_fails(&reply, "outcome_unknown", "without a result");
        let cancellation = fake.sees(CANCELLED).await;
        assert_eq!(cancellation.json()["params"]["requestId"], reply["id"]);
        assert_eq!(cancellation.header("mcp-session-id"), Some("session-1"));
    }
}

#[tokio::test]
async fn a_listing_that_is_answered_from_memory_is_cancelled() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    host.tools().await;
    let _silence = fake.streams("tools/list");
    let reply = host.ask("tools/list", json!({})).await;
    assert_eq!(reply["result"]["tools"][0]["name"], "echo");
    assert_eq!(fake.sees(CANCELLED).await.json()["params"]["requestId"], reply["id"]);
}

#[tokio::test]
async fn a_ping_that_the_bridge_answers_for_a_slow_server_is_cancelled() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    let _silence = fake.streams("ping");
    let reply = host.ask("ping", json!({})).await;
    assert_eq!(reply["result"], json!({}));
    assert_eq!(fake.sees(CANCELLED).await.json()["params"]["requestId"], reply["id"]);
}

#[tokio::test]
async fn a_subscription_that_a_new_session_never_answers_is_cancelled() {
    let fake = Fake::with_sessions();
    fake.result("resources/subscribe", json!({}));
    let (_sandbox, mut host) = fake.host().await;
    host.ask("resources/subscribe", json!({ "uri": "a:b" })).await;
    let mut silence = fake.streams("resources/subscribe");
    fake.refuse_calls_in("session-1");
    host.echo().await;
    let (repeated, cancellation) = (silence.next().await.request, fake.sees(CANCELLED).await);
    assert_eq!(cancellation.json()["params"]["requestId"], repeated.json()["id"]);
    assert_eq!(cancellation.header("mcp-session-id"), Some("session-2"));
}

#[tokio::test]
async fn a_handshake_that_is_given_up_is_not_cancelled() {
    let fake = Fake::with_sessions();
    fake.on("initialize", |_| as_events(""));
    let _open = fake.host().await;
    eventually("later handshakes", async || fake.seen("initialize").len() > 2).await;
    assert!(fake.seen(CANCELLED).is_empty());
}
