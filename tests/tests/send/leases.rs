use std::time::Duration;

use broker_client::{Client, Error, ErrorCode, Lease, TokenRequest, blocking};
use broker_tests::eventually;
use serde_json::json;

use crate::support::logged_in;

const MINUTE: Duration = Duration::from_secs(60);

fn assert_ended(result: Result<(), Error>) {
    let error = result.unwrap_err();
    assert_eq!(
        (error.code(), error.outcome_unknown()),
        (Some(ErrorCode::LeaseEnded), false),
        "{error}"
    );
}

async fn lease(client: &Client, within: Duration) -> Lease {
    client.lease("work", within).await.unwrap().1
}

#[tokio::test]
async fn rotation_fails_the_check_before_a_send_and_not_the_one_after() {
    let (mock, sandbox) = logged_in().await;
    let client = sandbox.client();
    let (bearer, lease) = client.lease("work", MINUTE).await.unwrap();
    for _ in 0..3 {
        lease.validate_before_send().await.unwrap();
    }
    assert_eq!((bearer.expose(), mock.requests("/token").len()), ("access-1", 1));
    client
        .token(TokenRequest { rejected: Some(bearer.expose().into()), .."work".into() })
        .await
        .unwrap();
    assert_ended(lease.validate_before_send().await);
    lease.validate_after_answer().await.unwrap();
}

#[tokio::test]
async fn a_new_login_or_a_logout_fails_both_checks() {
    let (_mock, sandbox) = logged_in().await;
    for command in [&["login", "work"][..], &["logout", "work"], &["logout", "work", "--forget"]] {
        sandbox.login(&["work"]).await.success();
        let lease = lease(&sandbox.client(), MINUTE).await;
        if command[0] == "login" {
            sandbox.login(&command[1..]).await
        } else {
            sandbox.run(command).await
        }
        .success();
        assert_ended(lease.validate_before_send().await);
        assert_ended(lease.validate_after_answer().await);
    }
}

#[tokio::test]
async fn an_expired_bearer_fails_the_check_without_a_refresh() {
    let (mock, sandbox) = logged_in().await;
    mock.json("/token", json!({"access_token": "short", "refresh_token": "r", "expires_in": 2}));
    sandbox.login(&["work"]).await.success();
    let lease = lease(&sandbox.client(), MINUTE).await;
    let requests = mock.requests("/token").len();
    eventually("the bearer to expire", async || lease.validate_before_send().await.is_err()).await;
    assert_eq!(mock.requests("/token").len(), requests);
    lease.validate_after_answer().await.unwrap();
}

#[tokio::test]
async fn one_deadline_covers_the_wait_and_the_checks() {
    let (mock, sandbox) = logged_in().await;
    let client = sandbox.client();
    for within in [Duration::ZERO, Lease::LONGEST + Duration::from_nanos(1)] {
        assert_eq!(
            client.lease("work", within).await.err().unwrap().code(),
            Some(ErrorCode::BadRequest)
        );
    }
    let short = lease(&client, Duration::from_secs(2)).await;
    tokio::time::sleep_until(short.deadline()).await;
    assert_ended(short.validate_before_send().await);
    assert_ended(short.validate_after_answer().await);

    mock.on_async("/token", |_| std::future::pending::<()>());
    let request = TokenRequest { rejected: Some("access-1".into()), .."work".into() };
    assert_ended(client.lease(request, Duration::from_millis(200)).await.map(drop));
    sandbox.kill_daemon().await;
}

#[tokio::test]
async fn the_blocking_client_leases_and_sends() {
    let (mock, sandbox) = logged_in().await;
    let (builder, url) = (Client::builder().home(sandbox.broker_home().clone()), mock.url("/mcp"));
    let blocking = tokio::task::spawn_blocking(move || {
        let client = blocking::Client::with(builder).unwrap();
        let answer =
            client.send("work", http::Request::get(url).body(Default::default()).unwrap()).unwrap();
        assert_eq!(std::io::read_to_string(answer.into_body()).unwrap(), "{}");
        let (_bearer, lease) = client.lease("work", MINUTE).unwrap();
        lease.validate_before_send().unwrap();
        client.logout("work").unwrap();
        assert_ended(lease.validate_after_answer());
    });
    blocking.await.unwrap();
}
