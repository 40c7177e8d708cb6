//! Clients that send too much, too slowly, or never read. The daemon runs under a memory cap.

use std::time::Duration;

use broker_client::ErrorCode;
use broker_tests::{Output, Sandbox, Strict, binaries, eventually};
use futures_util::future::join_all;
use tokio::io::AsyncWriteExt;

use super::{allow_many_descriptors, ask, connect, memory_kib, token_request};
use crate::support::*;

const MEMORY_CAP_KIB: u64 = 128 * 1024;

struct Capped {
    server: Strict,
    sandbox: Sandbox,
    pid: u32,
}

impl Capped {
    async fn start(descriptors: u32) -> Self {
        allow_many_descriptors();
        let (server, sandbox) = (Strict::start(), Sandbox::new());
        let start =
            format!("ulimit -d {MEMORY_CAP_KIB}; ulimit -n {descriptors}; \"$0\" daemon start");
        Output::of(sandbox.command("sh").args(["-ec", &start]).arg(&binaries().brokerctl))
            .await
            .success();
        let pid = sandbox.daemon_pid().await.unwrap();
        log_in(&server, &sandbox).await;
        Self { server, sandbox, pid }
    }

    /// The same daemon still takes a new caller, and has the descriptors and memory for a rotation.
    async fn assert_unharmed(&self) {
        assert!(self.server.accepts(&rotate(&self.sandbox).await.success().line()));
        assert_eq!(self.sandbox.daemon_pid().await, Some(self.pid));
    }
}

#[tokio::test]
async fn oversized_nested_and_malformed_requests_are_refused() {
    let capped = Capped::start(1024).await;
    let huge_header =
        format!("GET /v1/status HTTP/1.1\r\nHost: localhost\r\nX: {}\r\n\r\n", "x".repeat(2 << 20));
    for (request, status) in [
        (token_request(&format!(r#"{{"target":"{}"}}"#, "x".repeat(8 << 20))), 413),
        (token_request(&format!(r#"{{"target":{}"#, "[".repeat(100_000))), 400),
        (token_request(&format!(r#"{{"unknown":{}"#, "[".repeat(100_000))), 400),
        (token_request("{"), 400),
        (huge_header, 431),
        ("\0\0\0\r\n\r\n".into(), 400),
    ] {
        let answer = ask(&mut connect(&capped.sandbox).await, &request).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{}: {answer}", &request[..7]);
    }
    capped.assert_unharmed().await;
}

#[tokio::test]
async fn stalled_clients_stop_nobody_and_stay_within_the_memory_cap() {
    let capped = Capped::start(1024).await;
    let request = token_request(&" ".repeat(500 * 1024));
    // Together they offer more than the cap.
    let stalls =
        [0, 20, request.len() - 1, request.len() - 1].repeat(200).into_iter().map(async |sent| {
            let mut stream = connect(&capped.sandbox).await;
            let write = stream.write_all(&request.as_bytes()[..sent]);
            let _ = tokio::time::timeout(Duration::from_secs(2), write).await;
            stream
        });
    let _stalled = join_all(stalls).await;
    capped.assert_unharmed().await;
}

#[tokio::test]
#[ignore = "takes 30 s"]
async fn a_body_that_never_ends_is_refused() {
    let capped = Capped::start(1024).await;
    let request = token_request("{}");
    let answer = ask(&mut connect(&capped.sandbox).await, &request[..request.len() - 1]).await;
    assert!(answer.starts_with("HTTP/1.1 503"), "{answer}");
    capped.assert_unharmed().await;
}

#[tokio::test]
async fn more_idle_connections_than_descriptors_stop_nobody() {
    let capped = Capped::start(128).await;
    let _idle = join_all((0..300).map(|_| connect(&capped.sandbox))).await;
    capped.assert_unharmed().await;
    assert_survives_restart(&capped.server, &capped.sandbox).await;
}

#[tokio::test]
async fn a_subscriber_that_never_reads_stops_nobody_and_grows_nothing() {
    let capped = Capped::start(1024).await;
    let mut subscriber = connect(&capped.sandbox).await;
    let answer = ask(&mut subscriber, "GET /v1/events HTTP/1.1\r\nHost: localhost\r\n\r\n").await;
    assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");

    // Each logout is an event that carries this URL.
    let url = format!("{}/{}", capped.server.connection(1), "x".repeat(12_000));
    let client = capped.sandbox.client();
    log_in_by_library(&client, &url, "long").await;
    let publish = async |events| {
        for _ in 0..events {
            client.logout("long").await.unwrap();
        }
        memory_kib(capped.pid)
    };
    let (early, late) = (publish(300).await, publish(600).await);
    assert!(late < early + 3000, "{early} KiB, then {late} KiB");
    capped.assert_unharmed().await;
}

#[tokio::test]
async fn pending_logins_are_limited() {
    let capped = Capped::start(1024).await;
    let (client, mut pending) = (capped.sandbox.client(), Vec::new());
    let error = loop {
        assert!(pending.len() <= 256);
        match client.start_login(capped.server.connection(pending.len() + 1)).await {
            Ok(login) => pending.push(login),
            Err(error) => break error,
        }
    };
    assert!(error.code() == Some(ErrorCode::Unavailable) && pending.len() >= 8, "{error}");
    capped.assert_unharmed().await;
    client.cancel_login(&pending[0].id).await.unwrap();
    eventually("room for a login", async || client.start_login(NAME).await.is_ok()).await;
}

#[tokio::test]
async fn a_frozen_daemon_with_a_full_queue_makes_no_caller_hang() {
    use rustix::process::Signal;

    let (_server, sandbox) = logged_in().await;
    let (pid, socket) = (sandbox.start_daemon().await, sandbox.broker_home().socket());
    super::signal(pid, Signal::STOP);
    while tokio::net::UnixStream::connect(&socket).await.is_ok() {}
    let output = sandbox.run(&["token", NAME, "--timeout", "1"]).await;
    super::signal(pid, Signal::CONT);
    output.exits(4);
}
