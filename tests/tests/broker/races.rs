//! A crowd of processes, one login, and a server that revokes it at the first replay.

use std::time::Duration;

use broker_tests::strict::Knobs;
use broker_tests::{Output, Sandbox, Strict, eventually};
use futures_util::future::join_all;

use crate::support::{NAME, logged_in_with};

const PROCESSES: usize = 64;
const ROUNDS: u64 = 10;

async fn slow_server(lifetime: u64) -> (Strict, Sandbox) {
    logged_in_with(Knobs { lifetime, delay: Duration::from_millis(200), ..Knobs::default() }).await
}

/// Asserts that each process gets a good token, from one refresh. Returns that token.
async fn race(server: &Strict, process: impl AsyncFn() -> Output) -> String {
    let before = server.counts().token_requests;
    let mut tokens = join_all((0..PROCESSES).map(|_| async {
        let token = process().await.success().line();
        assert!(server.accepts(&token), "{:?}", server.counts());
        token
    }))
    .await;
    assert_eq!((server.counts().token_requests - before, server.counts().replays), (1, 0));
    tokens.remove(0)
}

async fn expiry(server: &Strict, token: &str) {
    eventually("the token's end", async || !server.accepts(token)).await;
}

#[tokio::test]
async fn a_crowd_shares_one_refresh_at_each_expiry() {
    let (server, sandbox) = slow_server(3600).await;
    let mut token = sandbox.token(NAME).await;
    for _ in 0..ROUNDS {
        // The token that expires is brief and the crowd's is long, so no load can add an expiry.
        server.set(|knobs| knobs.lifetime = 1);
        let mut brief = String::new();
        eventually("a brief token that arrives alive", async || {
            brief = sandbox.run_with_input(&["token", NAME, "--rejected"], &token).await.line();
            !brief.is_empty()
        })
        .await;
        server.set(|knobs| knobs.lifetime = 3600);
        expiry(&server, &brief).await;
        token = race(&server, async || sandbox.run(&["token", NAME]).await).await;
    }
}

#[tokio::test]
async fn a_crowd_that_reports_one_rejection_shares_one_refresh() {
    let (server, sandbox) = slow_server(3600).await;
    let mut token = sandbox.token(NAME).await;
    for _ in 0..ROUNDS {
        server.expire_access_tokens();
        token = race(&server, async || {
            sandbox.run_with_input(&["token", NAME, "--rejected"], &token).await
        })
        .await;
    }
    assert_eq!(server.counts().refreshes, ROUNDS);
}

#[tokio::test]
#[ignore = "takes half a minute"]
async fn three_second_tokens_cost_one_refresh_each() {
    let (server, sandbox) = slow_server(3).await;
    let mut token = sandbox.token(NAME).await;
    let before = server.counts().refreshes;
    for _ in 0..ROUNDS {
        expiry(&server, &token).await;
        token = race(&server, async || sandbox.run(&["token", NAME]).await).await;
    }
    assert_eq!(server.counts().refreshes - before, ROUNDS);
}

#[tokio::test]
async fn a_crowd_that_finds_no_daemon_starts_one_and_shares_one_refresh() {
    let (server, sandbox) = slow_server(3600).await;
    sandbox.kill_daemon().await;
    race(&server, async || sandbox.run(&["token", NAME]).await).await;
}
