//! `kill -9` at each step that a server can see. The simulation covers the steps between them.

use std::time::Duration;

use broker_client::GrantState;
use broker_tests::strict::{Knobs, Step, When};
use broker_tests::{Sandbox, Strict, browser, eventually};
use futures_util::future::join_all;

use crate::support::*;

const LOGIN_STEPS: [(Step, When); 6] = [
    (Step::Call, When::Before),
    (Step::Discover, When::After),
    (Step::Register, When::After),
    (Step::Authorize, When::After),
    (Step::Exchange, When::Before),
    (Step::Exchange, When::After),
];

async fn crash_a_login(server: &Strict, sandbox: &Sandbox, step: Step, when: When) {
    let gate = server.hold(step, when);
    let login = sandbox.spawn(&["login", &server.resource(), "--name", NAME]);
    gate.reached().await;
    // The caller goes first, or it would ask a new daemon.
    login.kill().await;
    sandbox.kill_daemon().await;
    gate.lose();
}

#[tokio::test]
async fn a_crash_in_a_first_login_leaves_nothing_in_the_way() {
    join_all(LOGIN_STEPS.map(async |(step, when)| {
        let (server, sandbox) = (Strict::start(), Sandbox::new());
        crash_a_login(&server, &sandbox, step, when).await;
        sandbox.run(&["token", &server.resource()]).await.exits(3);
        log_in(&server, &sandbox).await;
        assert_survives_restart(&server, &sandbox).await;
    }))
    .await;
}

#[tokio::test]
async fn a_crash_in_a_second_login_leaves_the_first() {
    let steps = LOGIN_STEPS.into_iter().filter(|(step, _)| *step != Step::Register);
    join_all(steps.map(async |(step, when)| {
        let (server, sandbox) = logged_in().await;
        crash_a_login(&server, &sandbox, step, when).await;
        assert_survives_restart(&server, &sandbox).await;
    }))
    .await;
}

#[tokio::test]
async fn a_login_is_on_disk_once_the_page_says_so() {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    let mut login = sandbox.start_login(&[&server.resource(), "--name", NAME]);
    assert_eq!(browser::visit(&login.url().await).await.status, Some(200));
    sandbox.kill_daemon().await;
    assert_serves(&server, &sandbox).await;
}

async fn crash_a_refresh(knobs: Knobs, when: When) -> (Strict, Sandbox) {
    let (server, sandbox) = logged_in_with(knobs).await;
    let (caller, gate) = held_refresh(&server, &sandbox, when).await;
    caller.kill().await;
    sandbox.kill_daemon().await;
    gate.lose();
    (server, sandbox)
}

#[tokio::test]
async fn a_crash_before_the_server_rotates_loses_nothing() {
    let (server, sandbox) = crash_a_refresh(Knobs::default(), When::Before).await;
    assert_serves(&server, &sandbox).await;
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
async fn a_crash_after_the_server_rotates_is_mended_at_start_within_a_grace_window() {
    let knobs = Knobs { grace: Duration::from_secs(600), ..Knobs::default() };
    let (server, sandbox) = crash_a_refresh(knobs, When::After).await;
    sandbox.start_daemon().await;
    eventually("a resend that no caller asked for", async || server.counts().replays == 1).await;
    assert_serves(&server, &sandbox).await;
}

#[tokio::test]
async fn a_crash_after_the_server_rotates_with_no_grace_says_that_an_answer_was_lost() {
    let (_server, sandbox) = crash_a_refresh(Knobs::default(), When::After).await;
    let reason = assert_login_required(&sandbox).await;
    assert!(reason.contains("lost"), "{reason}");
}

#[tokio::test]
async fn a_rotation_is_on_disk_once_its_token_is_handed_out() {
    let (server, sandbox) = logged_in().await;
    for _ in 0..5 {
        sandbox.kill_daemon().await;
        assert_serves(&server, &sandbox).await;
    }
    assert_eq!((server.counts().refreshes, server.counts().replays), (5, 0));
}

#[tokio::test]
async fn a_killed_caller_does_not_cancel_its_refresh() {
    let (server, sandbox) = logged_in().await;
    let (caller, gate) = held_refresh(&server, &sandbox, When::After).await;
    caller.kill().await;
    sandbox.grant(NAME).await;
    gate.open();
    eventually("the rotation", async || sandbox.grant(NAME).await.refreshed_at.is_some()).await;
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
async fn a_crash_in_a_logout_brings_no_token_back() {
    join_all([When::Before, When::After].map(async |when| {
        let (server, sandbox) = logged_in().await;
        let gate = server.hold(Step::Revoke, when);
        let logout = sandbox.spawn(&["logout", NAME]);
        gate.reached().await;
        sandbox.kill_daemon().await;
        gate.lose();
        logout.finish().await.exits(1);
        assert_eq!(sandbox.grant(NAME).await.state, GrantState::Required);
        assert_login_required(&sandbox).await;
        assert_eq!(server.counts().refreshes, 0);
    }))
    .await;
}
