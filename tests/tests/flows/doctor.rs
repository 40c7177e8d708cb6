//! `brokerctl doctor`.

use axum::response::IntoResponse;
use broker_tests::{Output, Sandbox, Strict};
use serde_json::json;

use crate::support::{
    NAME, RESOURCE_METADATA, SERVER_METADATA, Scene, answer, assert_no_canary, challenge, error,
    jwt, tokens,
};
use crate::tunnel::Certificates;

fn last_line(output: &Output) -> &str {
    output.stdout.lines().last().unwrap()
}

#[tokio::test]
async fn it_walks_discovery_and_ends_with_a_command_that_works() {
    let scene = Scene::new();
    scene.mock.change_metadata(
        json!({ "code_challenge_methods_supported": null, "registration_endpoint": null }),
    );
    let output = scene.sandbox.run(&["doctor", &scene.resource()]).await.success();
    let output =
        output.prints(&format!("GET {}: 200 OK", scene.mock.url(RESOURCE_METADATA))).prints("401");
    assert_eq!(["/register", "/authorize", "/token"].map(|route| scene.count(route)), [0; 3]);

    let command = last_line(&output).strip_prefix("To log in: brokerctl ").unwrap();
    assert_eq!(command, format!("login {} --assume-pkce --client-id ID", scene.resource()));
    scene.sandbox.run(&command.split(' ').collect::<Vec<_>>()).await.success();
}

#[tokio::test]
async fn it_says_when_the_command_needs_the_flags_that_it_was_given() {
    let scene = Scene::new();
    scene.mock.remove(SERVER_METADATA);
    scene.sandbox.run(&["doctor", &scene.resource()]).await.exits(1).prints("--legacy-endpoints");
    let output = scene.sandbox.run(&["doctor", &scene.resource(), "--legacy-endpoints"]).await;
    output.success().prints("add the flags that you gave");
}

#[tokio::test]
async fn with_a_grant_it_shakes_hands() {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    sandbox.login(&[&server.resource(), "--name", NAME]).await.success();
    for target in [NAME, &server.resource()] {
        let output = sandbox.run(&["doctor", target]).await.success();
        output.prints("ok    handshake").prints("MCP 202").prints(&server.resource());
    }
    sandbox.run(&["logout", NAME]).await.success();
    sandbox.run(&["doctor", NAME]).await.exits(1).prints("needs a login").prints("To log in");
}

#[tokio::test]
async fn a_resource_that_refuses_the_token_fails_the_handshake() {
    let scene = Scene::new();
    scene.login(&[]).await.success();
    scene.mock.on("/mcp", |_| challenge(401, "Bearer error=\"invalid_token\""));
    scene.sandbox.run(&["doctor", NAME]).await.exits(1).prints("FAIL  handshake");
}

#[tokio::test]
async fn its_output_is_safe_to_paste() {
    let scene = Scene::new();
    let path = "/mcp/s/0123456789-canary-0123456789";
    let url = scene.mock.url(&format!("{path}?key=canary#canary"));
    scene.mock.on(path, |seen| match seen.header("authorization") {
        Some(credential) => answer(400, json!(format!("\x1b[2J{credential} is no good"))),
        None => {
            challenge(401, &format!("Bearer resource_metadata=\"{RESOURCE_METADATA}?key=canary\""))
        }
    });
    let id_token = jwt(json!({ "sub": "user-canary" }));
    scene.script(
        "/token",
        &[(200, tokens(json!({ "id_token": id_token }))), (400, error("invalid_grant"))],
    );
    let secret = scene.sandbox.write("secret", "secret-canary");
    let flags = [
        url.as_str(),
        "--client-id",
        "id-canary",
        "--client-secret-file",
        &secret,
        "--param",
        "login_hint=canary",
    ];
    let doctor = async |flags: &[&str]| {
        let output = scene.sandbox.run(&[&["doctor"], flags].concat()).await;
        assert_no_canary(&output);
        assert!(
            !output.stdout.contains('\x1b')
                && !output.stdout.contains(scene.sandbox.home().to_str().unwrap())
        );
        output
    };
    doctor(&flags).await.success().prints("/mcp/s/KEY?QUERY'");
    scene.sandbox.login(&[&flags[..], &["--name", NAME]].concat()).await.success();
    doctor(&[NAME]).await.prints("FAIL  handshake");
    scene.sandbox.stop_daemon().await;
    doctor(&[&url]).await.prints("brokerctl login");
    doctor(&[]).await.success();
    doctor(&[&url.replace("//", "//me:canary@")]).await.exits(1);
}

#[tokio::test]
async fn a_clock_that_differs_from_the_servers_is_pointed_out() {
    let scene = Scene::new();
    let metadata =
        crate::support::server_metadata(&scene.mock.url(""), &scene.mock.url(""), json!({}));
    scene.mock.on(SERVER_METADATA, move |_| {
        ([("date", "Sun, 09 Sep 2001 01:46:40 GMT")], axum::Json(metadata.clone())).into_response()
    });
    scene.sandbox.run(&["doctor", &scene.resource()]).await.exits(1).prints("FAIL  clock");
}

#[tokio::test]
async fn without_a_url_it_checks_the_installation() {
    let sandbox = Sandbox::new();
    let mut output = sandbox.run(&["doctor"]).await.success();
    for subject in ["daemon", "socket", "config", "keyring", "service", "clock"] {
        output = output.prints(&format!("ok    {subject}"));
    }
    sandbox.configure("oops");
    sandbox.run(&["doctor"]).await.exits(1).prints("FAIL  config").prints("line 1");
}

#[tokio::test]
async fn a_ca_file_that_cannot_be_used_is_a_mistake() {
    let sandbox = Sandbox::new();
    sandbox.configure("[network]\nca_files = ['~/ca.pem']");
    sandbox.run(&["doctor"]).await.exits(1).prints("FAIL  config").prints("ca.pem");
    sandbox.write("ca.pem", "text");
    sandbox.run(&["doctor"]).await.exits(1).prints("no PEM certificate");
    sandbox.write("ca.pem", Certificates::new(&[]).ca_pem);
    sandbox.run(&["doctor"]).await.success();
}

#[tokio::test]
async fn the_command_gets_past_a_foreign_resource_and_a_server_without_users() {
    let scene = Scene::new();
    let other = scene.mock.url("/other");
    scene.change_resource(json!({ "resource": other }));
    scene.mock.change_metadata(json!({ "grant_types_supported": ["client_credentials"] }));
    let output = scene.sandbox.run(&["doctor", &scene.resource()]).await.success();
    let flags = format!("--resource {other} --client-credentials --client-id ID");
    assert!(last_line(&output).ends_with(&flags), "{output:?}");
    scene.login(&flags.split(' ').collect::<Vec<_>>()).await.success();
    scene.login(&["--browser"]).await.success();
}

#[tokio::test]
async fn a_long_name_in_a_path_is_not_taken_for_a_key() {
    let scene = Scene::new();
    for (segment, shown) in [
        ("my-company-knowledge-base-v2", "my-company-knowledge-base-v2"),
        ("ab12-cd34-ef56-ab78-cd90-ef12", "KEY"),
        ("abcdefghijklmnopqrstuvwxyz-1", "KEY"),
    ] {
        let output = scene.sandbox.run(&["doctor", &scene.mock.url(&format!("/{segment}"))]).await;
        assert!(last_line(&output).ends_with(shown), "{output:?}");
    }
}
