//! What a server says cannot steer the daemon, a terminal or the callback page. Every address here
//! is on loopback; the rule about private addresses is a pure function with tests of its own.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::response::Redirect;
use broker_client::GrantState;
use broker_tests::{Mock, Sandbox, browser};
use bytes::Bytes;
use futures_util::stream;
use http::StatusCode;
use serde_json::json;

use crate::support::*;

const METADATA: &str = "/.well-known/oauth-authorization-server";
const HOSTILE: &str = "\x1b]0;title\x07 \x1b[2J \u{9b}31m \u{202e} <script> alert(1) </script>";

async fn logged_in_to(mock: &Mock) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.login(&[&mock.url("/mcp"), "--name", NAME]).await.success();
    sandbox
}

fn assert_inert(text: &str) {
    assert!(!text.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{text:?}");
}

fn endless() -> Body {
    Body::from_stream(stream::repeat(Ok::<_, Infallible>(Bytes::from(vec![b' '; 65536]))))
}

#[tokio::test]
async fn an_endpoint_that_is_not_a_web_url_is_never_opened() {
    for field in ["authorization_endpoint", "token_endpoint"] {
        for endpoint in
            ["javascript:alert(1)", "file:///nonexistent", "ftp://127.0.0.1:1/", "$(true)"]
        {
            let (mock, sandbox) = (Mock::oauth(), Sandbox::new());
            mock.change_metadata(json!({ field: endpoint }));
            sandbox.login(&[&mock.url("/mcp")]).await.exits(1).says("https");
            assert!(sandbox.browser_visits().is_empty());
        }
    }
}

#[tokio::test]
async fn shell_syntax_in_an_endpoint_reaches_the_browser_as_text() {
    let (mock, sandbox) = (Mock::oauth(), Sandbox::new());
    mock.change_metadata(
        json!({ "authorization_endpoint": mock.url("/authorize?x=$(echo);`echo`&y=$HOME") }),
    );
    sandbox.login(&[&mock.url("/mcp")]).await.success();
    let seen = mock.requests("/authorize").pop().unwrap();
    assert_eq!([seen.param("x").unwrap(), seen.param("y").unwrap()], ["$(echo);`echo`", "$HOME"]);
}

#[tokio::test]
async fn registration_token_and_revocation_calls_follow_no_redirect() {
    let (mock, elsewhere) = (Mock::oauth(), Mock::oauth());
    let sandbox = logged_in_to(&mock).await;
    let redirect = |route: &str| {
        let target = elsewhere.url(route);
        mock.on(route, move |_| Redirect::temporary(&target));
    };
    redirect("/token");
    rotate(&sandbox).await.exits(4);
    assert_ne!(sandbox.login(&[NAME]).await.code, Some(0));
    redirect("/revoke");
    sandbox.run(&["logout", NAME, "--forget"]).await.exits(1);
    redirect("/register");
    sandbox.login(&[&mock.url("/mcp")]).await.exits(1);
    assert!(elsewhere.requests("*").is_empty());
}

#[tokio::test]
async fn new_metadata_cannot_draw_a_refresh_token_elsewhere() {
    let (mock, elsewhere) = (Mock::oauth(), Mock::oauth());
    let sandbox = logged_in_to(&mock).await;
    mock.change_metadata(json!({ "token_endpoint": elsewhere.url("/token") }));
    sandbox.stop_daemon().await;
    assert_eq!(sandbox.token(NAME).await, "access-2");
    assert!(elsewhere.requests("*").is_empty());
}

#[tokio::test]
async fn metadata_cannot_speak_for_another_issuer_or_resource() {
    let (mock, elsewhere, sandbox) = (Mock::oauth(), Mock::oauth(), Sandbox::new());
    mock.change_metadata(json!({ "issuer": elsewhere.url("") }));
    sandbox.login(&[&mock.url("/mcp")]).await.exits(1).says("--issuer");
    let claim =
        json!({ "resource": elsewhere.url("/mcp"), "authorization_servers": [elsewhere.url("")] });
    mock.json("/.well-known/oauth-protected-resource/mcp", claim);
    sandbox.login(&[&mock.url("/mcp")]).await.exits(1).says("resource");
    assert!(sandbox.browser_visits().is_empty());
}

#[tokio::test]
async fn a_servers_text_acts_on_neither_the_terminal_nor_the_page() {
    let mock = Mock::oauth();
    let tokens =
        json!({ "access_token": "a", "refresh_token": "r", "expires_in": 3600, "scope": HOSTILE });
    mock.json("/token", tokens);
    let sandbox = logged_in_to(&mock).await;
    assert_inert(&sandbox.run(&["status", NAME]).await.success().stdout);

    let refusal = json!({ "error": "invalid_grant", "error_description": HOSTILE });
    mock.on("/token", move |_| (StatusCode::BAD_REQUEST, Json(refusal.clone())));
    assert_inert(&rotate(&sandbox).await.exits(3).stderr);
    for command in ["status", "log"] {
        assert_inert(&sandbox.run(&[command]).await.success().stdout);
    }

    mock.on("/authorize", |seen| {
        seen.redirect_back(&[("error", HOSTILE), ("error_description", HOSTILE)])
    });
    let mut login = sandbox.start_login(&[NAME]);
    let page = browser::visit(&login.url().await).await;
    assert!(page.body.contains("<h1") && !page.body.contains("alert(1)"), "{page:?}");
    assert_inert(&login.finish().await.exits(1).says("alert(1)").stderr);
}

#[tokio::test]
async fn a_token_with_control_characters_is_not_handed_out() {
    let mock = Mock::oauth();
    let sandbox = logged_in_to(&mock).await;
    mock.json("/token", json!({ "access_token": "a\r\nInjected: 1\x1b[2J", "expires_in": 3600 }));
    assert_eq!(rotate(&sandbox).await.exits(4).stdout, "");
}

#[tokio::test]
async fn an_endless_or_deeply_nested_answer_is_refused_and_the_login_stands() {
    for answer in [endless, || Body::from("[".repeat(500_000))] {
        let mock = Mock::oauth();
        let sandbox = logged_in_to(&mock).await;
        let pid = sandbox.daemon_pid().await;
        for route in ["/token", METADATA] {
            mock.on(route, move |_| answer());
        }
        rotate(&sandbox).await.exits(4);
        assert_ne!(sandbox.login(&[NAME]).await.says("hint:").code, Some(0));
        assert_eq!(
            (sandbox.grant(NAME).await.state, sandbox.daemon_pid().await),
            (GrantState::Authorized, pid)
        );
    }
}

#[tokio::test]
#[ignore = "waits for discovery to time out"]
async fn a_server_that_never_ends_its_answer_is_an_outage() {
    let (mock, sandbox) = (Mock::oauth(), Sandbox::new());
    mock.on(METADATA, |_| Body::from_stream(stream::pending::<Result<Bytes, Infallible>>()));
    sandbox.login(&[&mock.url("/mcp")]).await.exits(4).says("within");
}
