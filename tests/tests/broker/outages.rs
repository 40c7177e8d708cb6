//! Slow, failing and silent servers.

use std::time::{Duration, Instant};

use broker_client::GrantState;
use broker_tests::strict::{Knobs, When};
use broker_tests::{Sandbox, Strict, eventually};

use crate::support::*;

async fn assert_resumes(server: &Strict, sandbox: &Sandbox) {
    eventually("service to resume", async || sandbox.run(&["token", NAME]).await.code != Some(4))
        .await;
    assert_serves(server, sandbox).await;
}

#[tokio::test]
async fn no_failing_status_ends_a_login() {
    let outage = async |status| {
        let (server, sandbox) = logged_in().await;
        server.set(|knobs| knobs.fail_status = Some(status));
        rotate(&sandbox).await.exits(4).says(&status.to_string());
        let grant = sandbox.grant(NAME).await;
        assert!(grant.state == GrantState::Authorized && grant.problem.is_some(), "{grant:?}");
        server.set(|knobs| knobs.fail_status = None);
        assert_resumes(&server, &sandbox).await;
        assert_survives_restart(&server, &sandbox).await;
    };
    futures_util::future::join_all([400, 403, 404, 408, 429, 500, 503].map(outage)).await;
}

#[tokio::test]
async fn the_old_token_serves_while_a_refresh_fails() {
    let (server, sandbox) = logged_in().await;
    let token = sandbox.token(NAME).await;
    server.set(|knobs| knobs.fail_status = Some(503));
    eventually("the token to age", async || {
        sandbox.run(&["token", NAME, "--min-ttl", "3599"]).await.code == Some(4)
    })
    .await;
    assert_eq!(sandbox.token(NAME).await, token);
}

#[tokio::test]
async fn an_answer_that_comes_after_the_callers_deadline_is_kept() {
    let (server, sandbox) = logged_in().await;
    let (caller, gate) = held_refresh(&server, &sandbox, When::After).await;
    caller.kill().await;
    sandbox.run(&["token", NAME, "--timeout", "1"]).await.exits(4);
    gate.open();
    assert_serves(&server, &sandbox).await;
    assert_eq!(server.counts().refreshes, 1);
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
#[ignore = "takes 36 s"]
async fn a_36_second_answer_is_kept() {
    let (server, sandbox) = logged_in().await;
    server.set(|knobs| knobs.delay = Duration::from_secs(36));
    rotate(&sandbox).await.exits(4);
    server.set(|knobs| knobs.delay = Duration::ZERO);
    assert_serves(&server, &sandbox).await;
    assert_eq!(server.counts().refreshes, 1);
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
#[ignore = "takes up to two minutes"]
async fn a_minute_of_503_draws_a_handful_of_requests_and_service_resumes() {
    let (server, sandbox) = logged_in().await;
    sandbox.stop_daemon().await;
    server.set(|knobs| knobs.fail_status = Some(503));
    let (start, before, mut callers) = (Instant::now(), server.counts().token_requests, 0);
    while start.elapsed() < Duration::from_secs(60) {
        sandbox.run(&["token", NAME]).await.exits(4);
        callers += 1;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    // Callers that waited out each back-off would be as few as the requests.
    assert!(callers > 50, "{callers}");
    let requests = server.counts().token_requests - before;
    assert!((2..=8).contains(&requests), "{requests}");

    server.set(|knobs| knobs.fail_status = None);
    // The last back-off may be longer than the wait below.
    tokio::time::sleep(Duration::from_secs(10)).await;
    assert_resumes(&server, &sandbox).await;
    assert_eq!((sandbox.browser_visits().len(), server.counts().replays), (1, 0));
}

#[tokio::test]
async fn a_lost_request_is_sent_again_with_no_caller() {
    let (server, sandbox) = logged_in().await;
    let (caller, gate) = held_refresh(&server, &sandbox, When::Before).await;
    caller.kill().await;
    gate.lose();
    eventually("the resend", async || server.counts().refreshes == 1).await;
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
async fn a_lost_answer_is_recovered_within_a_grace_window() {
    let (server, sandbox) =
        logged_in_with(Knobs { grace: Duration::from_secs(60), ..Knobs::default() }).await;
    server.set(|knobs| knobs.drop_answers = 1);
    rotate(&sandbox).await;
    eventually("the resend", async || server.counts().replays == 1).await;
    assert_resumes(&server, &sandbox).await;
    assert_eq!(server.counts().logins_lost, 0);
}

#[tokio::test]
async fn a_lost_answer_with_no_grace_ends_the_login_and_says_why() {
    let (server, sandbox) = logged_in().await;
    server.set(|knobs| knobs.drop_answers = 1);
    rotate(&sandbox).await;
    eventually("the refusal", async || sandbox.grant(NAME).await.state == GrantState::Required)
        .await;
    let reason = assert_login_required(&sandbox).await;
    assert!(reason.contains("lost"), "{reason}");
}

#[tokio::test]
async fn a_daemon_that_is_stopping_resends_after_a_lost_answer() {
    let (server, sandbox) =
        logged_in_with(Knobs { grace: Duration::from_secs(60), ..Knobs::default() }).await;
    server.set(|knobs| knobs.drop_answers = 1);
    let client = sandbox.client();
    client.token(rejection(NAME, &sandbox.token(NAME).await)).await.unwrap_err();
    client.stop_daemon(false).await.unwrap();
    server.set(|knobs| knobs.grace = Duration::ZERO);
    assert_serves(&server, &sandbox).await;
}
