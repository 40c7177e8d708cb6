//! A newer `brokerctl` meets an older daemon. `systemd` has the same under a service.

use broker_tests::strict::{Step, When};
use broker_tests::{Sandbox, eventually};
use futures_util::future::join_all;

use crate::support::*;
use crate::versions::{Installation, OLD, new};

#[tokio::test]
async fn a_newer_client_replaces_the_daemon_once_and_an_older_bridge_carries_on() {
    let sandbox = Sandbox::new();
    let server = log_in(&sandbox).await;
    let mut host = Host::start(&sandbox).await;
    let newer = Installation::new(&sandbox, "new", &new()).await;

    let daemon = newer.daemon().await;
    assert_eq!(daemon["version"], new());
    host.assert_tool_works().await;
    assert_login_kept(&server, &sandbox).await;
    assert_eq!(newer.daemon().await, daemon);
}

#[tokio::test]
async fn a_refresh_in_flight_is_stored_before_the_old_daemon_goes() {
    let sandbox = Sandbox::new();
    let server = log_in(&sandbox).await;
    let newer = Installation::new(&sandbox, "new", &new()).await;
    sandbox.stop_daemon().await;
    let gate = server.hold(Step::Refresh, When::After);
    let caller = sandbox.spawn(&["token", NAME]);
    gate.reached().await;

    let (daemon, ()) = tokio::join!(newer.daemon(), async {
        // Nothing shows that the stop has been asked for. If it is late, the test only proves less.
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        gate.open();
    });
    assert_eq!(daemon["version"], new());
    caller.finish().await.success();
    assert_login_kept(&server, &sandbox).await;
}

#[tokio::test]
async fn a_crowd_of_two_versions_settles_on_the_newer() {
    let sandbox = Sandbox::new();
    let server = log_in(&sandbox).await;
    let older = Installation::new(&sandbox, "old", OLD).await;
    let newer = Installation::new(&sandbox, "new", &new()).await;
    let crowd =
        || join_all([&older, &newer].repeat(8).into_iter().map(|by| by.run(&["token", NAME])));

    // An older client may be the first to find the daemon gone, and start an older one again.
    eventually("the newer daemon", async || {
        crowd().await;
        older.daemon().await["version"] == new()
    })
    .await;
    let daemon = older.daemon().await;
    crowd().await;
    assert_eq!(older.daemon().await, daemon);
    assert_login_kept(&server, &sandbox).await;
}

#[tokio::test]
async fn a_newer_client_with_only_an_older_daemon_to_start_replaces_nothing() {
    let sandbox = Sandbox::new();
    let half_upgraded = Installation::new(&sandbox, "bin", OLD).await;
    let daemon = half_upgraded.daemon().await;
    half_upgraded.replace("brokerctl", &new()).await;
    assert_eq!(half_upgraded.daemon().await, daemon);

    half_upgraded.replace("brokerd", &new()).await;
    assert_eq!(half_upgraded.daemon().await["version"], new());
}
