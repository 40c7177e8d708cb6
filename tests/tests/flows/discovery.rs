//! Where servers keep their metadata, and what they put in it.

use axum::body::Body;
use axum::response::{IntoResponse, Redirect};
use broker_tests::{Mock, hang_up};
use http::StatusCode;
use serde_json::json;

use crate::support::{
    NAME, RESOURCE_METADATA, SERVER_METADATA, Scene, challenge, error, server_metadata,
};

const OPENID: &str = "/.well-known/openid-configuration";

/// A scene whose server has the issuer `/realms/x`, and no metadata yet.
fn realm() -> (Scene, serde_json::Value) {
    let scene = Scene::new();
    let issuer = scene.mock.url("/realms/x");
    scene.change_resource(json!({ "authorization_servers": [issuer] }));
    let metadata = server_metadata(&issuer, &scene.mock.url(""), json!({}));
    (scene, metadata)
}

#[tokio::test]
async fn the_resource_is_sent_as_it_was_published() {
    for path in ["", "/", "/mcp/"] {
        let scene = Scene::new();
        let published = scene.mock.url(path);
        scene.change_resource(json!({ "resource": published }));
        scene.login(&[]).await.success();
        scene.renew().await.success();
        assert_eq!(
            [scene.asked("resource"), scene.sent("/token", "resource")].concat(),
            [published.as_str(); 3]
        );
    }
}

#[tokio::test]
async fn each_location_is_tried_in_order() {
    let (scene, metadata) = realm();
    scene.mock.json(&format!("/realms/x{SERVER_METADATA}"), metadata);
    scene.login(&[]).await.success();
    let mut paths: Vec<_> = scene.mock.requests("*").into_iter().map(|seen| seen.path).collect();
    paths.retain(|path| path.contains("realms"));
    let order = [
        format!("{SERVER_METADATA}/realms/x"),
        format!("{OPENID}/realms/x"),
        format!("/realms/x{OPENID}"),
        format!("/realms/x{SERVER_METADATA}"),
    ];
    assert_eq!(paths, order);
    assert!(scene.mock.requests("*").iter().all(|seen| seen.header("user-agent").is_some()));
}

#[tokio::test]
async fn any_way_of_saying_not_here_leads_to_the_next_location() {
    let (scene, metadata) = realm();
    let first = format!("{SERVER_METADATA}/realms/x");
    scene.mock.json(&format!("/realms/x{OPENID}"), metadata);
    for not_here in [
        (400, error("no")),
        (401, json!("")),
        (403, json!("")),
        (405, json!("")),
        (501, json!("")),
        (204, json!("")),
        (200, json!("<html>")),
        (200, error("not_found")),
        (200, json!([])),
    ] {
        scene.script(&first, &[not_here]);
        scene.login(&[]).await.success();
    }
    for target in ["/sign-in".to_owned(), "app:sign-in".to_owned(), first.clone()] {
        scene.mock.on(&first, move |_| Redirect::to(&target));
        scene.login(&[]).await.success();
    }
}

#[tokio::test]
async fn an_outage_is_reported_as_one() {
    let (scene, metadata) = realm();
    let first = format!("{SERVER_METADATA}/realms/x");
    scene.mock.json(&format!("/realms/x{OPENID}"), metadata);
    for status in [500, 503, 429] {
        scene.script(&first, &[(status, json!(""))]);
        scene.login(&[]).await.exits(4).says(&status.to_string());
    }
    scene.mock.on(&first, |_| hang_up());
    scene.login(&[]).await.exits(4);
    scene.mock.on(&first, |_| {
        Body::from_stream(futures_util::stream::once(async {
            tokio::task::yield_now().await;
            Err::<String, _>("cut")
        }))
    });
    scene.login(&[]).await.exits(4);
    assert_eq!(scene.count("/register"), 0);
}

#[tokio::test]
async fn metadata_is_found_without_a_challenge_to_name_it() {
    let scene = Scene::new();
    scene.change_resource(json!({ "scopes_supported": ["by-path"] }));
    let root = "/.well-known/oauth-protected-resource";
    scene.mock.json(root, json!({ "resource": scene.mock.url(""), "scopes_supported": "at-root" }));
    for status in [401, 403, 200, 404] {
        scene.script("/mcp", &[(status, json!({}))]);
        scene.login(&[]).await.success();
    }
    scene.mock.on("/mcp", |_| challenge(401, "Bearer resource_metadata=\"/gone\""));
    scene.mock.remove(RESOURCE_METADATA);
    scene.login(&[]).await.success();
    scene.mock.remove(root);
    scene.login(&[]).await.success();
    assert_eq!(scene.asked("scope")[3..], ["by-path", "at-root", "-"]);
    assert_eq!(scene.last("/token").param("resource").unwrap(), scene.resource());
}

#[tokio::test]
async fn an_untidy_challenge_is_read() {
    let scene = Scene::new();
    scene.mock.json(
        "/elsewhere",
        json!({ "resource": scene.resource(), "authorization_servers": scene.mock.url("") }),
    );
    scene.mock.remove(RESOURCE_METADATA);
    let url = scene.mock.url("/elsewhere");
    let cases = [
        vec![("www-authenticate", format!("bearer scope='a b' resource_metadata={url}"))],
        vec![(
            "x-amzn-remapped-www-authenticate",
            format!("Bearer scope=\"a b\", resource_metadata=\"{url}\""),
        )],
        vec![
            ("www-authenticate", "Basic realm=\"a, b\"".into()),
            ("www-authenticate", "Bearer scope=\"a, b\"; resource_metadata=\"/elsewhere\"".into()),
        ],
    ];
    for (done, headers) in cases.into_iter().enumerate() {
        scene.mock.on("/mcp", move |_| {
            (StatusCode::UNAUTHORIZED, axum::response::AppendHeaders(headers.clone()))
        });
        scene.login(&[]).await.success();
        assert_eq!(scene.count("/elsewhere"), done + 1);
    }
    assert_eq!(scene.asked("scope"), ["a b"; 3]);
}

#[tokio::test]
async fn a_server_that_challenges_only_tool_calls_gets_a_login_and_the_token() {
    let scene = Scene::new();
    scene.mock.on("/mcp", |seen| match seen.json()["method"].as_str() {
        Some("tools/call") => challenge(401, "Bearer"),
        _ => ([("mcp-session-id", "anonymous")], "{}").into_response(),
    });
    scene.login(&[]).await.success();
    assert_eq!(scene.last("DELETE /mcp").header("mcp-session-id"), Some("anonymous"));
    scene.request().await.success();
    assert_eq!(scene.last("/mcp").header("authorization"), Some("Bearer access-1"));
}

#[tokio::test]
async fn a_redirect_to_the_path_with_a_slash_still_draws_the_challenge() {
    let scene = Scene::new();
    scene.mock.on("/mcp", |_| Redirect::temporary("/mcp/"));
    scene.mock.on("/mcp/", |_| challenge(401, "Bearer scope=\"read\""));
    scene.login(&[]).await.success();
    assert_eq!(scene.asked("scope"), ["read"]);
}

#[tokio::test]
async fn another_issuer_is_refused_until_the_person_names_it() {
    let (scene, other) = (Scene::new(), Mock::oauth());
    scene.mock.change_metadata(json!({ "issuer": scene.mock.url("/") }));
    scene.login(&[]).await.success();

    scene.mock.change_metadata(json!({ "issuer": other.url("") }));
    scene.login(&[]).await.exits(1).says(&format!("--issuer {}", other.url("")));
    assert!(other.requests("*").is_empty());
    scene.login(&["--issuer", &other.url("")]).await.success();
    assert_eq!(other.requests("/token").len(), 1);
}

#[tokio::test]
async fn the_issuer_may_be_given_as_the_address_of_its_metadata() {
    let (scene, metadata) = realm();
    let path = format!("/realms/x{OPENID}");
    scene.mock.json(&path, metadata);
    scene.login(&["--issuer", &format!(" {} ", scene.mock.url(&path))]).await.success();
}

#[tokio::test]
async fn the_first_authorization_server_that_works_is_used() {
    let (scene, broken) = (Scene::new(), Mock::start());
    broken.on("*", |_| StatusCode::BAD_GATEWAY);
    scene.change_resource(
        json!({ "authorization_servers": ["urn:none", broken.url(""), scene.mock.url("")] }),
    );
    scene.login(&[]).await.success();
}

#[tokio::test]
async fn unadvertised_pkce_takes_a_flag() {
    let scene = Scene::new();
    scene.mock.change_metadata(json!({ "code_challenge_methods_supported": null }));
    scene.login(&[]).await.exits(1).says("--assume-pkce");
    scene.login(&["--assume-pkce"]).await.success();
    assert_eq!(scene.asked("code_challenge_method"), ["S256"]);
}

#[tokio::test]
async fn a_refused_resource_parameter_names_the_flag_that_drops_it() {
    let scene = Scene::new();
    scene.mock.on("/authorize", |seen| match seen.param("resource") {
        Some(_) => seen.redirect_back(&[
            ("error", "invalid_request"),
            ("error_description", "The 'resource' parameter is not supported"),
        ]),
        None => seen.redirect_back(&[("code", "c")]),
    });
    scene.login(&[]).await.exits(1).says("--no-resource");
    scene.login(&["--no-resource"]).await.success();
    scene.renew().await.success();
    assert_eq!(scene.sent("/token", "resource"), ["-", "-"]);

    scene.mock.on("/authorize", |seen| seen.redirect_back(&[("code", "c")]));
    scene.script("/token", &[(400, error("invalid_target"))]);
    scene.login(&["--resource", "urn:api"]).await.exits(1).says("--no-resource");
    assert_eq!(scene.last("/token").param("resource").unwrap(), "urn:api");
}

#[tokio::test]
async fn endpoints_are_guessed_only_when_asked() {
    let scene = Scene::new();
    scene.mock.remove(RESOURCE_METADATA);
    scene.mock.remove(SERVER_METADATA);
    scene.login(&[]).await.exits(1).says("--legacy-endpoints");
    assert_eq!(scene.count("/register"), 0);
    scene.login(&["--legacy-endpoints"]).await.success();
    scene.renew().await.success().prints("access-2");
}

#[tokio::test]
async fn a_plain_provider_is_named_by_its_endpoints() {
    let (scene, provider) = (Scene::new(), Mock::oauth());
    scene.mock.on("/mcp", |_| hang_up());
    let [authorize, token, revoke] =
        ["/authorize", "/token", "/revoke"].map(|path| provider.url(path));
    let flags = [
        "--authorization-endpoint",
        &authorize,
        "--token-endpoint",
        &token,
        "--revocation-endpoint",
        &revoke,
    ];
    scene
        .login(&[&flags[..], &["--client-id", "app", "--param", "audience=api"]].concat())
        .await
        .success();
    scene.sandbox.run(&["logout", NAME]).await.success();
    scene.sandbox.login(&[NAME]).await.success();
    assert_eq!(provider.requests("/authorize")[1].param("audience").unwrap(), "api");

    // The old provider's revocation endpoint must not see the new one's tokens.
    let [authorize, token] = ["/authorize", "/token"].map(|path| scene.mock.url(path));
    scene
        .login(&[
            "--authorization-endpoint",
            &authorize,
            "--token-endpoint",
            &token,
            "--client-id",
            "app",
        ])
        .await
        .success();
    scene.sandbox.run(&["logout", NAME]).await;
    assert_eq!(provider.requests("/revoke").len(), 1);
}

#[tokio::test]
async fn an_unusable_optional_endpoint_is_left_out() {
    let scene = Scene::new();
    scene.mock.change_metadata(json!({
        "revocation_endpoint": "urn:none",
        "device_authorization_endpoint": "",
        "scopes_supported": 7,
    }));
    scene.login(&[]).await.success().says("revocation_endpoint cannot be used");
}

#[tokio::test]
async fn a_resource_is_down_only_if_every_knock_fails() {
    let scene = Scene::new();
    scene.mock.json("POST /mcp", json!({}));
    scene.script("GET /mcp", &[(500, json!(""))]);
    scene.login(&[]).await.success();
    scene.mock.on("GET /mcp", |_| hang_up());
    scene.login(&[]).await.success();
    scene.script("POST /mcp", &[(503, json!(""))]);
    scene.login(&[]).await.exits(4).says("503");
}

#[tokio::test]
async fn a_resource_may_name_its_server_by_the_address_of_the_metadata() {
    for path in [format!("/realms/x{OPENID}"), format!("{SERVER_METADATA}/realms/x")] {
        let (scene, metadata) = realm();
        scene.mock.json(&path, metadata);
        scene.change_resource(json!({ "authorization_servers": [scene.mock.url(&path)] }));
        scene.login(&[]).await.success();
    }
}

#[tokio::test]
async fn an_identity_provider_is_not_named_as_its_own_resource() {
    let scene = Scene::new();
    let issuer = scene.mock.url("");
    scene.sandbox.login(&[&issuer]).await.success();
    scene.sandbox.login(&[&issuer, "--issuer", &issuer]).await.success();
    assert_eq!(scene.asked("resource"), [&issuer, "-"]);
}
