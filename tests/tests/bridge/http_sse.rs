//! Servers that speak only HTTP+SSE.

use axum::response::Redirect;
use broker_tests::{Mock, Sandbox, eventually};
use http::StatusCode;
use serde_json::json;

use crate::fake::{Fake, Feed, Feeds, as_events, content, reply, welcome};
use crate::host::{Host, assert_fails, text};

fn old_server() -> (Fake, Feeds) {
    let fake = Fake::with_sessions();
    for method in ["initialize", "server/discover"] {
        fake.on(method, |_| StatusCode::METHOD_NOT_ALLOWED);
    }
    fake.mock.on("POST /messages", |_| (StatusCode::ACCEPTED, "Accepted"));
    let streams = fake.streams("GET");
    (fake, streams)
}

async fn posted(fake: &Fake, session: u32, method: &str) -> broker_tests::mock::Seen {
    let find = || {
        let mut posts = fake.mock.requests("POST /messages").into_iter();
        posts.find(|seen| seen.query == format!("s={session}") && seen.json()["method"] == method)
    };
    eventually(method, async || find().is_some()).await;
    find().unwrap()
}

async fn accept(fake: &Fake, streams: &mut Feeds, session: u32) -> Feed {
    let stream = streams.next().await;
    stream.write(&format!("event: endpoint\ndata: /messages?s={session}\n\n"));
    let initialize = posted(fake, session, "initialize").await;
    stream.send(reply(&initialize, welcome(&initialize)));
    stream
}

#[tokio::test]
async fn the_bridge_falls_back_and_outlives_the_stream() {
    let (fake, mut streams) = old_server();
    let sandbox = Sandbox::new();
    let (args, first) = ([fake.url.as_str()], accept(&fake, &mut streams, 1));
    let (mut host, stream) = tokio::join!(Host::connect(&sandbox, &args), first);
    assert_eq!(fake.seen("server/discover").len(), 1);
    let lost = host.begin_call("lost").await;
    posted(&fake, 1, "tools/call").await;
    stream.notify("notifications/progress", json!({}));
    host.hear("notifications/progress").await;
    drop(stream);
    assert_fails(&host.reply(lost).await, "outcome_unknown", "without a result");

    let call = host.begin_call("next").await;
    let stream = accept(&fake, &mut streams, 2).await;
    let request = posted(&fake, 2, "tools/call").await;
    assert_eq!(request.json()["params"]["name"], "next");
    stream.send(reply(&request, content("done")));
    assert_eq!(text(&host.reply(call).await), "done");
    host.finish().await;
}

#[tokio::test]
async fn the_endpoint_of_a_named_login_gets_the_credential() {
    let (fake, mut streams) = old_server();
    fake.on("*", |_| StatusCode::UNAUTHORIZED);
    let sandbox = fake.logged_in().await;
    fake.remove("*");
    let _open = tokio::join!(Host::connect(&sandbox, &["fake"]), accept(&fake, &mut streams, 1));
    let initialize = posted(&fake, 1, "initialize").await;
    assert_eq!(initialize.header("authorization"), Some("Bearer access-1"));
}

#[tokio::test]
async fn an_endpoint_on_another_origin_is_sent_nothing() {
    let ((fake, mut streams), other) = (old_server(), Mock::start());
    let sandbox = Sandbox::new();
    let mut host = Host::spawn(&sandbox, &[&fake.url]);
    let announce = async {
        let stream = streams.next().await;
        stream.write(&format!("event: endpoint\ndata: {}\n\n", other.url("/messages")));
        stream
    };
    let (reply, _stream) = tokio::join!(host.initialize("2024-11-05"), announce);
    assert_fails(&reply, "refused", "not on its own origin");
    assert!(other.requests("*").is_empty());
}

#[tokio::test]
async fn a_response_that_cannot_be_read_fails_its_call() {
    let ((fake, mut streams), sandbox) = (old_server(), Sandbox::new());
    let (args, first) = ([fake.url.as_str()], accept(&fake, &mut streams, 1));
    let (mut host, stream) = tokio::join!(Host::connect(&sandbox, &args), first);
    let call = host.begin_call("divide").await;
    posted(&fake, 1, "tools/call").await;
    stream.write(&format!("data: {{\"result\":{{\"x\":NaN}},\"id\":{call}}}\n\n"));
    assert_fails(&host.reply(call).await, "outcome_unknown", "not JSON-RPC");
}

#[tokio::test]
async fn a_relative_endpoint_is_resolved_against_the_url_after_redirects() {
    let (fake, sandbox) = (Fake::with_sessions(), Sandbox::new());
    fake.mock.on("POST /a/sse", |_| StatusCode::METHOD_NOT_ALLOWED);
    fake.mock.on("GET /a/sse", |_| Redirect::temporary("/a/sse/"));
    fake.mock.on("GET /a/sse/", |_| as_events("event: endpoint\ndata: messages?s=1\n\n"));
    fake.mock.on("POST /a/sse/messages", |_| (StatusCode::FORBIDDEN, "the right place"));
    let reply = Host::spawn(&sandbox, &[&fake.mock.url("/a/sse")]).initialize("2024-11-05").await;
    assert_fails(&reply, "refused", "the right place");
}
