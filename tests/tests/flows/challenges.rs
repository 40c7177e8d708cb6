//! What a login takes from challenges other than the one that it draws itself.

use serde_json::json;

use crate::support::{
    NAME, RESOURCE_METADATA, SERVER_METADATA, Scene, answer, challenge, error, tokens,
};

#[tokio::test]
async fn a_challenge_that_only_a_real_request_draws_guides_this_login_and_later_ones() {
    let (scene, server) = (Scene::new(), broker_tests::Mock::oauth());
    scene.mock.remove(RESOURCE_METADATA);
    scene.mock.remove(SERVER_METADATA);
    let metadata =
        json!({ "resource": scene.resource(), "authorization_servers": [server.url("")] });
    scene.mock.json("/elsewhere", metadata);
    scene.mock.on("/mcp", |seen| match seen.json()["method"].as_str() {
        Some("tools/call") => {
            challenge(401, "Bearer resource_metadata=\"/elsewhere\", scope=\"call\"")
        }
        _ => answer(200, json!({})),
    });
    scene.login(&[]).await.exits(1).says("publishes no OAuth metadata");

    let call = json!({ "method": "tools/call" }).to_string();
    scene.sandbox.run(&["request", &scene.resource(), "--data", &call]).await.exits(3);
    scene.login(&[]).await.success();
    scene.sandbox.stop_daemon().await;
    scene.login(&[]).await.success();
    assert_eq!(scene.asked("scope"), ["call"; 2]);
}

#[tokio::test]
async fn a_new_challenge_keeps_the_granted_scopes_that_the_resource_still_lists() {
    let scene = Scene::new();
    scene.change_resource(json!({ "scopes_supported": ["read", "write", "admin"] }));
    for scope in ["read retired", "write"] {
        let header = format!("Bearer scope=\"{scope}\"");
        scene.mock.on("/mcp", move |_| challenge(401, &header));
        scene.login(&[]).await.success();
    }
    scene.login(&["--scope", "write"]).await.success();
    assert_eq!(scene.asked("scope"), ["read retired", "write read", "write"]);
}

#[tokio::test]
async fn an_old_challenge_is_never_traded_for_all_the_listed_scopes() {
    let scene = Scene::new();
    scene.change_resource(json!({ "scopes_supported": ["listed"] }));
    scene.mock.on("/mcp", |seen| match seen.json()["method"].as_str() {
        Some("tools/call") => challenge(401, "Bearer scope=\"old\""),
        _ => answer(200, json!({})),
    });
    let call = json!({ "method": "tools/call" }).to_string();
    scene.sandbox.run(&["request", &scene.resource(), "--data", &call]).await.exits(3);
    scene.login(&[]).await.success();

    scene.script("/token", &[(400, error("invalid_scope")), (200, tokens(json!({})))]);
    scene.login(&[]).await.exits(1).says("--scope");
    for flags in [&[][..], &["--scope", "new"], &[]] {
        scene.login(flags).await.success();
    }
    assert_eq!(scene.asked("scope"), ["old", "old", "old", "new", "new"]);
}

#[tokio::test]
async fn a_mistyped_scope_fails_one_login_and_not_the_next() {
    let scene = Scene::new();
    scene.change_resource(json!({ "scopes_supported": ["read"] }));
    scene.login(&[]).await.success();
    scene.sandbox.run(&["token", NAME, "--scope", "raed"]).await.exits(3);
    scene.script("/token", &[(400, error("invalid_scope")), (200, tokens(json!({})))]);
    scene.login(&[]).await.exits(1).says("--scope").says("programs had asked for raed");
    scene.login(&[]).await.success();
    assert_eq!(scene.asked("scope"), ["read", "read raed", "read"]);
}
