use broker_tests::strict::{Step, When};
use broker_tests::{Output, Sandbox, eventually};
use futures_util::future::join_all;
use serde_json::json;

use crate::logged_in;

async fn bearer(sandbox: &Sandbox) -> String {
    let headers = sandbox.run(&["headers", "work"]).await.success().json();
    headers["Authorization"].as_str().unwrap().strip_prefix("Bearer ").unwrap().to_owned()
}

#[tokio::test]
async fn hosts_get_one_object_and_curl_one_line() {
    let (server, sandbox) = logged_in().await;
    let header = format!("Bearer {}", sandbox.token("work").await);
    let mut from_claude = sandbox.brokerctl(&["headers"]);
    from_claude.env("CLAUDE_CODE_MCP_SERVER_URL", server.resource());
    assert_eq!(
        Output::of(&mut from_claude).await.success().json(),
        json!({"Authorization": header})
    );

    let line = sandbox.run(&["headers", "work", "--curl"]).await.success().stdout;
    assert_eq!(line, format!("Authorization: {header}\n"));
    sandbox.run(&["headers"]).await.exits(2).says("TARGET");
}

#[tokio::test]
async fn a_server_that_no_login_covers_gets_nothing() {
    let (server, sandbox) = logged_in().await;
    let mut helper = sandbox.brokerctl(&["headers"]);
    helper.env("CLAUDE_CODE_MCP_SERVER_URL", server.connection(1));
    assert_eq!(Output::of(&mut helper).await.exits(3).stdout, "");
    assert_eq!(sandbox.browser_visits().len(), 1);
}

#[tokio::test]
async fn a_crowd_of_helpers_gets_past_a_refused_token_with_one_refresh() {
    let (server, sandbox) = logged_in().await;
    let first = bearer(&sandbox).await;
    eventually("a trial of the token", async || {
        assert_eq!(bearer(&sandbox).await, first);
        server.counts().calls_accepted > 0
    })
    .await;
    assert_eq!(server.counts().refreshes, 0);

    server.expire_access_tokens();
    eventually("a new token", async || {
        join_all((0..8).map(|_| bearer(&sandbox))).await.iter().all(|token| server.accepts(token))
    })
    .await;
    let counts = server.counts();
    assert_eq!((counts.refreshes, counts.calls_rejected, counts.replays), (1, 1, 0));
}

#[tokio::test]
async fn a_hung_server_ends_the_helper_and_not_the_login() {
    let (server, sandbox) = logged_in().await;
    sandbox.stop_daemon().await;
    let gate = server.hold(Step::Refresh, When::After);
    assert_eq!(sandbox.run(&["headers", "work"]).await.exits(4).stdout, "");
    gate.open();
    assert!(server.accepts(&bearer(&sandbox).await));
    assert_eq!(server.counts().refreshes, 1);
}

#[cfg(unix)]
#[tokio::test]
async fn the_daemon_outlives_the_process_group_of_the_helper_that_started_it() {
    use rustix::process::{Pid, getpgid};

    let (_server, sandbox) = logged_in().await;
    sandbox.stop_daemon().await;
    let helper =
        broker_tests::Running::spawn(sandbox.brokerctl(&["headers", "work"]).process_group(0));
    let group = Pid::from_raw(helper.pid() as i32);
    helper.finish().await.success();
    let daemon = Pid::from_raw(sandbox.daemon_pid().await.unwrap() as i32);
    assert_ne!(Some(getpgid(daemon).unwrap()), group);
}
