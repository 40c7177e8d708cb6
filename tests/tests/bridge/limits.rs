//! Junk, oversized messages and streams without end each get a bounded, clear result.

use axum::Json;
use broker_client::proto::send::MAX_BODY_BYTES;
use broker_tests::Sandbox;
use serde_json::{Value, json};

use crate::fake::{Fake, as_events, content, endless, reply};
use crate::host::{Host, assert_fails, text};

#[tokio::test]
async fn junk_is_noted_and_answered_only_when_it_has_an_id() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    let nested = "[".repeat(100_000);
    for junk in
        ["hello", "{", "[]", "[1]", "42", "\x1b[2J\0", r#"{"id":null,"method":"a"}"#, &nested]
    {
        host.bridge.send(junk).await;
    }
    for (id, junk) in [
        ("a", r#"{"id":"a","method":7}"#),
        ("b", r#"{"params":{"id":"x",oops},"method":"m","id":"b"}"#),
        ("c", r#"{"jsonrpc":"2.0","id":"c","method":"m","params":{"cut":"sho"#),
    ] {
        host.bridge.send(junk).await;
        assert_eq!(host.reply(id).await["error"]["code"], -32600);
    }
    // Nobody reads stderr meanwhile, so notes without a limit would block the bridge.
    host.bridge.send(&"junk\n".repeat(5000)).await;
    host.echo().await;
    let output = host.finish().await.says("not valid JSON-RPC").says("further notes are left out");
    assert!(output.stdout.is_empty() && !output.stderr.contains('\x1b'));
    assert_eq!(fake.mock.requests("POST /mcp").len(), 3);
}

#[tokio::test]
async fn an_oversized_request_is_refused_under_the_id_at_its_end() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    let padding = "x".repeat(MAX_BODY_BYTES);
    let line =
        format!(r#"{{"method":"tools/call","params":{{"id":1,"a":"\"}}{padding}"}},"id":"big"}}"#);
    host.bridge.send(&line).await;
    let reply = host.reply("big").await;
    assert!(reply["error"]["message"].as_str().unwrap().contains("larger than 64 MiB"), "{reply}");
    host.echo().await;
    assert_eq!(fake.seen("tools/call").len(), 1);
}

#[tokio::test]
async fn an_answer_without_end_is_cut_off() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    fake.on("tools/call", |_| endless("{\"result\":\"", "x"));
    assert_fails(&host.try_echo().await, "outcome_unknown", "larger than 64 MiB");
    fake.on("tools/call", |_| as_events(endless("id: 1\n\ndata: ", "x")));
    assert_fails(&host.try_echo().await, "outcome_unknown", "larger than 64 MiB");
    fake.on("tools/call", |_| as_events(endless("", &format!(":{}\n", "x".repeat(60_000)))));
    assert_fails(&host.try_echo().await, "outcome_unknown", "256 MiB");
    assert!(fake.seen("GET").iter().all(|seen| seen.header("last-event-id").is_none()));
    assert_eq!(host.tools().await, ["echo"]);
}

#[tokio::test]
async fn notifications_without_end_are_cut_off() {
    const NOTIFICATION: &str = r#"{"jsonrpc":"2.0","method":"n"}"#;
    let fake = Fake::with_sessions();
    fake.on("tools/call", |_| as_events(endless("", &format!("data: {NOTIFICATION}\n\n"))));
    let (_sandbox, mut host) = fake.host().await;
    host.begin_call("chatty").await;
    for _ in 0..100_000 {
        assert_eq!(host.bridge.line().await, NOTIFICATION);
    }
    assert_fails(&host.bridge.line().await.parse().unwrap(), "outcome_unknown", "100000 messages");
    fake.on("tools/call", |_| as_events(endless("", "data: {\"method\":\"invalid\"}\n\n")));
    assert_fails(&host.try_echo().await, "outcome_unknown", "100000 messages");
}

#[tokio::test]
async fn a_stream_that_never_brings_a_result_times_out_and_is_cancelled() {
    let (fake, sandbox) = (Fake::with_sessions(), Sandbox::new());
    let mut calls = fake.streams("tools/call");
    sandbox.start_daemon().await;
    let mut host = Host::connect(&sandbox, &[&fake.url, "--timeout", "3"]).await;
    let call = host.begin_call("slow").await;
    let feed = calls.next().await;
    assert_fails(&host.reply(call).await, "outcome_unknown", "within 3 s");
    assert_eq!(fake.sees("notifications/cancelled").await.json()["params"]["requestId"], call);
    feed.closed().await;
}

#[tokio::test]
async fn a_burst_of_requests_waits_its_turn() {
    let fake = Fake::with_sessions();
    fake.on("tools/call", |seen| Json(reply(seen, content(&seen.json()["id"].to_string()))));
    let (_sandbox, mut host) = fake.host().await;
    let mut calls = Vec::new();
    for _ in 0..600 {
        calls.push(host.begin_call("id").await);
    }
    for call in calls {
        assert_eq!(text(&host.reply(call).await), call.to_string());
    }
    host.finish().await;
}

#[tokio::test]
async fn a_ping_does_not_wait_for_a_turn() {
    let fake = Fake::with_sessions();
    let mut calls = fake.streams("tools/call");
    let (_sandbox, mut host) = fake.host().await;
    let mut running = Vec::new();
    for _ in 0..128 {
        host.begin_call("slow").await;
        running.push(calls.next().await);
    }
    assert_eq!(host.ask("ping", json!({})).await["result"], json!({}));
}

#[tokio::test]
async fn the_time_out_covers_the_wait_for_a_turn() {
    let (fake, sandbox) = (Fake::with_sessions(), Sandbox::new());
    let _calls = fake.streams("tools/call");
    sandbox.start_daemon().await;
    let mut host = Host::connect(&sandbox, &[&fake.url, "--timeout", "3"]).await;
    // In turns of 128 that each take the whole time-out, this would outlast the test's patience.
    host.send((1000..4000).map(|id| json!({ "id": id, "method": "tools/call" })).collect()).await;
    let replies = host.take(Value::is_array).await;
    for reply in replies.as_array().unwrap() {
        assert!(reply["error"]["message"].as_str().unwrap().contains("within 3 s"), "{reply}");
    }
}

#[tokio::test]
async fn requests_past_the_room_for_them_are_turned_away_at_once() {
    let fake = Fake::with_sessions();
    let _calls = fake.streams("tools/call");
    let (_sandbox, mut host) = fake.host().await;
    let batch = |size| (100..100 + size).map(|id| json!({ "id": id, "method": "a" })).collect();
    let call = host.begin_call("takes room").await;
    for (size, reason, words) in [
        (16_384, "unavailable", "too many requests"),
        (16_385, "refused", "16384 messages at most"),
    ] {
        host.send(batch(size)).await;
        let replies = host.take(Value::is_array).await;
        assert_eq!(replies.as_array().unwrap().len(), size);
        assert_fails(&replies[size - 1], reason, words);
    }
    host.notify("notifications/cancelled", json!({ "requestId": call })).await;
    host.send(batch(100_001)).await;
    host.tools().await;
    assert!(fake.seen("a").is_empty());
    host.finish().await.says("was not relayed");
}

#[tokio::test]
async fn an_id_that_is_still_in_use_is_refused() {
    let fake = Fake::with_sessions();
    let mut calls = fake.streams("tools/call");
    let (_sandbox, mut host) = fake.host().await;
    let call = host.begin_call("first").await;
    host.send(json!({ "jsonrpc": "2.0", "id": call, "method": "tools/call" })).await;
    assert_eq!(host.reply(call).await["error"]["code"], -32600);
    calls.next().await.finish("first");
    assert_eq!(text(&host.reply(call).await), "first");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn memory_goes_back_down_after_large_results() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    let status = format!("/proc/{}/status", host.bridge.pid());
    let kibibytes = || {
        let status = std::fs::read_to_string(&status).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap()
    };
    host.echo().await;
    let before = kibibytes();
    fake.result("tools/call", content(&"x".repeat(5_000_000)));
    for _ in 0..3 {
        assert_eq!(text(&host.try_echo().await).len(), 5_000_000);
    }
    broker_tests::eventually("less memory", async || kibibytes() < before + 2048).await;
}
