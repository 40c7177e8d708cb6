//! Grants with no user: client credentials, assertions, and an identity provider's word.

use std::sync::atomic::{AtomicU32, Ordering};

use broker_client::GrantState;
use broker_tests::Mock;
use futures_util::future::join_all;
use serde_json::json;

use crate::support::{NAME, SECRET, Scene, answer, error, jwt, now, tokens};

const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

/// It rotates strictly, and gives an assertion for an ID token.
fn identity_provider() -> Mock {
    let (idp, issued) = (Mock::oauth(), AtomicU32::new(0));
    idp.on("/token", move |seen| {
        if seen.param("subject_token").is_some() {
            return answer(
                200,
                json!({
                    "access_token": "jag-canary",
                    "token_type": "N_A",
                    "issued_token_type": "urn:ietf:params:oauth:token-type:id-jag",
                }),
            );
        }
        let number = issued.fetch_add(1, Ordering::SeqCst);
        if seen.param("refresh_token").is_some_and(|token| token != format!("canary-{number}")) {
            return answer(400, error("invalid_grant"));
        }
        let id_token = jwt(json!({ "sub": "one", "exp": now() + 3600 }));
        answer(
            200,
            tokens(
                json!({ "refresh_token": format!("canary-{}", number + 1), "id_token": id_token }),
            ),
        )
    });
    idp
}

async fn with_identity_provider() -> (Scene, Mock) {
    let (scene, idp) = (Scene::new(), identity_provider());
    scene.sandbox.login(&[&idp.url("/mcp"), "--name", "idp", "--scope", "openid"]).await.success();
    (scene, idp)
}

#[tokio::test]
async fn client_credentials_are_presented_again_for_each_token() {
    let scene = Scene::new();
    scene.mock.change_metadata(
        json!({ "scopes_supported": ["offline_access"], "authorization_endpoint": null }),
    );
    scene.login(&["--client-credentials"]).await.exits(2).says("--client-id");
    scene.login_with_secret(&["--client-credentials", "--scope", "read"]).await.success();
    scene.renew().await.success().prints("access-2");
    assert_eq!(scene.sent("/token", "grant_type"), ["client_credentials"; 2]);
    assert_eq!(scene.sent("/token", "scope"), ["read"; 2]);
    assert!(scene.sandbox.browser_visits().is_empty());
    scene.assert_no_leak().await;

    scene.sandbox.run(&["logout", NAME]).await.success();
    scene.renew().await.exits(3);
    scene.sandbox.login(&[NAME]).await.success();
    assert_eq!(scene.last("/token").param("client_secret").unwrap(), SECRET);
}

#[tokio::test]
async fn a_refusal_does_not_end_a_grant_with_no_user() {
    let scene = Scene::new();
    let good = (200, tokens(json!({})));
    scene.script("/token", &[good.clone(), (401, error("invalid_client")), good]);
    scene.login_with_secret(&["--client-credentials"]).await.success();
    scene.renew().await.exits(4).says("invalid_client");
    assert_eq!(scene.sandbox.grant(NAME).await.state, GrantState::Authorized);
    scene.renew().await.success();
}

#[tokio::test]
async fn remembered_credentials_do_not_follow_the_resource_to_another_server() {
    let (scene, new) = (Scene::new(), Mock::oauth());
    scene.sandbox.write("jwt", jwt(json!({})));
    scene.login(&["--assertion-file", "jwt"]).await.success();
    scene.change_resource(json!({ "authorization_servers": [new.url("")] }));
    scene.login(&[]).await.exits(1).says("another authorization server");
    assert!(new.requests("/token").is_empty());
}

#[tokio::test]
async fn an_assertion_is_read_again_for_each_token() {
    let scene = Scene::new();
    let [first, second] = [1, 2].map(|number| jwt(json!({ "jti": number })));
    scene.sandbox.write("jwt", &first);
    scene.login(&["--assertion-file", "jwt"]).await.success();
    let file = scene.sandbox.write("jwt", format!("\u{feff}{second}\r\n"));
    scene.renew().await.success();
    assert_eq!(scene.sent("/token", "assertion"), [first, second]);
    assert_eq!(scene.sent("/token", "grant_type"), [JWT_BEARER; 2]);

    scene.sandbox.write("jwt", "password-canary");
    scene.renew().await.exits(4).says("does not hold one JWT");
    std::fs::remove_file(&file).unwrap();
    scene.renew().await.exits(4).says("cannot be used");
    assert_eq!(scene.count("/token"), 2);
    scene.assert_no_leak().await;
}

#[tokio::test]
async fn an_identity_provider_vouches_by_an_id_token_in_a_file() {
    let (scene, idp) = (Scene::new(), identity_provider());
    let id_token = jwt(json!({ "sub": "one" }));
    scene.sandbox.write("id", &id_token);
    let flags = [
        "--idp-token-endpoint",
        &idp.url("/token"),
        "--idp-client-id",
        "at-idp",
        "--idp-id-token-file",
        "id",
        "--scope",
        "read",
    ];
    scene.login_with_secret(&flags).await.success();
    scene.renew().await.success();
    let exchange = &idp.requests("/token")[1];
    let sent = ["subject_token", "client_id", "audience", "resource", "scope"]
        .map(|name| exchange.param(name).unwrap());
    assert_eq!(
        sent,
        [id_token, "at-idp".into(), scene.mock.url(""), scene.resource(), "read".into()]
    );
    assert_eq!(exchange.param("client_secret"), None);
    assert_eq!(scene.sent("/token", "assertion"), ["jag-canary"; 2]);
    scene.assert_no_leak().await;
}

#[tokio::test]
async fn many_dependants_cost_the_identity_provider_one_rotation() {
    let (scene, idp) = with_identity_provider().await;
    let names = ["a", "b", "c", "d", "e", NAME];
    for name in names {
        let args = [
            &scene.resource(),
            "--account",
            name,
            "--name",
            name,
            "--idp",
            "idp",
            "--client-id",
            "app",
        ];
        scene.sandbox.login(&args).await.success();
    }
    scene.sandbox.stop_daemon().await;
    join_all(names.map(|name| scene.sandbox.token(name))).await;
    let refreshes =
        idp.requests("/token").into_iter().filter_map(|seen| seen.param("refresh_token"));
    assert_eq!(refreshes.collect::<Vec<_>>(), ["canary-1"]);
    assert_eq!(scene.sent("/token", "assertion"), ["jag-canary"; 12]);
    scene.assert_no_leak().await;
}

#[tokio::test]
async fn a_dependant_names_the_login_that_it_waits_for() {
    let (scene, idp) = with_identity_provider().await;
    scene.login(&["--idp", "idp", "--client-id", "app"]).await.success();
    scene.sandbox.run(&["logout", "idp"]).await.success();
    scene.renew().await.exits(3).says("brokerctl login idp");
    scene.sandbox.login(&["idp"]).await.success();
    scene.renew().await.success();

    idp.on("/token", |_| answer(400, error("invalid_target")));
    scene.login(&[]).await.exits(1).says("at the identity provider");
}

#[tokio::test]
async fn an_ordinary_token_of_the_identity_provider_goes_nowhere_else() {
    let (scene, idp) = with_identity_provider().await;
    idp.json(
        "/token",
        tokens(json!({ "issued_token_type": "urn:ietf:params:oauth:token-type:access_token" })),
    );
    scene.login(&["--idp", "idp", "--client-id", "app"]).await.exits(1).says("ID-JAG");
    assert_eq!(scene.count("/token"), 0);
}

#[tokio::test]
async fn a_grant_cannot_be_its_own_identity_provider() {
    let (scene, _idp) = with_identity_provider().await;
    scene
        .sandbox
        .login(&["idp", "--idp", "idp", "--client-id", "app"])
        .await
        .exits(2)
        .says("its own");
    scene.sandbox.stop_daemon().await;
    scene.sandbox.token("idp").await;
}

#[tokio::test]
async fn an_identity_provider_without_id_tokens_names_the_scope() {
    let (scene, idp) = (Scene::new(), Mock::oauth());
    scene.sandbox.login(&[&idp.url("/mcp"), "--name", "idp"]).await.success();
    scene.login(&["--idp", "idp", "--client-id", "app"]).await.exits(3).says("openid");
}

#[tokio::test]
async fn the_users_parameters_go_with_each_token_request() {
    for flow in [&["--client-credentials"][..], &["--assertion-file", "jwt"]] {
        let scene = Scene::new();
        scene.sandbox.write("jwt", jwt(json!({})));
        scene.login_with_secret(&[flow, &["--param", "audience=api"]].concat()).await.success();
        scene.renew().await.success();
        assert_eq!(scene.sent("/token", "audience"), ["api"; 2]);
        scene.login(&["--param", "grant_type=password"]).await.exits(2).says("cannot set");
    }
}
