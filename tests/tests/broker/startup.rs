//! The daemon comes and goes with no manual repair.

use broker_client::proto::EXIT_ALREADY_RUNNING;
use broker_client::{Client, blocking};
use broker_tests::strict::{Step, When};
use broker_tests::{Output, Sandbox, Strict, binaries};
use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn many_clients_at_once_get_one_daemon() {
    let sandbox = Sandbox::new();
    let statuses = join_all((0..32).map(|_| sandbox.run(&["status", "--json"]))).await;
    let pid = sandbox.daemon_pid().await.unwrap();
    for status in statuses {
        assert_eq!(status.success().json()["daemon"]["pid"], pid);
    }
}

#[tokio::test]
async fn a_second_daemon_leaves_the_first_alone() {
    let sandbox = Sandbox::new();
    let pid = sandbox.start_daemon().await;
    Output::of(&mut sandbox.command(&binaries().brokerd)).await.exits(EXIT_ALREADY_RUNNING.into());
    assert_eq!(sandbox.daemon_pid().await, Some(pid));
}

#[tokio::test]
async fn stop_starts_nothing_and_returns_once_the_daemon_is_gone() {
    let sandbox = Sandbox::new();
    sandbox.run(&["daemon", "stop"]).await.success().says("not running");
    sandbox.start_daemon().await;
    sandbox.run(&["daemon", "stop"]).await.success().says("has stopped");
    assert_eq!(sandbox.daemon_pid().await, None);
}

#[tokio::test]
async fn stop_waits_for_a_refresh_in_flight() {
    let (server, sandbox) = logged_in().await;
    let (caller, gate) = held_refresh(&server, &sandbox, When::After).await;
    caller.kill().await;
    let stop = sandbox.spawn(&["daemon", "stop"]);
    // Nothing shows that the request has arrived. If it is late, the test only proves less.
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    gate.open();
    stop.finish().await.success();
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
async fn a_very_long_home_path_works() {
    let (server, sandbox) = (Strict::start(), Sandbox::with_broker_home("long ü".repeat(20)));
    log_in(&server, &sandbox).await;
    sandbox.kill_daemon().await;
    assert_serves(&server, &sandbox).await;
}

#[tokio::test]
async fn the_library_rides_out_a_stop_and_a_crash() {
    let (server, sandbox) = logged_in().await;
    let client = sandbox.client();
    let is_served =
        async || server.accepts(client.token(NAME).await.unwrap().access_token.expose());
    assert!(is_served().await);
    sandbox.stop_daemon().await;
    assert!(is_served().await);

    sandbox.stop_daemon().await;
    let gate = server.hold(Step::Refresh, When::Before);
    let (served, ()) = tokio::join!(is_served(), async {
        gate.reached().await;
        sandbox.kill_daemon().await;
        gate.lose();
    });
    assert!(served);
}

#[tokio::test]
async fn threads_share_a_blocking_client_that_starts_the_daemon() {
    let (server, sandbox) = logged_in().await;
    sandbox.stop_daemon().await;
    let builder = Client::builder().home(sandbox.broker_home().clone()).daemon(&binaries().brokerd);
    let threads = tokio::task::spawn_blocking(move || {
        let client = blocking::Client::with(builder).unwrap();
        let ask = || client.token(NAME).unwrap().access_token;
        std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(ask)).map(|thread| thread.join().unwrap())
        })
    });
    assert!(threads.await.unwrap().iter().all(|token| server.accepts(token.expose())));
    assert_eq!(server.counts().refreshes, 1);
}
