//! Flows with a person: callbacks, pastes, device codes, prompts, identities and step-up.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use broker_tests::{browser, free_port};
use serde_json::{Value, json};

use crate::support::{
    NAME, SERVER_METADATA, Scene, answer, approval, challenge, error, jwt, merged, now, tokens,
};

fn with_device_flow(changes: Value) -> Scene {
    let scene = Scene::new();
    scene
        .mock
        .change_metadata(json!({ "device_authorization_endpoint": scene.mock.url("/device") }));
    let usual = json!({
        "device_code": "device-canary",
        "user_code": "WDJB-MJHT",
        "verification_uri": scene.mock.url("/verify"),
        "interval": 1,
        "expires_in": 600,
    });
    scene.mock.json("/device", merged(usual, changes));
    scene
}

fn over_ssh(mut scene: Scene) -> Scene {
    scene.sandbox.set_env("BROWSER", "");
    scene.sandbox.set_env("SSH_CONNECTION", "127.0.0.1 1 127.0.0.1 22");
    scene
}

fn identity(subject: &str, seconds: u64) -> String {
    jwt(json!({
        "sub": subject,
        "email": format!("{subject}@example.com"),
        "exp": now() + seconds,
    }))
}

#[tokio::test]
async fn the_device_flow_shows_a_code_and_polls_through_an_outage() {
    let scene = with_device_flow(json!({}));
    scene.script(
        "/token",
        &[
            (200, json!("error=authorization_pending")),
            (502, json!("<html>")),
            (200, tokens(json!({}))),
        ],
    );
    let output = scene.login(&["--device", "--scope", "read"]).await.success();
    output.says("WDJB-MJHT").says(&scene.mock.url("/verify"));
    assert_eq!(scene.sent("/token", "device_code"), ["device-canary"; 3]);
    assert_eq!(scene.sent("/device", "resource"), [scene.resource()]);
    assert_eq!(
        scene.last("/register").json()["grant_types"][0],
        "urn:ietf:params:oauth:grant-type:device_code"
    );
    assert!(scene.sandbox.browser_visits().is_empty());
    scene.renew().await.success();
    scene.assert_no_leak().await;
}

#[tokio::test]
async fn the_device_flow_works_by_endpoints_alone_and_with_forms() {
    let scene = Scene::new();
    let [device, token] = ["/device", "/token"].map(|path| scene.mock.url(path));
    scene.mock.remove(SERVER_METADATA);
    let code = format!("device_code=d&user_code=AB-12&verification_uri={device}&interval=1");
    scene.script("/device", &[(200, code.into())]);
    let flags = [
        "--client-id",
        "app",
        "--no-resource",
        "--device",
        "--device-endpoint",
        &device,
        "--token-endpoint",
        &token,
    ];
    scene.login(&flags).await.success().says("AB-12");
    assert_eq!(scene.token().await, "access-1");
}

#[tokio::test]
async fn polling_slows_down_when_told_to() {
    let (scene, polls) = (with_device_flow(json!({})), Arc::new(Mutex::new(Vec::new())));
    let times = polls.clone();
    scene.mock.on("/token", move |_| {
        let mut times = times.lock().unwrap();
        times.push(Instant::now());
        if times.len() == 1 {
            answer(403, error("slow_down"))
        } else {
            answer(200, tokens(json!({})))
        }
    });
    scene.login(&["--device"]).await.success();
    let polls = polls.lock().unwrap();
    assert!(polls[1] - polls[0] >= Duration::from_secs(6));
}

#[tokio::test]
async fn a_device_login_ends_when_it_is_denied_or_runs_out() {
    for (code, cause) in [
        ("access_denied", "declined"),
        ("expired_token", "in time"),
        ("authorization_pending", "in time"),
    ] {
        let scene = with_device_flow(
            json!({ "expires_in": if code.ends_with("pending") { "2" } else { "600" } }),
        );
        scene.script("/token", &[(400, error(code))]);
        let output = scene.login(&["--device"]).await.exits(1).says(cause);
        assert!(!output.stderr.contains("--redirect-uri"));
    }
}

#[tokio::test]
async fn a_device_login_waits_on_a_code_that_is_given_as_a_message() {
    let scene = with_device_flow(json!({}));
    let pending = json!({ "status": 400, "message": "authorization_pending" });
    scene.script("/token", &[(400, pending), (200, tokens(json!({})))]);
    scene.login(&["--device"]).await.success();
}

#[tokio::test]
async fn a_device_answer_may_be_spelled_otherwise_but_must_point_to_the_web() {
    let scene = with_device_flow(json!({
        "verification_uri": null,
        "verification_url": "http://localhost/other",
        "user_code": 1234,
    }));
    scene.login(&["--device"]).await.success().says("http://localhost/other").says("1234");
    let scene = with_device_flow(json!({ "verification_uri": "file:///verify" }));
    scene.login(&["--device"]).await.exits(1).says("https");
    Scene::new().login(&["--device"]).await.exits(1).says("--no-browser");
}

#[tokio::test]
async fn over_ssh_the_device_flow_is_offered_where_it_exists() {
    let scene = over_ssh(with_device_flow(json!({})));
    scene.login(&[]).await.success().says("WDJB-MJHT").says("--no-browser");
}

#[tokio::test]
async fn over_ssh_the_redirect_is_pasted_where_this_client_gets_no_device_code() {
    let scene = over_ssh(with_device_flow(json!({})));
    scene.script("/device", &[(400, error("unauthorized_client"))]);
    let mut login = scene.sandbox.spawn(&["login", &scene.resource(), "--name", NAME]);
    let url = login.url().await;
    login.send(&url).await;
    login.send(&approval(&url).replace("state=", "state=x")).await;
    login.send(&format!(" \"{}#_=_\"\r", approval(&url))).await;
    login.finish().await.success().says("not the address").says("another login");
    assert_eq!(scene.sent("/token", "code"), ["code-canary"]);
    scene.assert_no_leak().await;
}

#[tokio::test]
async fn a_login_that_another_program_began_is_finished_by_pasting() {
    let scene = Scene::new();
    let client = scene.sandbox.client();
    let begun = client.start_login(scene.resource().as_str()).await.unwrap();
    let Some(broker_client::LoginStep::Browser { url, .. }) = &begun.step else { panic!() };
    scene
        .sandbox
        .run_with_input(&["login", &begun.name, "--paste"], &approval(url))
        .await
        .success();
    client.wait_login(&begun.id).await.unwrap();
}

#[tokio::test]
async fn a_localhost_callback_listens_on_both_families() {
    let scene = Scene::new();
    let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
    for host in ["127.0.0.1"].into_iter().chain(has_ipv6.then_some("[::1]")) {
        let uri = format!("http://localhost:{}/oauth/done", free_port());
        let mut login = scene.sandbox.start_login(&[&scene.resource(), "--redirect-uri", &uri]);
        let url = login.url().await;
        // A browser opens connections that it never uses.
        let _idle = std::net::TcpStream::connect(uri.split('/').nth(2).unwrap()).unwrap();
        assert_eq!(
            browser::visit(&approval(&url).replace("localhost", host)).await.status,
            Some(200)
        );
        login.finish().await.success();
        assert_eq!(scene.last("/token").param("redirect_uri").unwrap(), uri);
    }
}

#[tokio::test]
async fn an_exact_callback_whose_port_is_taken_says_so() {
    let scene = Scene::new();
    scene
        .login(&["--redirect-uri", &scene.mock.url("/callback")])
        .await
        .exits(1)
        .says("stop the program that has that port");
}

#[tokio::test]
async fn offline_access_goes_with_a_consent_prompt_unless_that_is_removed() {
    let scene = Scene::new();
    scene.mock.change_metadata(json!({ "scopes_supported": ["admin", "offline_access"] }));
    for flags in
        [&[][..], &["--scope", "read"], &["--param", "prompt=login"], &["--param", "prompt="]]
    {
        scene.login(flags).await.success();
    }
    assert_eq!(scene.asked("scope")[..2], ["-", "read offline_access"]);
    assert_eq!(scene.asked("prompt"), ["-", "consent", "login", "-"]);
}

#[tokio::test]
async fn two_accounts_of_one_person_are_pointed_out() {
    let scene = Scene::new();
    for (account, subject, is_same) in
        [("a", "one", false), ("b", "two", false), ("c", "one", true)]
    {
        scene.script("/token", &[(200, tokens(json!({ "id_token": identity(subject, 600) })))]);
        let output = scene.sandbox.login(&[&scene.resource(), "--account", account]).await;
        let output = output.success().says(&format!("as {subject}@example.com"));
        assert_eq!(output.stderr.contains("c and a are the same person"), is_same);
        assert_eq!(output.stderr.contains("same person"), is_same);
    }
}

#[tokio::test]
async fn an_id_token_is_renewed_by_its_own_expiry() {
    let scene = Scene::new();
    scene.login(&["--id-token"]).await.exits(1).says("no ID token");
    assert_eq!(scene.asked("scope"), ["openid"]);

    let (ending, lasting) = (identity("one", 1), identity("one", 7200));
    scene.script(
        "/token",
        &[&ending, &lasting].map(|token| (200, tokens(json!({ "id_token": token })))),
    );
    scene.login(&["--id-token"]).await.success();
    broker_tests::eventually("the next ID token", async || scene.token().await == lasting).await;
    assert!(scene.life_left().await > 3600);
    assert_eq!(scene.count("/token"), 3);
    scene.assert_no_leak().await;
}

#[tokio::test]
async fn step_up_asks_for_the_union_while_the_old_token_serves() {
    let scene = Scene::new();
    scene.change_resource(json!({ "scopes_supported": ["read"] }));
    scene.login(&[]).await.success();
    scene
        .mock
        .on("GET /mcp", |_| challenge(403, "Bearer error=\"insufficient_scope\", scope=\"write\""));
    scene.request().await.exits(3).says("write");
    assert_eq!(scene.token().await, "access-1");
    assert_eq!(scene.sandbox.grant(NAME).await.wanted_scopes, ["write"]);

    scene.sandbox.login(&["--needed"]).await.success();
    scene.sandbox.stop_daemon().await;
    scene.login(&[]).await.success();
    scene.login(&["--scope", "other"]).await.success();
    assert_eq!(scene.asked("scope"), ["read", "read write", "read write", "other"]);
}

#[tokio::test]
async fn a_withheld_scope_does_not_ask_for_logins_without_end() {
    let scene = Scene::new();
    scene.script("/token", &[(200, tokens(json!({ "scope": "read" })))]);
    scene
        .login(&["--scope", "read write"])
        .await
        .success()
        .says("did not list these scopes as granted: write");
    scene
        .mock
        .on("GET /mcp", |_| challenge(403, "Bearer error=\"insufficient_scope\", scope=\"write\""));
    scene.request().await.exits(1);
    scene.sandbox.login(&["--needed"]).await.success().says("No login is needed");
}
