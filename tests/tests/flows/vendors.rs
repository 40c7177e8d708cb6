//! Rules that match by a vendor's host. Nothing is sent to that host, nor is its name looked up:
//! only the loopback resource names it, the proxy leads back to the mock, and no browser goes
//! there.

use broker_tests::browser;
use serde_json::{Value, json};

use crate::support::{NAME, Scene, approval, query_param, server_metadata, tokens};
use crate::tunnel::Tunnel;

/// Logs in and refreshes at a server that poses as `issuer`. Returns the authorization URL too.
async fn logged_in_at(issuer: &str, changes: Value) -> (Scene, String) {
    granted_at(issuer, changes, &["read", "write"], Value::Null).await
}

/// The same, where the resource lists `scopes` and the token answers have `granted`.
async fn granted_at(
    issuer: &str,
    changes: Value,
    scopes: &[&str],
    granted: Value,
) -> (Scene, String) {
    let (scene, url) = (Scene::new(), url::Url::parse(issuer).unwrap());
    let tunnel = Tunnel::to(&scene.mock, &[url.host_str().unwrap()]).await;
    scene.sandbox.write("broker/ca.pem", &tunnel.ca_pem);
    scene
        .sandbox
        .configure(&format!("[network]\nproxy = '{}'\nca_files = 'ca.pem'", tunnel.address));
    scene.change_resource(json!({ "authorization_servers": [issuer], "scopes_supported": scopes }));
    let path = format!("{}/.well-known/openid-configuration", url.path().trim_end_matches('/'));
    scene.mock.remove(crate::support::SERVER_METADATA);
    scene.mock.json(&path, server_metadata(issuer, &url.origin().ascii_serialization(), changes));
    scene.script("/token", &[(200, tokens(json!({ "scope": granted })))]);

    let mut login =
        scene.sandbox.start_login(&[&scene.resource(), "--name", NAME, "--client-id", "app"]);
    let authorization = login.url().await;
    browser::visit(&approval(&authorization)).await;
    login.finish().await.success();
    scene.renew().await.success();
    (scene, authorization)
}

#[tokio::test]
async fn entra_needs_no_flag() {
    let metadata = json!({
        "issuer": "https://login.microsoftonline.com/{tenantid}/v2.0",
        "code_challenge_methods_supported": null,
        "scopes_supported": ["openid", "offline_access"],
    });
    let (scene, url) =
        logged_in_at("https://login.microsoftonline.com/common/v2.0", metadata).await;
    assert_eq!(query_param(&url, "code_challenge_method").unwrap(), "S256");
    assert_eq!([query_param(&url, "resource"), query_param(&url, "prompt")], [None, None]);
    assert_eq!(scene.sent("/token", "resource"), ["-", "-"]);
    assert_eq!(scene.sent("/token", "scope"), ["-", "read write offline_access"]);
}

#[tokio::test]
async fn entra_is_not_asked_again_for_a_scope_that_it_withheld() {
    let issuer = "https://login.microsoftonline.com/tenant/v2.0";
    let kept = ["read", "api://app/Files.Read", "api://app/.default", "offline_access"];
    let asked = [&["write"], &kept[..]].concat();
    let (scene, _) = granted_at(issuer, json!({}), &asked, json!("read files.read")).await;
    assert_eq!(scene.sent("/token", "scope"), ["-", &kept.join(" ")]);
}

#[tokio::test]
async fn google_is_asked_for_a_refresh_token_in_its_own_way() {
    let (scene, url) = logged_in_at("https://accounts.google.com", json!({})).await;
    assert_eq!(
        ["access_type", "prompt"].map(|name| query_param(&url, name).unwrap()),
        ["offline", "consent"]
    );
    assert_eq!(scene.sent("/token", "scope"), ["-", "-"]);
}

#[tokio::test]
async fn cognito_gets_pkce_without_advertising_it() {
    let issuer = "https://cognito-idp.eu-west-1.amazonaws.com/pool";
    let (_, url) = logged_in_at(issuer, json!({ "code_challenge_methods_supported": null })).await;
    assert_eq!(query_param(&url, "code_challenge_method").unwrap(), "S256");
}

#[tokio::test]
async fn a_host_that_only_resembles_a_vendor_gets_no_rule() {
    let (scene, url) = logged_in_at("https://login.microsoftonline.com.test", json!({})).await;
    assert_eq!(query_param(&url, "resource").unwrap(), scene.resource());
    assert_eq!(scene.sent("/token", "scope"), ["-", "-"]);
}
