//! Sessions and streams of Streamable HTTP.

use axum::Json;
use axum::response::IntoResponse;
use broker_tests::{Sandbox, eventually};
use http::StatusCode;
use serde_json::json;

use crate::fake::{Fake, as_events, content, refusal, reply};
use crate::host::{Host, assert_fails, text};

#[tokio::test]
async fn the_session_and_revision_go_with_each_request_and_the_session_is_ended() {
    let (fake, sandbox) = (Fake::with_sessions(), Sandbox::new());
    let mut host = Host::spawn(&sandbox, &[&fake.url]);
    let welcome = host.initialize("2025-06-18").await;
    assert_eq!(welcome["result"]["capabilities"]["tools"]["listChanged"], true);
    host.echo().await;
    fake.sees("GET").await;
    host.finish().await;
    for method in ["notifications/initialized", "GET", "tools/call", "DELETE"] {
        let [seen] = &fake.seen(method)[..] else { panic!("not one {method}") };
        assert_eq!(seen.header("mcp-session-id"), Some("session-1"));
        assert_eq!(seen.header("mcp-protocol-version"), Some("2025-06-18"));
    }
}

#[tokio::test]
async fn a_forgotten_session_is_replaced_once_for_all_its_calls() {
    for gone in [(StatusCode::NOT_FOUND, ""), (StatusCode::BAD_REQUEST, "No valid Session ID")] {
        let fake = Fake::with_sessions();
        fake.result("logging/setLevel", json!({}));
        fake.result("resources/subscribe", json!({}));
        fake.on("tools/call", move |seen| match seen.header("mcp-session-id") {
            Some("session-1") => gone.into_response(),
            _ => Json(reply(seen, content("done"))).into_response(),
        });
        let (_sandbox, mut host) = fake.host().await;
        host.ask("logging/setLevel", json!({ "level": "debug" })).await;
        host.ask("resources/subscribe", json!({ "uri": "a:b" })).await;
        for call in [host.begin_call("a").await, host.begin_call("b").await] {
            assert_eq!(text(&host.reply(call).await), "done");
        }
        let [first, second] = &fake.seen("initialize")[..] else { panic!("not two handshakes") };
        assert_eq!(first.json()["params"], second.json()["params"]);
        assert_ne!(first.json()["id"], second.json()["id"]);
        assert_eq!(second.header("mcp-session-id"), None);
        for method in ["notifications/initialized", "logging/setLevel", "resources/subscribe"] {
            assert_eq!(fake.sees(method).await.header("mcp-session-id"), Some("session-2"));
        }
        host.finish().await;
    }
}

#[tokio::test]
async fn a_refused_call_is_retried_only_once_and_only_for_a_lost_session() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    fake.on("tools/call", |_| (StatusCode::BAD_REQUEST, "bad arguments"));
    assert_fails(&host.try_echo().await, "refused", "bad arguments");
    assert_eq!(fake.seen("tools/call").len(), 1);
    fake.on("tools/call", |_| StatusCode::NOT_FOUND);
    assert_fails(&host.try_echo().await, "unavailable", "404");
    assert_eq!(fake.seen("tools/call").len(), 3);
}

#[tokio::test]
async fn a_400_about_an_argument_keeps_the_session() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    for (code, said) in [(-32000, "session_name is required"), (-32602, "session is required")] {
        fake.on("tools/call", move |seen| {
            (StatusCode::BAD_REQUEST, Json(refusal(seen, code, said)))
        });
        assert_eq!(host.try_echo().await["error"]["message"], said);
    }
    assert_eq!((fake.seen("tools/call").len(), fake.seen("initialize").len()), (2, 1));
}

#[tokio::test]
async fn a_subscription_that_a_new_session_fails_is_dropped() {
    for status in [StatusCode::NOT_FOUND, StatusCode::INTERNAL_SERVER_ERROR] {
        let fake = Fake::with_sessions();
        fake.result("resources/subscribe", json!({}));
        let (_sandbox, mut host) = fake.host().await;
        host.ask("resources/subscribe", json!({ "uri": "a:b" })).await;
        fake.on("resources/subscribe", move |_| status);
        for lost in ["session-1", "session-2"] {
            fake.refuse_calls_in(lost);
            host.echo().await;
        }
        assert_eq!((fake.seen("resources/subscribe").len(), fake.seen("initialize").len()), (2, 3));
        host.finish().await.says("dropped the host's earlier resources/subscribe a:b");
    }
}

#[tokio::test]
async fn the_get_stream_is_resumed_after_the_pause_that_it_asks_for() {
    let fake = Fake::with_sessions();
    let mut streams = fake.streams("GET");
    let (_sandbox, mut host) = fake.host().await;
    let first = streams.next().await;
    first.write(
        "retry: 700\nid: e1\ndata: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/a\"}\n\n",
    );
    host.hear("notifications/a").await;
    let cut = std::time::Instant::now();
    drop(first);
    let second = streams.next().await;
    assert!(cut.elapsed().as_millis() >= 700);
    assert_eq!(second.request.header("last-event-id"), Some("e1"));
    second.notify("notifications/b", json!({}));
    host.hear("notifications/b").await;
}

#[tokio::test]
async fn a_calls_stream_is_resumed_and_the_call_is_not_sent_again() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    fake.sees("GET").await;
    let mut streams = fake.streams("GET");
    fake.on("tools/call", |_| as_events("id: 0\nretry: 10\ndata:\n\n"));
    let (start, call) = (std::time::Instant::now(), host.begin_call("slow").await);
    for poll in 0..8 {
        let stream = streams.next().await;
        assert_eq!(stream.request.header("last-event-id"), Some(&*poll.to_string()));
        stream.write(&format!("id: {}\ndata:\n\n", poll + 1));
    }
    assert!(start.elapsed().as_millis() >= 700, "empty streams did not slow the polling");
    streams.next().await.send(reply(&fake.sees("tools/call").await, content("done")));
    assert_eq!(text(&host.reply(call).await), "done");
    assert_eq!(fake.seen("tools/call").len(), 1);
}

#[tokio::test]
async fn a_resumption_that_fails_leaves_the_outcome_unknown() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    fake.on("tools/call", |_| as_events("id: 0\nretry: 10\ndata:\n\n"));
    for (index, status) in [404, 503, 200].into_iter().enumerate() {
        fake.on("GET", move |_| (StatusCode::from_u16(status).unwrap(), as_events("")));
        assert_fails(&host.try_echo().await, "outcome_unknown", "without a result");
        assert_eq!(fake.seen("tools/call").len(), index + 1);
    }
}

#[tokio::test]
async fn a_404_to_the_first_get_means_no_stream() {
    let fake = Fake::with_sessions();
    fake.on("GET", |_| StatusCode::NOT_FOUND);
    let (_sandbox, mut host) = fake.host().await;
    fake.sees("GET").await;
    for _ in 0..20 {
        host.echo().await;
    }
    assert_eq!((fake.seen("GET").len(), fake.seen("initialize").len()), (1, 1));
}

#[tokio::test]
async fn an_idle_host_hears_of_the_tools_of_a_restarted_server() {
    let fake = Fake::with_sessions();
    let mut streams = fake.streams("GET");
    let (_sandbox, mut host) = fake.host().await;
    assert_eq!(host.tools().await, ["echo"]);
    let stream = streams.next().await;
    fake.list_tools(&["new"]);
    fake.on("GET", |_| StatusCode::NOT_FOUND);
    drop(stream);
    host.hear_of_tools(&["new"]).await;
    assert_eq!(fake.seen("initialize").len(), 2);
}

#[tokio::test]
async fn requests_of_two_sessions_with_one_id_get_their_own_answers() {
    let fake = Fake::with_sessions();
    let mut streams = fake.streams("GET");
    fake.refuse_calls_in("session-1");
    let (_sandbox, mut host) = fake.host().await;
    let question = json!({ "jsonrpc": "2.0", "id": 0, "method": "elicitation/create" });
    let old_stream = streams.next().await;
    old_stream.send(question.clone());
    let old = host.hear("elicitation/create").await;
    host.echo().await;
    let new_stream = streams.next().await;
    new_stream.send(question);
    let new = host.hear("elicitation/create").await;
    host.respond(&old, json!({ "for": "session-1" })).await;
    host.respond(&new, json!({ "for": "session-2" })).await;
    eventually("both answers", async || fake.seen("response").len() == 2).await;
    for answer in fake.seen("response") {
        assert_eq!(answer.json()["id"], 0);
        assert_eq!(answer.json()["result"]["for"].as_str(), answer.header("mcp-session-id"));
    }
}
