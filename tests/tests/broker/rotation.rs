//! When the daemon refreshes, and when it must not.

use broker_tests::strict::{Knobs, When};
use broker_tests::{Sandbox, Strict, eventually};

use crate::support::*;

#[tokio::test]
async fn a_restart_costs_one_refresh_and_no_browser() {
    let (server, sandbox) = logged_in().await;
    assert_serves(&server, &sandbox).await;
    let before = server.counts();
    assert_eq!(before.refreshes, 0);
    sandbox.stop_daemon().await;
    sandbox.run(&["status"]).await.success().prints("authorized");
    assert_eq!(server.counts(), before);

    assert_serves(&server, &sandbox).await;
    assert_serves(&server, &sandbox).await;
    assert_eq!((server.counts().requests, server.counts().refreshes), (before.requests + 1, 1));
    assert_eq!(sandbox.browser_visits().len(), 1);
}

#[tokio::test]
async fn with_no_grant_token_names_the_login_command_and_sends_nothing() {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    let url = server.resource();
    let output =
        sandbox.run(&["token", &url]).await.exits(3).says(&format!("brokerctl login {url}"));
    assert_eq!((output.stdout.as_str(), server.counts().requests), ("", 0));
    assert!(sandbox.browser_visits().is_empty());
}

#[tokio::test]
async fn one_connections_token_is_not_given_for_another() {
    let (server, sandbox) = logged_in().await;
    sandbox.run(&["token", &server.connection(1)]).await.exits(3);
    assert!(server.accepts(&sandbox.token(&format!("{}/below", server.resource())).await));
}

#[tokio::test]
async fn a_stale_rejection_gets_the_newer_token_without_a_refresh() {
    let (server, sandbox) = logged_in().await;
    let old = sandbox.token(NAME).await;
    let new = rotate(&sandbox).await.success().line();
    assert_eq!(
        sandbox.run_with_input(&["token", NAME, "--rejected"], &old).await.success().line(),
        new
    );
    assert_eq!(server.counts().refreshes, 1);
}

#[tokio::test]
async fn a_min_ttl_above_the_lifetime_refreshes_nothing() {
    let (server, sandbox) = logged_in().await;
    sandbox.run(&["token", NAME, "--min-ttl", "3601"]).await.exits(2).says("3600");
    sandbox.run(&["token", NAME, "--min-ttl", "600"]).await.success();
    assert_eq!(server.counts().refreshes, 0);
}

#[tokio::test]
async fn forced_refreshes_stop_at_twenty_a_minute() {
    let (server, sandbox) = logged_in().await;
    let client = sandbox.client();
    let mut token = client.token(NAME).await.unwrap().access_token;
    for _ in 0..20 {
        token = client.token(rejection(NAME, token.expose())).await.unwrap().access_token;
    }
    assert!(client.token(rejection(NAME, token.expose())).await.unwrap_err().is_temporary());
    assert_eq!(server.counts().refreshes, 20);
}

#[tokio::test]
async fn an_idle_daemon_lets_a_token_expire() {
    let (server, sandbox) = logged_in_with(Knobs { lifetime: 2, ..Knobs::default() }).await;
    let token = sandbox.token(NAME).await;
    let before = server.counts();
    eventually("the token's end", async || !server.accepts(&token)).await;
    assert_eq!(server.counts(), before);
}

#[tokio::test]
async fn a_refused_grant_is_tried_again_only_after_a_restart() {
    let (server, sandbox) = logged_in().await;
    server.widen(&server.resource());
    rotate(&sandbox).await.exits(3);
    let before = server.counts().token_requests;
    assert!(assert_login_required(&sandbox).await.contains("invalid_grant"));
    assert_eq!(server.counts().token_requests, before);

    sandbox.stop_daemon().await;
    assert_login_required(&sandbox).await;
    assert_login_required(&sandbox).await;
    assert_eq!(server.counts().token_requests, before + 1);

    sandbox.login(&["--needed"]).await.success();
    assert_serves(&server, &sandbox).await;
}

#[tokio::test]
async fn a_hung_server_delays_neither_status_nor_another_grant() {
    let (server, sandbox) = logged_in().await;
    sandbox.login(&[&server.connection(1), "--name", "other"]).await.success();
    let (caller, gate) = held_refresh(&server, &sandbox, When::Before).await;
    sandbox.run(&["status"]).await.success().prints(NAME);
    assert!(server.accepts_at(&server.connection(1), &sandbox.token("other").await));
    gate.open();
    assert!(server.accepts(&caller.finish().await.success().line()));
}

#[tokio::test]
async fn a_16_kb_refresh_token_is_stored() {
    let (server, sandbox) =
        logged_in_with(Knobs { refresh_token_bytes: 16 * 1024, ..Knobs::default() }).await;
    rotate(&sandbox).await.success();
    assert_survives_restart(&server, &sandbox).await;
}
