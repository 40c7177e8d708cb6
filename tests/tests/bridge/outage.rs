//! The stand-in, for a server that is offline or logged out.

use std::path::PathBuf;

use axum::Json;
use broker_tests::Sandbox;
use http::StatusCode;
use serde_json::json;

use crate::fake::{Fake, reply, tool};
use crate::host::{Host, assert_fails};

async fn visit(sandbox: &Sandbox, args: &[&str]) -> Vec<String> {
    let mut host = Host::connect(sandbox, args).await;
    let tools = host.tools().await;
    host.finish().await;
    tools
}

fn cache_file(sandbox: &Sandbox) -> PathBuf {
    let folder = sandbox.broker_home().path().join("cache");
    sandbox.files().into_iter().find(|file| file.starts_with(&folder)).unwrap()
}

#[tokio::test]
async fn offline_it_serves_what_it_knew_and_announces_what_has_changed_since() {
    let (fake, sandbox) = (Fake::with_sessions(), Sandbox::new());
    visit(&sandbox, &[&fake.url]).await;
    fake.on("*", |_| StatusCode::SERVICE_UNAVAILABLE);
    let mut host = Host::spawn(&sandbox, &[&fake.url]);
    let welcome = &host.initialize("2025-06-18").await["result"];
    assert_eq!(welcome["protocolVersion"], "2025-06-18");
    assert_eq!(welcome["serverInfo"]["name"], "fake");
    let changing = json!({ "listChanged": true });
    assert_eq!(welcome["capabilities"], json!({ "tools": changing, "prompts": changing }));
    assert_eq!(host.tools().await, ["echo"]);
    assert_eq!(
        host.ask("logging/setLevel", json!({ "level": "error" })).await["result"],
        json!({})
    );
    assert_fails(&host.try_echo().await, "unavailable", "503");
    assert!(fake.seen("tools/call").is_empty());

    fake.list_tools(&["echo", "new"]);
    fake.remove("*");
    host.hear_of_tools(&["echo", "new"]).await;
    host.echo().await;
    assert_eq!(fake.sees("logging/setLevel").await.json()["params"]["level"], "error");
    host.finish().await;
}

#[tokio::test]
async fn a_server_that_is_gone_or_silent_is_stood_in_for() {
    let (fake, sandbox) = (Fake::with_sessions(), Sandbox::new());
    let url = fake.url.clone();
    visit(&sandbox, &[&url]).await;
    let silence = fake.streams("*");
    Host::connect(&sandbox, &[&url]).await;
    drop((silence, fake));
    let mut host = Host::connect(&sandbox, &[&url]).await;
    assert_eq!(host.tools().await, ["echo"]);
    assert_fails(&host.try_echo().await, "unavailable", "not carried out; try again later");
}

#[tokio::test]
async fn every_page_is_remembered_for_one_account_and_set_of_headers() {
    let fake = Fake::with_sessions();
    fake.on("tools/list", |seen| {
        Json(reply(
            seen,
            match seen.json()["params"]["cursor"].as_str() {
                None => json!({ "tools": [tool("a")], "nextCursor": "2" }),
                Some(_) => json!({ "tools": [tool("b")] }),
            },
        ))
    });
    let sandbox = fake.logged_in().await;
    sandbox.login(&[&fake.url, "--account", "work"]).await.success();
    let mut host = Host::connect(&sandbox, &["fake"]).await;
    host.tools().await;
    host.ask("tools/list", json!({ "cursor": "2" })).await;
    host.finish().await;
    sandbox.run(&["logout", "--all"]).await.success();
    assert_eq!(visit(&sandbox, &["fake"]).await, ["a", "b", "sign_in"]);
    assert_eq!(visit(&sandbox, &[&fake.url]).await, ["a", "b", "sign_in"]);
    assert_eq!(visit(&sandbox, &[&fake.url, "--account", "work"]).await, ["sign_in"]);
    assert_eq!(visit(&sandbox, &["fake", "-H", "X-Tools: few"]).await, ["sign_in"]);
}

#[tokio::test]
async fn the_cache_is_private_and_a_damaged_one_is_ignored_and_replaced() {
    let (fake, sandbox) = (Fake::with_sessions(), Sandbox::new());
    visit(&sandbox, &[&fake.url]).await;
    let file = cache_file(&sandbox);
    #[cfg(unix)]
    for path in [&file, file.parent().unwrap()] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    }
    let whole = std::fs::read_to_string(&file).unwrap();
    fake.on("*", |_| StatusCode::BAD_GATEWAY);
    std::fs::write(&file, format!("\u{feff}{}\r\n", whole.replace(',', ",\r\n"))).unwrap();
    assert_eq!(visit(&sandbox, &[&fake.url]).await, ["echo"]);
    for damaged in ["", &whole[..whole.len() / 2], r#"{"initialize":1,"tools":"a"}"#] {
        std::fs::write(&file, damaged).unwrap();
        assert!(visit(&sandbox, &[&fake.url]).await.is_empty());
    }
    fake.remove("*");
    visit(&sandbox, &[&fake.url]).await;
    assert_eq!(std::fs::read_to_string(&file).unwrap(), whole);
}

#[tokio::test]
async fn lists_that_the_stand_in_promised_and_the_server_lacks_are_empty() {
    let fake = Fake::with_sessions();
    fake.on("*", |_| StatusCode::BAD_GATEWAY);
    let (_sandbox, mut host) = fake.host().await;
    fake.remove("*");
    host.hear("notifications/resources/list_changed").await;
    assert_eq!(host.ask("resources/list", json!({})).await["result"], json!({ "resources": [] }));
}

#[tokio::test]
async fn forgetting_a_login_removes_what_the_bridge_knew_of_it() {
    let (server, sandbox) = (broker_tests::Strict::start(), Sandbox::new());
    sandbox.login(&[&server.resource(), "--name", "work"]).await.success();
    visit(&sandbox, &["work"]).await;
    let file = cache_file(&sandbox);
    sandbox.run(&["logout", "work", "--forget"]).await.success();
    assert!(!file.exists());
}

#[tokio::test]
async fn tools_that_changed_while_the_stream_was_down_are_announced() {
    let fake = Fake::with_sessions();
    let mut streams = fake.streams("GET");
    let (_sandbox, mut host) = fake.host().await;
    host.tools().await;
    let stream = streams.next().await;
    fake.list_tools(&["new"]);
    drop(stream);
    host.hear_of_tools(&["new"]).await;
    assert_eq!(fake.seen("initialize").len(), 1);
}

#[tokio::test]
async fn tools_that_changed_while_calls_failed_are_announced() {
    let fake = Fake::with_sessions();
    let (_sandbox, mut host) = fake.host().await;
    host.tools().await;
    fake.sees("GET").await;
    fake.on("*", |_| StatusCode::SERVICE_UNAVAILABLE);
    assert_fails(&host.try_echo().await, "outcome_unknown", "503");
    fake.list_tools(&["new"]);
    fake.remove("*");
    host.hear_of_tools(&["new"]).await;
}

#[tokio::test]
async fn a_web_page_is_taken_for_a_wrong_url() {
    let fake = Fake::with_sessions();
    fake.on("*", |_| axum::response::Html("<html></html>"));
    let (_sandbox, mut host) = fake.host().await;
    assert_fails(&host.try_echo().await, "unavailable", "check that the URL");
}

#[tokio::test]
async fn the_cache_is_touched_only_when_the_tools_change() {
    let fake = Fake::with_sessions();
    let (sandbox, mut host) = fake.host().await;
    host.tools().await;
    let file = cache_file(&sandbox);
    std::fs::remove_file(&file).unwrap();
    host.tools().await;
    assert!(!file.exists());
    fake.list_tools(&["new"]);
    host.tools().await;
    assert!(file.exists());
}
