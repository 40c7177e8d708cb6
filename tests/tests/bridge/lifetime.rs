//! The bridge, its daemon and its host come and go.

use std::fs::File;
use std::time::Duration;

use broker_tests::strict::Knobs;
use broker_tests::{Sandbox, within};
use serde_json::{Value, json};

use crate::fake::Fake;
use crate::host::{Host, assert_fails, text};
use crate::strict::logged_in;

const CALL: &str =
    r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"arguments":{"text":"hello"}}}"#;

#[tokio::test]
async fn it_outlives_a_killed_and_a_stopped_daemon() {
    let (server, sandbox) = logged_in(Knobs::default()).await;
    let mut host = Host::connect(&sandbox, &["strict"]).await;
    host.echo().await;
    sandbox.kill_daemon().await;
    host.echo().await;
    sandbox.stop_daemon().await;
    host.echo().await;
    assert_eq!((server.counts().logins, server.counts().replays), (1, 0));
}

#[tokio::test]
async fn only_a_request_starts_a_stopped_daemon() {
    let fake = Fake::with_sessions();
    let (mut streams, mut calls) = (fake.streams("GET"), fake.streams("tools/call"));
    let (sandbox, mut host) = fake.host().await;
    let stream = streams.next().await;
    stream.write("retry: 10\n\n");
    let cut = host.begin_call("slow").await;
    let _feed = calls.next().await;
    sandbox.stop_daemon().await;
    assert_fails(&host.reply(cut).await, "outcome_unknown", "The outcome is unknown");
    host.notify("notifications/roots/list_changed", json!({})).await;
    assert_eq!(host.ask("ping", json!({})).await["result"], json!({}));
    // Nothing announces that nothing happens. This is time for several tries at the stream.
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(sandbox.daemon_pid().await, None);

    assert_eq!(host.tools().await, ["echo"]);
    let stream = streams.next().await;
    assert_eq!(stream.request.header("mcp-session-id"), Some("session-1"));
    assert_eq!(fake.seen("tools/call").len(), 1);
    sandbox.stop_daemon().await;
    host.finish().await;
    assert_eq!(sandbox.daemon_pid().await, None);
}

#[tokio::test]
async fn when_stdin_ends_each_request_is_still_answered() {
    let fake = Fake::with_sessions();
    let _never = fake.streams("prompts/get");
    let (_sandbox, mut host) = fake.host().await;
    host.begin("prompts/get", json!({})).await;
    host.begin("tools/call", json!({ "arguments": { "text": "quick" } })).await;
    let output = host.bridge.finish().await.success();
    let replies: Vec<Value> = output.stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!((replies.len(), text(&replies[0])), (2, "quick"));
    assert_fails(&replies[1], "outcome_unknown", "stdin ended");
}

#[tokio::test]
async fn it_exits_when_its_host_dies_in_the_middle_of_a_call() {
    use std::process::Stdio;

    use tokio::io::AsyncWriteExt;
    let (fake, sandbox) = (Fake::with_sessions(), Sandbox::new());
    let mut calls = fake.streams("tools/call");
    let mut command = sandbox.brokerctl(&["mcp", &fake.url]);
    let mut bridge = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    bridge.stdin.as_mut().unwrap().write_all(format!("{CALL}\n").as_bytes()).await.unwrap();
    let _feed = calls.next().await;
    drop((bridge.stdin.take(), bridge.stdout.take()));
    assert!(within("the exit", bridge.wait()).await.unwrap().success());
    assert_eq!(fake.seen("DELETE").len(), 1);
}

#[cfg(unix)]
#[tokio::test]
async fn a_signal_ends_the_session_too() {
    use rustix::process::{Pid, Signal, kill_process};
    let fake = Fake::with_sessions();
    let (_sandbox, host) = fake.host().await;
    kill_process(Pid::from_raw(host.bridge.pid() as i32).unwrap(), Signal::TERM).unwrap();
    fake.sees("DELETE").await;
    host.finish().await;
}

#[tokio::test]
async fn files_work_as_stdin_and_stdout_however_they_were_saved() {
    let (fake, sandbox) = (Fake::with_sessions(), Sandbox::new());
    let output = sandbox.home().join("output");
    for input in [CALL.to_owned(), format!("\u{feff}{CALL}\r\n"), format!("\n \t{CALL} \n\n")] {
        let mut command = sandbox.brokerctl(&["mcp", &fake.url]);
        command.stdin(File::open(sandbox.write("input", input)).unwrap());
        let status = command.stdout(File::create(&output).unwrap()).status();
        assert!(within("the exit", status).await.unwrap().success());
        assert_eq!(text(&std::fs::read_to_string(&output).unwrap().parse().unwrap()), "hello");
    }
}
