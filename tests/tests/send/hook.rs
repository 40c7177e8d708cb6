use std::fs;

use broker_tests::eventually;
use http::StatusCode;

use crate::support::logged_in;

#[tokio::test]
async fn the_hook_runs_once_per_change_and_a_servers_words_stay_text() {
    let (mock, sandbox) = logged_in().await;
    let (log, planted) = (sandbox.write("hook.log", ""), sandbox.home().join("planted"));
    let hook = format!(r#"on_login_required = 'echo "$BROKER_NAME: $BROKER_REASON" >> {log}'"#);
    fs::write(sandbox.broker_home().config(), hook).unwrap();
    let lines = || fs::read_to_string(&log).unwrap().lines().map(str::to_owned).collect::<Vec<_>>();
    let refusal = r#"{"error":"invalid_grant","error_description":"$(cd; touch planted)"}"#;
    mock.on("/token", move |_| (StatusCode::BAD_REQUEST, refusal));

    for _ in 0..3 {
        sandbox.run(&["token", "work", "--scope", "admin"]).await.exits(3);
    }
    eventually("the hook", async || lines().len() == 1).await;
    for _ in 0..3 {
        sandbox.run_with_input(&["token", "work", "--rejected"], "access-1").await.exits(3);
    }
    sandbox.stop_daemon().await;
    sandbox.run(&["token", "work"]).await.exits(3);
    sandbox.run(&["logout", "work"]).await.success();
    eventually("the hook", async || lines().len() >= 2).await;

    let lines = lines();
    assert_eq!((lines.len(), &*lines[0]), (2, "work: programs want the scopes admin"));
    assert!(lines[1].contains("$(cd; touch planted)") && !planted.exists(), "{lines:?}");
}
