//! The way to the authorization endpoint, and what comes back from it.

use serde_json::json;

use crate::support::{SERVER_METADATA, Scene, approval};

#[tokio::test]
async fn a_named_issuer_is_checked_with_legacy_endpoints_too() {
    let scene = Scene::new();
    scene.mock.remove(SERVER_METADATA);
    let issuer = scene.mock.url("");
    for (iss, exit) in [(scene.mock.url("/other"), 1), (issuer.clone(), 0)] {
        scene
            .mock
            .on("/authorize", move |seen| seen.redirect_back(&[("code", "c"), ("iss", &iss)]));
        scene.login(&["--legacy-endpoints"]).await.exits(exit);
        scene.login(&["--legacy-endpoints", "--issuer", &issuer]).await.exits(exit);
    }
}

#[tokio::test]
async fn a_paste_from_another_address_is_refused_and_the_login_waits() {
    let scene = Scene::new();
    let uri = "https://app.example/done";
    let mut login = scene.sandbox.start_login(&[&scene.resource(), "--redirect-uri", uri]);
    let right = approval(&login.url().await);
    for other in [
        "http://app.example/done",
        "https://other.example/done",
        "https://app.example:8443/done",
        "https://app.example/done/more",
        "other.example/done",
    ] {
        login.send(&right.replace(uri, other).replace("code=", "code=wrong-")).await;
    }
    // Some browsers leave the scheme out of what is copied.
    login.send(&right.replace("https://app", "APP")).await;
    let output = login.finish().await.success();
    assert_eq!(output.stderr.matches(&format!("is not at {uri}")).count(), 5);
    assert_eq!(scene.sent("/token", "code"), ["code-canary"]);
}

#[tokio::test]
async fn the_callback_may_be_on_ipv6_alone() {
    let scene = Scene::new();
    let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
    let output = scene.login(&["--redirect-uri", "http://[::1]/callback"]).await;
    output.exits(if has_ipv6 { 0 } else { 1 });
}

#[tokio::test]
async fn an_outage_that_the_redirect_reports_is_one() {
    let scene = Scene::new();
    for code in ["temporarily_unavailable", "server_error"] {
        scene.mock.on("/authorize", move |seen| seen.redirect_back(&[("error", code)]));
        scene.login(&[]).await.exits(4).says(code);
    }
}

#[tokio::test]
async fn an_endpoint_keeps_its_own_query_but_no_parameter_goes_twice() {
    let scene = Scene::new();
    let endpoint = scene.mock.url("/authorize?p=a%20b&response_type=token&client_id=old#top");
    scene.mock.change_metadata(json!({ "authorization_endpoint": endpoint }));
    scene.login(&[]).await.success();
    let url = scene.sandbox.browser_visits().remove(0);
    assert!(url.contains("?p=a%20b&") && !url.contains('#'), "{url}");
    assert_eq!(["response_type=", "client_id="].map(|name| url.matches(name).count()), [1, 1]);
    assert_eq!(
        [scene.asked("response_type"), scene.asked("client_id")],
        [["code"], ["mock-client"]]
    );
}
