//! A server's requests to the host, when something goes wrong around them.

use http::StatusCode;
use serde_json::{Value, json};

use crate::fake::{Fake, Feed, Feeds};
use crate::host::{Host, assert_fails};

const CANCELLED: &str = "notifications/cancelled";

/// A call during which the server asks a question with the id 0, and that question at the host.
async fn call_with_question(host: &mut Host, calls: &mut Feeds) -> (u64, Feed, Value) {
    let call = host.begin_call("ask").await;
    let feed = calls.next().await;
    feed.send(json!({ "jsonrpc": "2.0", "id": 0, "method": "elicitation/create" }));
    (call, feed, host.hear("elicitation/create").await)
}

#[tokio::test]
async fn an_answer_that_is_lost_fails_its_call() {
    let fake = Fake::with_sessions();
    let mut calls = fake.streams("tools/call");
    fake.on("response", |_| StatusCode::SERVICE_UNAVAILABLE);
    let (_sandbox, mut host) = fake.host().await;
    let (call, _feed, question) = call_with_question(&mut host, &mut calls).await;
    host.respond(&question, json!({ "action": "accept" })).await;
    assert_fails(&host.reply(call).await, "outcome_unknown", "was lost: the server answered 503");
    assert_eq!(fake.sees(CANCELLED).await.json()["params"]["requestId"], call);
    assert!(!host.finish().await.stdout.contains(CANCELLED));
}

#[tokio::test]
async fn a_question_ends_with_a_call_that_fails_and_outlives_one_that_succeeds() {
    let fake = Fake::with_sessions();
    let mut calls = fake.streams("tools/call");
    let (_sandbox, mut host) = fake.host().await;
    let (call, feed, question) = call_with_question(&mut host, &mut calls).await;
    drop(feed);
    assert_fails(&host.reply(call).await, "outcome_unknown", "without a result");
    assert_eq!(host.hear(CANCELLED).await["params"]["requestId"], question["id"]);

    let (call, feed, question) = call_with_question(&mut host, &mut calls).await;
    feed.finish("done");
    host.reply(call).await;
    host.respond(&question, json!({ "action": "accept" })).await;
    assert_eq!(fake.sees("response").await.json()["result"]["action"], "accept");
}

#[tokio::test]
async fn a_cancellation_names_the_question_of_its_own_stream_as_the_host_knows_it() {
    let fake = Fake::with_sessions();
    let mut calls = fake.streams("tools/call");
    let (_sandbox, mut host) = fake.host().await;
    let mut open = Vec::new();
    for _ in 0..3 {
        open.push(call_with_question(&mut host, &mut calls).await);
    }
    for index in [1, 0, 0] {
        let (call, feed, question) = open.remove(index);
        feed.notify(CANCELLED, json!({ "requestId": 0, "reason": "late" }));
        drop(feed);
        let expected = json!({ "requestId": question["id"], "reason": "late" });
        assert_eq!(host.hear(CANCELLED).await["params"], expected);
        host.reply(call).await;
    }
    assert!(!host.finish().await.stdout.contains(CANCELLED));
}

#[tokio::test]
async fn a_404_to_an_answer_starts_a_new_session() {
    let fake = Fake::with_sessions();
    let mut calls = fake.streams("tools/call");
    fake.on("response", |_| StatusCode::NOT_FOUND);
    let (_sandbox, mut host) = fake.host().await;
    let (call, _feed, question) = call_with_question(&mut host, &mut calls).await;
    host.respond(&question, json!({ "action": "accept" })).await;
    host.reply(call).await;
    host.tools().await;
    assert_eq!(fake.sees("tools/list").await.header("mcp-session-id"), Some("session-2"));
}
