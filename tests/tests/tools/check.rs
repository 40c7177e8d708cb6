use broker_tests::{Sandbox, Strict};

use crate::logged_in;

#[tokio::test]
async fn each_fault_is_named_and_the_worst_sets_the_exit_code() {
    let ((server, sandbox), other) = (logged_in().await, Strict::start());
    sandbox.login(&[&other.resource(), "--name", "other"]).await.success();
    let output = sandbox.run(&["check"]).await.success();
    assert_eq!(output.stdout, "the vault: ok\nother: ok\nwork: ok\n");

    sandbox.stop_daemon().await;
    other.set(|knobs| knobs.fail_status = Some(429));
    server.widen(&server.resource());
    sandbox.run(&["check", "other"]).await.exits(4).says("other: ");
    sandbox.run(&["check"]).await.exits(3).says("other: ").says("brokerctl login work");

    let report = sandbox.run(&["check", "--json"]).await.exits(3).json();
    assert_eq!(report["vault"]["state"], "ok");
    assert_eq!(report["targets"][0]["state"], "try_later");
    assert_eq!(report["targets"][1]["state"], "login_required");
    assert_eq!(report["targets"][1]["target"], "work");
    assert_eq!(sandbox.browser_visits().len(), 2);
}

#[tokio::test]
async fn no_login_at_all_and_a_missing_scope_are_faults() {
    Sandbox::new().run(&["check"]).await.exits(3).says("brokerctl login URL");
    let (_server, sandbox) = logged_in().await;
    sandbox.run(&["check", "work", "--scope", "mcp:admin"]).await.exits(3).says("mcp:admin");
}

#[tokio::test]
async fn a_vault_that_could_not_store_a_rotation_is_named() {
    let (_server, sandbox) = logged_in().await;
    let vault = sandbox.broker_home().path().join("vault");
    std::fs::rename(&vault, sandbox.home().join("moved")).unwrap();
    std::fs::write(&vault, "").unwrap();
    sandbox.run(&["check"]).await.exits(1).says("the vault: ").prints("work: ok");
}

#[tokio::test]
async fn a_login_that_is_bound_to_a_key_is_checked_like_any_other() {
    let (sandbox, mock) = (Sandbox::new(), broker_tests::Mock::oauth());
    mock.change_metadata(serde_json::json!({"dpop_signing_alg_values_supported": ["ES256"]}));
    let token =
        serde_json::json!({"access_token": "a", "refresh_token": "r", "token_type": "DPoP"});
    mock.json("/token", token);
    sandbox.login(&[&mock.url("/mcp"), "--name", "bound", "--dpop"]).await.success();
    sandbox.run(&["check"]).await.success().prints("bound: ok");
    assert!(mock.requests("HEAD /mcp").is_empty());
    sandbox.run(&["check", "--scope", "admin"]).await.exits(3).says("lacks the scope admin");
    #[cfg(unix)]
    {
        // A shared socket refuses every token, which says nothing of the login.
        sandbox.run(&["share", "bound", "--socket", "shared"]).await.success();
        let mut check = sandbox.brokerctl(&["check", "bound"]);
        check.env("BROKER_SOCKET", sandbox.home().join("shared"));
        assert_eq!(broker_tests::Output::of(&mut check).await.exits(1).stdout, "");
    }

    sandbox.stop_daemon().await;
    let refusal = serde_json::json!({"error": "invalid_grant"});
    mock.on("/token", move |_| (http::StatusCode::BAD_REQUEST, axum::Json(refusal.clone())));
    sandbox.run(&["check"]).await.exits(3).says("brokerctl login bound");
}
