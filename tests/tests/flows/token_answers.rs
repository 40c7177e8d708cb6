//! What token endpoints answer.

use broker_client::GrantState;
use serde_json::{Value, json};

use crate::support::{NAME, Scene, answer, error, jwt, now, tokens};

async fn logged_in(first: Value) -> Scene {
    let scene = Scene::new();
    scene.script("/token", &[(200, first)]);
    scene.login(&[]).await.success();
    scene
}

#[tokio::test]
async fn a_refresh_that_omits_the_refresh_token_or_scope_keeps_the_stored_ones() {
    let scene = logged_in(tokens(json!({ "scope": "read write" }))).await;
    for rest in [
        json!({}),
        json!({ "refresh_token": "", "scope": "" }),
        json!({ "refresh_token": null, "scope": null }),
    ] {
        let mut body = rest;
        body["access_token"] = "next".into();
        scene.script("/token", &[(200, body)]);
        scene.renew().await.success().prints("next");
    }
    scene.renew().await.success();
    assert_eq!(scene.sent("/token", "refresh_token")[1..], ["refresh-canary"; 4]);
    assert_eq!(scene.sandbox.grant(NAME).await.scopes, ["read", "write"]);
    scene.assert_no_leak().await;
}

#[tokio::test]
async fn the_lifetime_is_read_from_wherever_it_stands() {
    let scene = Scene::new();
    let with_own_lifetime = jwt(json!({ "iat": 1000, "exp": 3000 }));
    for (changes, seconds) in [
        (json!({ "expires_in": "3000" }), 3000),
        (json!({ "expires_in": 4000.5, "scope": ["a", 7], "id_token": {}, "token_type": 7 }), 4000),
        (json!({ "expires_in": now() + 5000 }), 5000),
        (json!({ "expires_in": null, "expires_on": (now() + 6000).to_string() }), 6000),
        (json!({ "expires_in": null, "access_token": with_own_lifetime }), 2000),
        (json!({ "expires_in": null }), 600),
        (json!({ "expires_in": "soon" }), 600),
        (json!({ "expires_in": 0 }), 600),
    ] {
        scene.script("/token", &[(200, tokens(changes.clone()))]);
        scene.login(&[]).await.success();
        let left = scene.life_left().await;
        assert!(left.abs_diff(seconds) < 200, "{changes}: {left}");
    }
}

#[tokio::test]
async fn short_tokens_cause_no_refresh_loop() {
    for seconds in [3, 60] {
        let start = std::time::Instant::now();
        let scene = logged_in(tokens(json!({ "expires_in": seconds }))).await;
        let client = scene.sandbox.client();
        for _ in 0..50 {
            client.token(NAME).await.unwrap();
        }
        // A token is due after three quarters of its life.
        let due = start.elapsed().as_millis() as usize / (750 * seconds);
        assert!(scene.count("/token") <= 1 + due, "{seconds} s: {}", scene.count("/token"));
    }
}

#[tokio::test]
async fn the_scheme_is_bearer_whatever_the_token_type_says() {
    let scene = Scene::new();
    for kind in [json!("bearer"), json!("BEARER"), json!("bot"), json!("DPoP"), Value::Null] {
        scene.script("/token", &[(200, tokens(json!({ "token_type": kind })))]);
        scene.login(&[]).await.success();
        scene.request().await.success();
        assert_eq!(
            scene.last("/mcp").header("authorization"),
            Some("Bearer access-canary"),
            "{kind}"
        );
    }
}

#[tokio::test]
async fn a_form_or_mislabelled_json_is_read() {
    let scene =
        logged_in(json!("access_token=a%2Fb&refresh_token=r%2B1&scope=repo%2Cgist\n")).await;
    assert_eq!(scene.last("/token").header("accept"), Some("application/json"));
    assert_eq!(scene.token().await, "a/b");
    assert_eq!(scene.sandbox.grant(NAME).await.scopes, ["repo", "gist"]);

    scene.script("/token", &[(201, json!("\u{feff} {\"access_token\": \"next\"}"))]);
    scene.renew().await.success().prints("next");
    assert_eq!(scene.last("/token").param("refresh_token").unwrap(), "r+1");
}

#[tokio::test]
async fn an_error_with_status_200_fails_the_login_by_its_name() {
    let scene = Scene::new();
    for body in [
        json!("error=bad_code"),
        error("bad_code"),
        json!({ "ok": false, "error": "bad_code" }),
        json!({ "error": { "code": "bad_code" } }),
    ] {
        scene.script("/token", &[(200, body)]);
        scene.login(&[]).await.exits(1).says("bad_code");
    }
}

#[tokio::test]
async fn a_token_nested_under_the_user_is_read() {
    let user =
        tokens(json!({ "id": "U123", "token_type": "user", "scope": "chat:write,search:read" }));
    let scene = logged_in(json!({ "ok": true, "authed_user": user })).await;
    let grant = scene.sandbox.grant(NAME).await;
    assert_eq!(grant.scopes, ["chat:write", "search:read"]);
    assert_eq!((grant.user.as_deref(), grant.renewable), (Some("U123"), true));
    scene.request().await.success();
    assert_eq!(scene.last("/mcp").header("authorization"), Some("Bearer access-canary"));
}

#[tokio::test]
async fn without_a_refresh_token_the_access_token_serves_while_it_lasts() {
    let scene = Scene::new();
    scene.script("/token", &[(200, json!({ "access_token": "access-canary" }))]);
    scene.login(&[]).await.success().says("cannot be renewed");
    scene.renew().await.success().prints("access-canary");
    scene.assert_no_leak().await;
    scene.sandbox.run_with_input(&["token", NAME, "--rejected"], "access-canary").await.exits(3);
    assert_eq!(scene.count("/token"), 1);
}

#[tokio::test]
async fn each_spelling_of_a_dead_refresh_token_requires_a_login() {
    for (status, body) in [
        (400, error("unauthorized_client")),
        (401, error("invalid_grant")),
        (403, error("invalid_grant")),
        (200, json!("error=bad_refresh_token")),
        (200, json!({ "ok": false, "error": "invalid_refresh_token" })),
        (400, json!({ "code": 400, "error_code": "refresh_token_already_used" })),
        (401, json!({ "error": { "code": "refresh_token_reused", "message": "refresh-canary" } })),
    ] {
        let scene = logged_in(tokens(json!({}))).await;
        scene.script("/token", &[(status, body.clone())]);
        scene.renew().await.exits(3).says("brokerctl login");
        assert_eq!(scene.sandbox.grant(NAME).await.state, GrantState::Required, "{body}");
    }
}

#[tokio::test]
async fn other_errors_keep_the_login() {
    let scene = logged_in(tokens(json!({}))).await;
    for failure in [
        (200, json!({ "ok": false, "error": "ratelimited" })),
        (403, json!("<html>Blocked</html>")),
        (400, error("invalid_request")),
    ] {
        scene.script("/token", &[failure]);
        scene.renew().await.exits(4);
    }
    scene.script("/token", &[(200, tokens(json!({})))]);
    scene.renew().await.success();
}

#[tokio::test]
async fn tokens_of_many_kilobytes_are_stored() {
    let (access, refresh) = ("a".repeat(48 * 1024), "r".repeat(48 * 1024));
    let scene =
        logged_in(tokens(json!({ "access_token": access, "refresh_token": refresh }))).await;
    assert!(scene.renew().await.success().line() == access);
    assert!(scene.last("/token").param("refresh_token").unwrap() == refresh);
    scene.request().await.success();
    assert!(scene.last("/mcp").header("authorization").unwrap().ends_with(&access));
}

#[tokio::test]
async fn a_refresh_names_no_scope() {
    let scene = Scene::new();
    scene.mock.on("/token", |seen| match seen.param("scope") {
        Some(_) => answer(400, error("invalid_scope")),
        None => answer(200, tokens(json!({}))),
    });
    scene.login(&["--scope", "read"]).await.success();
    scene.renew().await.success();
}

#[tokio::test]
async fn a_scope_may_have_a_comma_in_it() {
    let scene = Scene::new();
    scene.change_resource(json!({ "scopes_supported": ["rows:1,2"] }));
    scene.script("/token", &[(200, tokens(json!({ "scope": "rows:1,2" })))]);
    scene.login(&[]).await.success();
    scene.renew().await.success();
    assert_eq!(scene.asked("scope"), ["rows:1,2"]);
    assert_eq!(scene.sandbox.grant(NAME).await.scopes, ["rows:1,2"]);
    scene.sandbox.run(&["token", NAME, "--scope", "rows:1,2"]).await.success();
}

#[tokio::test]
async fn googles_long_name_for_a_scope_grants_the_short_one() {
    let scene = Scene::new();
    let long = "https://www.googleapis.com/auth/userinfo.email";
    scene.script("/token", &[(200, tokens(json!({ "scope": long })))]);
    scene.login(&["--scope", "email profile"]).await.success();
    scene.renew().await.success();
    scene.sandbox.run(&["token", NAME, "--scope", "email"]).await.success();
    scene.sandbox.run(&["token", NAME, "--scope", "profile"]).await.says("withheld");
}

#[tokio::test]
async fn a_server_that_will_not_refresh_at_all_calls_for_a_login() {
    let scene = Scene::new();
    scene.login(&[]).await.success();
    scene.script("/token", &[(400, json!({ "error": "unsupported_grant_type" }))]);
    scene.renew().await.exits(3).says("unsupported_grant_type");
}
