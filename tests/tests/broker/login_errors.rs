//! Each failed login names its step and what to do.

use broker_tests::strict::{Knobs, Registration};
use broker_tests::{Mock, Output, Sandbox, Strict, free_port};
use serde_json::json;

/// Asserts that the login fails with a hint, and leaves nothing.
async fn failed_login(url: &str) -> Output {
    let sandbox = Sandbox::new();
    let output = sandbox.login(&[url]).await.says("hint:");
    let status = sandbox.client().status().await.unwrap();
    assert!(status.grants.is_empty() && status.logins.is_empty(), "{status:?}");
    println!("{}", output.stderr);
    output
}

#[tokio::test]
async fn a_malformed_url() {
    failed_login("htp://127.0.0.1/mcp").await.exits(2).says("https://");
    failed_login("127.0.0.1/mcp").await.exits(2).says("https://");
    failed_login("http://127.0.0.1:99999/mcp").await.exits(2).says("port");
}

#[tokio::test]
async fn an_unreachable_server() {
    let address = format!("127.0.0.1:{}", free_port());
    failed_login(&format!("http://{address}/mcp")).await.exits(4).says(&address).says("refused");
}

#[tokio::test]
async fn a_server_without_oauth() {
    let mock = Mock::start();
    failed_login(&mock.url("/mcp")).await.exits(1).says("metadata").says("--issuer");
}

#[tokio::test]
async fn a_server_without_s256() {
    let mock = Mock::oauth();
    mock.change_metadata(json!({ "code_challenge_methods_supported": null }));
    failed_login(&mock.url("/mcp")).await.exits(1).says("S256").says("--assume-pkce");
    assert!(mock.requests("/register").is_empty());
}

#[tokio::test]
async fn a_server_without_registration() {
    let server = Strict::with(Knobs { registration: Registration::Off, ..Knobs::default() });
    failed_login(&server.resource())
        .await
        .exits(1)
        .says("regist")
        .says("--client-id")
        .says("/callback");
}

#[tokio::test]
async fn a_denied_consent() {
    let server = Strict::with(Knobs { deny_consent: true, ..Knobs::default() });
    failed_login(&server.resource()).await.exits(1).says("denied").says("brokerctl login");
}
