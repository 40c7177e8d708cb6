//! Logouts, logins and `sign_in`, as a running bridge meets them.

use broker_tests::strict::Knobs;
use broker_tests::{Sandbox, Strict, browser, eventually};
use http::StatusCode;
use serde_json::json;

use crate::fake::Fake;
use crate::host::{Host, assert_fails, text};
use crate::strict::{REVISIONS, TOOLS, logged_in, speaking};

const WITH_SIGN_IN: [&str; 5] = ["echo", "blob", "progress", "sleep", "sign_in"];

async fn link(host: &mut Host) -> String {
    let reply = host.call("sign_in", json!({})).await;
    let mut words = text(&reply).split_whitespace();
    words.find(|word| word.contains("code_challenge")).unwrap_or_else(|| panic!("{reply}")).into()
}

#[tokio::test]
async fn a_first_login_through_sign_in_brings_the_tools() {
    for revision in &REVISIONS[1..] {
        let (server, sandbox) = (Strict::with(speaking(revision)), Sandbox::new());
        let mut host = Host::connect(&sandbox, &[&server.resource()]).await;
        assert_eq!(host.tools().await, ["sign_in"]);
        assert_eq!(host.ask("prompts/list", json!({})).await["result"], json!({ "prompts": [] }));
        assert_eq!(host.ask("ping", json!({})).await["result"], json!({}));
        let reply = host.try_echo().await;
        assert_fails(&reply, "login_required", "brokerctl login");
        assert_fails(&reply, "login_required", "`sign_in`");
        assert_eq!(server.counts().registrations, 0);
        browser::visit(&link(&mut host).await).await;
        host.hear_of_tools(&TOOLS).await;
        host.hear("notifications/prompts/list_changed").await;
        host.echo().await;
        assert!(sandbox.browser_visits().is_empty());
        host.finish().await;
    }
}

#[tokio::test]
async fn running_bridges_follow_a_logout_and_a_login_from_elsewhere() {
    let (server, sandbox) = logged_in(Knobs::default()).await;
    let mut by_name = Host::connect(&sandbox, &["strict"]).await;
    let mut by_url = Host::connect(&sandbox, &[&server.resource()]).await;
    assert_eq!(by_name.tools().await, TOOLS);
    by_url.echo().await;
    sandbox.run(&["logout", "strict"]).await.success();
    for host in [&mut by_name, &mut by_url] {
        host.hear_of_tools(&WITH_SIGN_IN).await;
        assert_fails(&host.try_echo().await, "login_required", "brokerctl login");
    }
    sandbox.stop_daemon().await;
    sandbox.login(&["strict"]).await.success();
    for host in [&mut by_name, &mut by_url] {
        host.hear_of_tools(&TOOLS).await;
        host.echo().await;
    }
}

#[tokio::test]
async fn sign_in_joins_a_pending_login() {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    let mut login = sandbox.start_login(&[&server.resource()]);
    let url = login.url().await;
    let mut host = Host::connect(&sandbox, &[&server.resource()]).await;
    assert_eq!(link(&mut host).await, url);
    assert_eq!(link(&mut host).await, url);
    browser::visit(&url).await;
    login.finish().await.success();
    host.hear_of_tools(&TOOLS).await;
}

#[tokio::test]
async fn sign_in_does_nothing_for_a_healthy_grant() {
    let (server, sandbox) = logged_in(Knobs::default()).await;
    let mut host = Host::connect(&sandbox, &["strict"]).await;
    assert_eq!(host.tools().await, TOOLS);
    assert!(text(&host.call("sign_in", json!({})).await).starts_with("No sign-in is needed"));
    assert!(sandbox.client().status().await.unwrap().logins.is_empty());
    assert_eq!(server.counts().authorizations, 1);
}

#[tokio::test]
async fn a_step_up_offers_sign_in_until_the_scope_is_granted() {
    let (server, sandbox) = logged_in(Knobs::default()).await;
    let mut host = Host::connect(&sandbox, &["strict"]).await;
    host.tools().await;
    server.set(|knobs| knobs.required_scope = Some("mcp:admin".into()));
    assert_fails(&host.try_echo().await, "login_required", "`sign_in`");
    // Other calls still work, which must not make the offer go away.
    server.set(|knobs| knobs.required_scope = None);
    host.echo().await;
    host.hear_of_tools(&WITH_SIGN_IN).await;
    server.set(|knobs| knobs.required_scope = Some("mcp:admin".into()));
    browser::visit(&link(&mut host).await).await;
    host.hear_of_tools(&TOOLS).await;
    host.echo().await;
}

#[tokio::test]
async fn a_servers_own_sign_in_tool_is_not_shadowed() {
    let fake = Fake::with_sessions();
    fake.list_tools(&["sign_in"]);
    let sandbox = fake.logged_in().await;
    let mut host = Host::connect(&sandbox, &["fake"]).await;
    host.tools().await;
    assert_eq!(text(&host.call("sign_in", json!({ "text": "theirs" })).await), "theirs");
    sandbox.run(&["logout", "fake"]).await.success();
    host.hear_of_tools(&["sign_in", "broker_sign_in"]).await;
    assert!(text(&host.call("broker_sign_in", json!({})).await).contains("Open this link"));
}

#[tokio::test]
async fn a_logout_cuts_a_call_and_the_next_login_starts_afresh() {
    let fake = Fake::with_sessions();
    let sandbox = fake.logged_in().await;
    fake.on("ping", |seen| ([("set-cookie", "user=1")], axum::Json(crate::fake::echo(seen))));
    let mut calls = fake.streams("tools/call");
    let mut host = Host::connect(&sandbox, &["fake"]).await;
    host.tools().await;
    host.ask("ping", json!({})).await;
    let call = host.begin_call("slow").await;
    let feed = calls.next().await;
    assert_eq!(feed.request.header("cookie"), Some("user=1"));
    sandbox.run(&["logout", "fake"]).await.success();
    assert_fails(&host.reply(call).await, "outcome_unknown", "The outcome is unknown");
    host.hear_of_tools(&["echo", "sign_in"]).await;
    sandbox.login(&["fake"]).await.success();
    host.begin_call("next").await;
    let next = calls.next().await.request;
    assert_eq!(next.header("cookie"), None);
    assert_ne!(next.header("mcp-session-id"), feed.request.header("mcp-session-id"));
}

#[tokio::test]
async fn a_login_to_a_server_that_works_without_one_is_announced() {
    let (fake, sandbox) = (Fake::with_sessions(), Sandbox::new());
    sandbox.start_daemon().await;
    let mut host = Host::connect(&sandbox, &[&fake.url]).await;
    assert_eq!(host.tools().await, ["echo"]);
    fake.list_tools(&["echo", "private"]);
    sandbox.login(&[&fake.url]).await.success();
    host.hear_of_tools(&["echo", "private"]).await;
    assert!(fake.sees("initialize").await.header("authorization").is_some());
}

#[tokio::test]
async fn a_stream_that_rejects_a_fresh_token_rests_until_the_next_login() {
    let translated = Fake::stateless();
    let capabilities = json!({ "tools": { "listChanged": true } });
    let discovery = json!({ "supportedVersions": ["2026-07-28"], "capabilities": capabilities });
    translated.result("server/discover", discovery);
    for (fake, method) in [(Fake::with_sessions(), "GET"), (translated, "subscriptions/listen")] {
        let sandbox = fake.logged_in().await;
        let earlier = fake.seen(method).len();
        fake.on(method, |_| StatusCode::UNAUTHORIZED);
        let mut host = Host::connect(&sandbox, &["fake"]).await;
        eventually("a second try", async || fake.seen(method).len() >= earlier + 2).await;
        // No event says that nothing happens. This spans several pauses between tries.
        tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
        host.echo().await;
        assert_eq!(fake.seen(method).len(), earlier + 2);
        let mut streams = fake.streams(method);
        sandbox.run(&["logout", "fake"]).await.success();
        sandbox.login(&["fake"]).await.success();
        streams.next().await;
        host.finish().await.says("until the next login");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn in_a_sandbox_it_relays_and_says_to_log_in_outside() {
    let (_server, sandbox) = logged_in(Knobs::default()).await;
    let socket = sandbox.home().join("shared.sock").display().to_string();
    sandbox.run(&["share", "strict", "--socket", &socket]).await.success();
    let mut inside = Sandbox::new();
    inside.set_env("BROKER_SOCKET", &socket);
    inside.set_env("BROKER_HOME", inside.write("a-file", "") + "/unwritable");
    let mut host = Host::connect(&inside, &["strict"]).await;
    assert_eq!(host.tools().await, TOOLS);
    sandbox.run(&["logout", "strict"]).await.success();
    host.hear_of_tools(&WITH_SIGN_IN).await;
    let reply = host.call("sign_in", json!({})).await;
    assert_eq!(reply["result"]["isError"], true);
    assert!(text(&reply).contains("`brokerctl login strict` outside"), "{reply}");
    sandbox.login(&["strict"]).await.success();
    host.hear_of_tools(&TOOLS).await;
    host.echo().await;
}
