//! What each way of installing has to deliver. `BROKER_TEST_BIN` points it at one.

use broker_client::proto::platform::service;
use broker_tests::Sandbox;

use crate::support::*;

#[tokio::test]
async fn login_token_status_bridge_restart_and_logout() {
    let sandbox = Sandbox::new();
    let server = log_in(&sandbox).await;
    assert_login_kept(&server, &sandbox).await;
    sandbox.run(&["status"]).await.success().prints("authorized");
    sandbox.run(&["log"]).await.success().prints("brokerctl");

    let mut host = Host::start(&sandbox).await;
    host.assert_tool_works().await;
    sandbox.stop_daemon().await;
    host.assert_tool_works().await;
    sandbox.kill_daemon().await;
    host.assert_tool_works().await;
    assert_login_kept(&server, &sandbox).await;
    host.0.finish().await.success();

    sandbox.run(&["logout", NAME]).await.success();
    sandbox.run(&["token", NAME]).await.exits(3);
    assert!(server.live_refresh_tokens().is_empty());
}

#[tokio::test]
async fn a_daemon_that_cannot_start_says_why() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.broker_home().path().join("brokerd.lock")).unwrap();
    sandbox.run(&["status"]).await.exits(1).says("cannot be used");
}

#[tokio::test]
async fn a_service_is_refused_for_any_folder_but_the_default() {
    Sandbox::new().run(&["service", "install"]).await.exits(2).says("unset BROKER_HOME");
}

#[tokio::test]
async fn doctor_notices_a_service_that_does_not_run_the_daemon() {
    let sandbox = Sandbox::new();
    sandbox.run(&["doctor"]).await.success().prints("ok    service");
    // It names no program, so no client turns to the real service manager.
    std::fs::write(service::record(sandbox.broker_home()), "").unwrap();
    let output = sandbox.run(&["doctor"]).await.exits(1);
    output.prints("FAIL  service").prints("brokerctl service install");
}
