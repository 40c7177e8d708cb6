//! The helper's side of git's protocol. `real_git` has git's side.

use broker_tests::{Mock, Output, Sandbox};

use crate::log_in_at;

/// A login that covers the paths under `/team`, and the question that git would ask there.
async fn forge() -> (Mock, Sandbox, String) {
    let (mock, sandbox) = (Mock::oauth(), Sandbox::new());
    log_in_at(&sandbox, &mock, &mock.url("/team"), "forge", &[]).await;
    let host = mock.url("").replace("http://", "");
    (mock, sandbox, format!("protocol=http\nhost={host}\npath=team/app.git\n"))
}

async fn ask(sandbox: &Sandbox, operation: &str, question: &str) -> Output {
    sandbox.run_with_input(&["git-credential", operation], question).await
}

#[tokio::test]
async fn bearer_is_answered_only_when_git_and_the_server_both_offer_it() {
    let (_mock, sandbox, question) = forge().await;
    let end = sandbox.grant("forge").await.expires_at.unwrap();
    let basic = "username=oauth2\npassword=access-1";
    let bearer = "capability[]=authtype\nauthtype=Bearer\ncredential=access-1\nephemeral=1";
    for (more, expected) in [
        ("", basic),
        ("username=me\r\n", "password=access-1"),
        ("wwwauth[]=Bearer\n", basic),
        ("capability[]=authtype\nwwwauth[]=Basic realm=\"a, Bearer b\"\n", basic),
        ("capability[]=authtype\nwwwauth[]=Basic realm=\"a\", bearer\n", bearer),
    ] {
        let answer = ask(&sandbox, "get", &format!("{question}{more}")).await.success();
        assert_eq!(answer.line(), format!("{expected}\npassword_expiry_utc={end}"), "{more}");
    }
}

#[tokio::test]
async fn what_no_login_covers_is_left_to_the_next_helper() {
    let (_mock, sandbox, question) = forge().await;
    for question in [
        question.replace("team/", "teams/"),
        question.replace("path=team/app.git\n", ""),
        question.replace("team/", "team/../other/"),
        question.replace("\npath=", "/.elsewhere.invalid\npath="),
        question.replace("=http", "=smtp"),
        String::new(),
    ] {
        let output = ask(&sandbox, "get", &question).await.success();
        assert_eq!(output.stdout + &output.stderr, "", "{question}");
    }
}

#[tokio::test]
async fn erase_is_a_rejection_and_never_a_logout() {
    let (mock, sandbox, question) = forge().await;
    for (operation, password) in [("store", "access-1"), ("erase", "another"), ("new", "access-1")]
    {
        let output = ask(&sandbox, operation, &format!("{question}password={password}\n")).await;
        assert_eq!(output.success().stdout, "");
        assert_eq!(sandbox.token("forge").await, "access-1");
    }
    for _ in 0..2 {
        let output = ask(&sandbox, "erase", &format!("{question}password=access-1\n")).await;
        assert_eq!(output.success().stdout, "");
        assert_eq!(sandbox.token("forge").await, "access-2");
    }
    assert!(mock.requests("/revoke").is_empty());
}

#[tokio::test]
async fn a_login_that_has_ended_is_named() {
    let (_mock, sandbox, question) = forge().await;
    sandbox.run(&["logout", "forge"]).await.success();
    let output = ask(&sandbox, "get", &question).await.exits(3).says("brokerctl login forge");
    assert_eq!(output.stdout, "");
}

#[tokio::test]
async fn a_vault_that_cannot_be_opened_holds_up_no_other_helper() {
    let (_mock, sandbox, question) = forge().await;
    sandbox.stop_daemon().await;
    let vault = sandbox.broker_home().path().join("vault");
    std::fs::rename(&vault, sandbox.home().join("moved")).unwrap();
    std::fs::write(&vault, "").unwrap();
    assert_eq!(ask(&sandbox, "get", &question).await.success().says("vault").stdout, "");
}

#[tokio::test]
async fn a_rejection_ends_a_login_that_has_no_refresh_token() {
    let (mock, sandbox, question) = forge().await;
    mock.json("/token", serde_json::json!({"access_token": "only", "token_type": "Bearer"}));
    log_in_at(&sandbox, &mock, &mock.url("/solo"), "solo", &[]).await;
    let question = question.replace("team/", "solo/");
    ask(&sandbox, "erase", &format!("{question}password=only\n")).await.success();
    ask(&sandbox, "get", &question).await.exits(3).says("brokerctl login solo");
}
