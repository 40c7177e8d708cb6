//! Tokens that are bound to a key in the vault.

use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use broker_tests::mock::Seen;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::support::{NAME, Scene, answer, challenge, error, jwt, jwt_parts, tokens};

fn proof(seen: &Seen) -> [Value; 2] {
    jwt_parts(seen.header("dpop").unwrap())
}

fn bound() -> Value {
    tokens(json!({ "token_type": "DPoP" }))
}

fn with_nonce(nonce: &'static str, refusal: Response) -> Response {
    ([("dpop-nonce", nonce)], refusal).into_response()
}

#[tokio::test]
async fn a_resource_that_requires_it_gets_proofs_from_one_lasting_key() {
    let scene = Scene::new();
    scene.change_resource(json!({ "dpop_bound_access_tokens_required": true }));
    scene.script("/token", &[(200, bound())]);
    scene.login(&[]).await.success();
    scene.sandbox.stop_daemon().await;
    scene.sandbox.run(&["request", &scene.mock.url("/mcp?page=2")]).await.success();

    let seen = scene.last("/mcp");
    let [header, claims] = proof(&seen);
    assert_eq!(seen.header("authorization"), Some("DPoP access-canary"));
    let hash = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, b"access-canary"));
    assert_eq!([&claims["htm"], &claims["htu"], &claims["ath"]], ["GET", &scene.resource(), &hash]);
    assert_eq!(header["jwk"]["d"], Value::Null);
    let keys: Vec<_> =
        scene.mock.requests("/token").iter().map(|seen| proof(seen)[0]["jwk"].clone()).collect();
    assert_eq!(keys, [header["jwk"].clone(), header["jwk"].clone()]);

    let output = scene.sandbox.run(&["token", NAME]).await.says("DPoP");
    assert_eq!(output.stdout, "");
    scene.assert_no_leak().await;
}

#[tokio::test]
async fn each_way_of_asking_for_a_nonce_costs_one_more_request() {
    let refusals: [fn() -> Response; 3] = [
        || answer(400, error("use_dpop_nonce")),
        || answer(401, error("use_dpop_nonce")),
        || challenge(401, "DPoP error=\"use_dpop_nonce\""),
    ];
    for refusal in refusals {
        let scene = Scene::new();
        scene.mock.on("/token", move |seen| match proof(seen)[1]["nonce"] == "server" {
            true => answer(200, bound()),
            false => with_nonce("server", refusal()),
        });
        scene.login(&["--dpop"]).await.success();
        scene.mock.on("/mcp", |seen| match proof(seen)[1]["nonce"] == "resource" {
            true => answer(200, json!({})),
            false => with_nonce("resource", challenge(401, "DPoP error=\"use_dpop_nonce\"")),
        });
        scene.sandbox.stop_daemon().await;
        scene.request().await.success();
        scene.request().await.success();
        assert_eq!([scene.count("/token"), scene.count("GET /mcp")], [4, 3]);
    }
}

#[tokio::test]
async fn endless_nonces_neither_loop_nor_end_the_login() {
    let scene = Scene::new();
    scene.script("/token", &[(200, bound())]);
    scene.login(&["--dpop"]).await.success();
    scene.mock.on("/token", |_| with_nonce("another", answer(400, error("use_dpop_nonce"))));
    scene.sandbox.stop_daemon().await;
    scene.request().await.exits(4);
    assert_eq!(scene.count("/token"), 3);
}

#[tokio::test]
async fn the_server_decides_whether_a_token_is_bound() {
    let scene = Scene::new();
    scene.login(&["--dpop"]).await.success().says("ordinary bearer token");
    assert_eq!(scene.token().await, "access-1");

    let confirmed = jwt(json!({ "cnf": { "jkt": "thumbprint" } }));
    scene.script(
        "/token",
        &[(200, tokens(json!({ "token_type": null, "access_token": confirmed })))],
    );
    scene.login(&[]).await.success();
    scene.request().await.success();
    assert!(scene.last("/mcp").header("authorization").unwrap().starts_with("DPoP "));
}

#[tokio::test]
async fn a_server_that_demands_proofs_names_the_flag() {
    let scene = Scene::new();
    scene.script("/token", &[(400, error("invalid_dpop_proof"))]);
    scene.login(&[]).await.exits(1).says("--dpop");
}

#[tokio::test]
async fn an_unbound_token_for_a_resource_that_requires_binding_is_pointed_out() {
    let scene = Scene::new();
    scene.change_resource(json!({ "dpop_bound_access_tokens_required": true }));
    scene.login(&[]).await.success().says("ordinary bearer token");
}

#[tokio::test]
async fn a_refresh_that_drops_the_binding_gives_no_token_and_loses_no_login() {
    let scene = Scene::new();
    let unbound = tokens(json!({ "refresh_token": "rotated" }));
    scene.script("/token", &[(200, bound()), (200, unbound), (200, bound())]);
    scene.login(&["--dpop"]).await.success();
    assert_eq!(scene.renew().await.exits(4).says("DPoP").stdout, "");
    scene.sandbox.stop_daemon().await;
    scene.request().await.success();
    assert_eq!(scene.last("/token").param("refresh_token").unwrap(), "rotated");
}

#[tokio::test]
async fn a_refresh_that_names_no_type_keeps_the_binding() {
    let scene = Scene::new();
    let untyped = json!({ "access_token": "untyped", "expires_in": 3600 });
    scene.script("/token", &[(200, bound()), (200, untyped)]);
    scene.login(&["--dpop"]).await.success();
    scene.sandbox.stop_daemon().await;
    scene.request().await.success();
    assert_eq!(scene.last("/mcp").header("authorization"), Some("DPoP untyped"));
}
