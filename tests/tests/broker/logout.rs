use broker_client::GrantState;
use broker_tests::strict::{Knobs, Step, When};
use broker_tests::{Sandbox, Strict, browser, eventually};

use crate::support::*;

/// A restarted daemon tries any refresh token that it finds, so silence shows that none is stored.
async fn assert_erased(server: &Strict, sandbox: &Sandbox) {
    assert_login_required(sandbox).await;
    sandbox.stop_daemon().await;
    let before = server.counts().requests;
    assert_login_required(sandbox).await;
    assert_eq!(server.counts().requests, before);
}

#[tokio::test]
async fn logout_erases_and_revokes_and_keeps_the_registration() {
    let (server, sandbox) = logged_in().await;
    let token = sandbox.token(NAME).await;
    sandbox.run(&["logout", NAME]).await.success().says("revoked");
    assert!(!server.accepts(&token) && server.live_refresh_tokens().is_empty());
    assert_erased(&server, &sandbox).await;
    sandbox.login(&[NAME]).await.success();
    assert_serves(&server, &sandbox).await;
}

#[tokio::test]
async fn logout_during_a_refresh_leaves_no_token_here_or_there() {
    const TOKEN_BYTES: usize = 16 * 1024;
    for when in [When::Before, When::After] {
        let (server, sandbox) =
            logged_in_with(Knobs { refresh_token_bytes: TOKEN_BYTES, ..Knobs::default() }).await;
        let (caller, gate) = held_refresh(&server, &sandbox, when).await;
        let logout = sandbox.spawn(&["logout", NAME]);
        assert_eq!(caller.finish().await.exits(3).stdout, "");
        gate.open();
        logout.finish().await.success();
        eventually("the revocation", async || server.live_refresh_tokens().is_empty()).await;
        assert_erased(&server, &sandbox).await;
        let stored: u64 =
            grant_files(&sandbox).iter().map(|file| file.metadata().unwrap().len()).sum();
        assert!((1..TOKEN_BYTES as u64).contains(&stored), "{stored}");
    }
}

#[tokio::test]
async fn a_failed_revocation_exits_1_and_undoes_nothing() {
    let (server, sandbox) = logged_in().await;
    server.set(|knobs| knobs.fail_status = Some(503));
    sandbox.run(&["logout", NAME]).await.exits(1).says("503");
    assert_erased(&server, &sandbox).await;
}

#[tokio::test]
async fn logout_cancels_a_pending_login() {
    let (server, sandbox) = logged_in().await;
    let mut login = sandbox.start_login(&[NAME]);
    let url = login.url().await;
    sandbox.run(&["logout", NAME]).await.success();
    login.finish().await.exits(1);
    assert_ne!(browser::visit(&url).await.status, Some(200));
    assert_erased(&server, &sandbox).await;
}

#[tokio::test]
async fn logout_during_a_code_exchange_stores_nothing() {
    let (server, sandbox) = logged_in().await;
    let gate = server.hold(Step::Exchange, When::After);
    let login = sandbox.spawn(&["login", NAME]);
    gate.reached().await;
    let logout = sandbox.spawn(&["logout", NAME]);
    eventually("the logout", async || sandbox.grant(NAME).await.state == GrantState::Required)
        .await;
    gate.open();
    logout.finish().await.success();
    login.finish().await.exits(1);
    assert_erased(&server, &sandbox).await;
}

#[tokio::test]
async fn logout_all_forget_keeps_nothing() {
    let (server, sandbox) = logged_in().await;
    sandbox.login(&[&server.connection(1)]).await.success();
    sandbox.run(&["logout", "--all", "--forget"]).await.success();
    sandbox.run(&["status"]).await.success().prints("No logins yet");
    assert_eq!((grant_files(&sandbox).len(), server.counts().revocations), (0, 2));
}

#[tokio::test]
async fn a_503_is_no_revocation_whatever_its_body_says() {
    let (mock, sandbox) = (broker_tests::Mock::oauth(), Sandbox::new());
    sandbox.login(&[&mock.url("/mcp"), "--name", NAME]).await.success();
    let outage = (http::StatusCode::SERVICE_UNAVAILABLE, r#"{"error":"invalid_token"}"#);
    mock.on("/revoke", move |_| outage);
    sandbox.run(&["logout", NAME]).await.exits(1).says("revocation failed");
}
