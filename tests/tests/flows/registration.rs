//! Dynamic registration, and what servers make of it.

use axum::response::IntoResponse;
use broker_tests::{browser, free_port};
use serde_json::{Value, json};

use crate::support::{NAME, SECRET, Scene, answer, error, now, tokens};

fn registered_as(client: Value) -> Scene {
    let scene = Scene::new();
    scene.script("/register", &[(201, client)]);
    scene
}

#[tokio::test]
async fn a_server_that_refuses_unknown_clients_gets_no_other_name() {
    let scene = Scene::new();
    scene.script("/register", &[(403, json!("Forbidden"))]);
    let output = scene.login(&["--scope", "read"]).await.exits(1);
    output.says("--client-id").says("http://127.0.0.1:18417/callback");
    let wishes = scene.mock.requests("/register");
    assert!(
        wishes.len() <= 2 && wishes.iter().all(|seen| seen.json()["client_name"] == "oauth-broker")
    );
}

#[tokio::test]
async fn an_outage_of_registration_is_not_taken_for_a_refusal() {
    let scene = Scene::new();
    scene.script("/register", &[(503, json!(""))]);
    scene.login(&["--scope", "read"]).await.exits(4);
    assert_eq!(scene.count("/register"), 1);
}

#[tokio::test]
async fn a_registration_is_made_anew_once_its_secret_ends() {
    for (end, registrations) in [(0, 1), (now() + 86_400, 1), (now() + 5, 2)] {
        let scene = registered_as(
            json!({ "client_id": "c", "client_secret": SECRET, "client_secret_expires_at": end }),
        );
        scene.login(&[]).await.success();
        scene.login(&[]).await.success();
        assert_eq!(scene.count("/register"), registrations, "{end}");
    }
}

#[tokio::test]
async fn a_client_that_the_token_endpoint_has_forgotten_is_made_anew() {
    let scene = Scene::new();
    let (good, pruned) = ((200, tokens(json!({}))), (401, error("invalid_client")));
    scene.script("/token", &[good.clone(), pruned.clone(), good.clone(), pruned, good]);
    scene.login(&[]).await.success();
    scene.renew().await.exits(3);
    scene.login(&[]).await.success();
    assert_eq!(scene.count("/register"), 2);
    scene.login(&[]).await.exits(1).says("invalid_client");
    scene.login(&[]).await.success();
    assert_eq!(scene.count("/register"), 3);
}

/// A login whose client the server has since forgotten, which it tells only the browser.
async fn pruned() -> Scene {
    let scene = registered_as(json!({ "client_id": "old" }));
    // A fixed port, since a change of port is by itself a reason to probe.
    let callback = format!("http://127.0.0.1:{}/callback", free_port());
    scene.login(&["--redirect-uri", &callback]).await.success();
    scene.script("/register", &[(201, json!({ "client_id": "new" }))]);
    scene.mock.on("/authorize", |seen| match seen.param("client_id").unwrap().as_str() {
        "new" => seen.redirect_back(&[("code", "c")]).into_response(),
        _ => answer(400, json!("Unknown client")),
    });
    scene
}

#[tokio::test]
async fn a_pruned_client_is_made_anew_after_a_login_that_never_called_back() {
    let scene = pruned().await;
    let mut first = scene.sandbox.start_login(&[NAME]);
    assert_eq!(browser::visit(&first.url().await).await.status, Some(400));
    scene.login(&[]).await.success();
    assert_eq!(scene.sent("/token", "client_id"), ["old", "new"]);
}

#[tokio::test]
async fn a_pruned_client_is_made_anew_at_once_after_a_refused_refresh() {
    let scene = pruned().await;
    scene.script("/token", &[(400, error("invalid_grant")), (200, tokens(json!({})))]);
    scene.renew().await.exits(3);
    scene.login(&[]).await.success();
    assert_eq!(scene.asked("client_id"), ["old", "new"]);
}

#[tokio::test]
async fn what_the_server_registered_wins_and_an_issued_secret_is_sent() {
    for (method, in_body) in
        [("none", true), ("client_secret_post", true), ("client_secret_basic", false)]
    {
        let scene = registered_as(json!({
            "client_id": 42,
            "client_secret": SECRET,
            "token_endpoint_auth_method": method,
        }));
        scene.login(&[]).await.success();
        scene.renew().await.success();
        assert_eq!(scene.last("/register").json()["token_endpoint_auth_method"], "none");
        for seen in scene.mock.requests("/token") {
            assert_eq!(
                seen.param("client_secret").as_deref(),
                in_body.then_some(SECRET),
                "{method}"
            );
            assert_eq!(seen.header("authorization").is_none(), in_body, "{method}");
        }
        scene.assert_no_leak().await;
    }
}

#[tokio::test]
async fn an_empty_secret_is_not_sent() {
    let scene = registered_as(json!({
        "client_id": "c",
        "client_secret": "",
        "token_endpoint_auth_method": "client_secret_post",
    }));
    scene.login(&[]).await.success();
    let seen = scene.last("/token");
    assert!(url::form_urlencoded::parse(&seen.body).all(|(_, value)| !value.is_empty()));
    assert_eq!(seen.header("authorization"), None);
}

#[tokio::test]
async fn a_callback_that_the_server_respelled_is_used_as_it_has_it() {
    let scene = Scene::new();
    scene.mock.on("/register", |seen| {
        let uri =
            seen.json()["redirect_uris"][0].as_str().unwrap().replace("127.0.0.1", "localhost");
        answer(201, json!({ "client_id": "c", "redirect_uris": [uri] }))
    });
    // A port of its own, since the usual one is free for others while it is opened again.
    scene.login(&["--redirect-uri", "http://127.0.0.1/callback"]).await.success();
    assert!(scene.last("/token").param("redirect_uri").unwrap().starts_with("http://localhost:"));
}

#[tokio::test]
async fn a_refused_registration_is_tried_once_more_with_less() {
    let scene = Scene::new();
    scene.mock.change_metadata(json!({ "grant_types_supported": ["authorization_code"] }));
    scene.script(
        "/register",
        &[(403, error("insufficient_scope")), (201, json!({ "client_id": "c" }))],
    );
    scene.login(&["--scope", "read"]).await.success();
    let [first, second] = [0, 1].map(|at| scene.mock.requests("/register")[at].json());
    assert_eq!((&first["scope"], &second["scope"]), (&json!("read"), &Value::Null));
    assert_eq!(second["grant_types"], json!(["authorization_code"]));
    assert_eq!(scene.asked("scope"), ["read"]);
}

#[tokio::test]
async fn a_client_is_made_anew_for_a_scope_that_it_was_not_registered_for() {
    let scene = Scene::new();
    scene.login(&["--scope", "read"]).await.success();
    scene.login(&["--scope", "read write"]).await.success();
    assert_eq!(scene.last("/register").json()["scope"], "read write");

    // A scope that the server has left out once is no reason to register at every login.
    scene.script("/register", &[(201, json!({ "client_id": "trimmed", "scope": "read" }))]);
    for _ in 0..2 {
        scene.login(&["--scope", "read admin"]).await.success();
    }
    assert_eq!(scene.count("/register"), 3);

    scene.script("/register", &[(429, json!(""))]);
    scene.login(&["--scope", "other"]).await.success();
    assert_eq!(scene.last("/token").param("client_id").unwrap(), "trimmed");
}

#[tokio::test]
async fn a_server_that_lists_no_methods_and_refuses_public_clients_is_asked_for_basic() {
    for (description, tries) in [("unsupported token_endpoint_auth_method", 2), ("no", 3)] {
        let scene = Scene::new();
        scene.mock.change_metadata(json!({ "token_endpoint_auth_methods_supported": null }));
        let refusal =
            json!({ "error": "invalid_client_metadata", "error_description": description });
        scene.mock.on("/register", move |seen| {
            match seen.json()["token_endpoint_auth_method"].as_str() {
                Some("client_secret_basic") => {
                    answer(201, json!({ "client_id": "c", "client_secret": SECRET }))
                }
                _ => answer(400, refusal.clone()),
            }
        });
        scene.login(&["--scope", "read"]).await.success();
        assert_eq!(scene.count("/register"), tries);
        assert!(scene.last("/token").header("authorization").unwrap().starts_with("Basic "));
    }
}

#[tokio::test]
async fn the_refusal_of_a_guessed_method_does_not_hide_the_real_fault() {
    let scene = Scene::new();
    scene.mock.change_metadata(json!({ "token_endpoint_auth_methods_supported": null }));
    scene.mock.on("/register", |seen| {
        let error = match seen.json()["token_endpoint_auth_method"].as_str() {
            Some("none") => "invalid_redirect_uri",
            _ => "unsupported_auth_method",
        };
        answer(400, json!({ "error": error }))
    });
    scene.login(&[]).await.exits(1).says("invalid_redirect_uri").says("--redirect-uri");
}
