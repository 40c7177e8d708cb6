//! Each secret that the server ever saw is a canary.

use base64::prelude::*;
use broker_tests::strict::Knobs;
use broker_tests::{Mock, Output, Sandbox, Strict, browser};
use http::StatusCode;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use serde_json::json;

use crate::support::*;

fn tracing_sandbox() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("BROKER_LOG", "trace");
    sandbox
}

/// All that the commands which describe the daemon print.
async fn reports(sandbox: &Sandbox) -> String {
    let mut text = String::new();
    for command in [
        &["status"][..],
        &["status", "--json"],
        &["status", NAME],
        &["log"],
        &["log", "--json"],
        &["doctor"],
    ] {
        let Output { stdout, stderr, .. } = sandbox.run(command).await;
        text += &(stdout + &stderr);
    }
    text
}

fn assert_kept(secrets: &[String], shown: &str, sandbox: &Sandbox) {
    for secret in secrets {
        assert!(!shown.contains(secret), "{secret} is in {shown}");
        assert_eq!(files_with(sandbox, secret), [] as [std::path::PathBuf; 0], "{secret}");
    }
}

#[tokio::test]
async fn no_secret_reaches_a_log_an_error_a_report_or_a_file() {
    let (server, sandbox) = (Strict::start(), tracing_sandbox());
    let mut shown = String::new();

    // A first login by paste, with the reports taken while it is pending.
    let mut login = sandbox.start_login(&[&server.resource(), "--name", NAME, "--no-browser"]);
    let redirect = browser::redirect(&login.url().await).await;
    shown += &reports(&sandbox).await;
    login.send(&redirect.replace("state=", "state=x")).await;
    shown += &login.stderr_line(|line| line.starts_with("error:")).await;
    login.send(&redirect).await;
    login.finish().await.success();

    // A confidential client, and a grant whose access token is stored.
    server.add_client("confidential", Some("canary-client-secret"), "http://127.0.0.1/callback");
    let flags = [
        "login",
        &server.connection(1),
        "--client-id",
        "confidential",
        "--client-secret-file",
        "-",
    ];
    sandbox.run_with_input(&flags, "canary-client-secret").await.success();
    server.set(|knobs| knobs.issue_refresh_tokens = false);
    sandbox.login(&[&server.connection(2)]).await.success();
    server.set(|knobs| *knobs = Knobs::default());

    shown += &rotate(&sandbox).await.success().stderr;
    shown +=
        &sandbox.run(&["request", &format!("{}/api", server.resource())]).await.success().stdout;
    shown += &reports(&sandbox).await;
    assert_kept(&server.secrets(), &shown, &sandbox);

    server.widen(&server.resource());
    shown += &rotate(&sandbox).await.exits(3).stderr;
    server.set(|knobs| knobs.fail_status = Some(500));
    shown += &sandbox.run(&["logout", "--all"]).await.exits(1).stderr;
    shown += &reports(&sandbox).await;
    sandbox.stop_daemon().await;

    assert!(server.secrets().len() > 15 && !files_with(&sandbox, "refused").is_empty());
    assert_kept(&server.secrets(), &shown, &sandbox);
}

#[tokio::test]
async fn no_secret_of_the_other_flows_reaches_them_either() {
    let (mock, mut sandbox) = (Mock::oauth(), tracing_sandbox());
    sandbox.set_env("HTTPS_PROXY", "http://me:canary-proxy@127.0.0.1:1");
    mock.change_metadata(json!({
        "device_authorization_endpoint": mock.url("/device"),
        "token_endpoint_auth_methods_supported": ["none", "client_secret_post", "private_key_jwt"],
    }));
    mock.json("/device", json!({ "device_code": "canary-device", "user_code": "ABCD", "verification_uri": mock.url("/verify"), "interval": 1 }));
    let pkcs8 =
        EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &SystemRandom::new());
    let key = BASE64_STANDARD.encode(pkcs8.unwrap());
    sandbox.write(
        "key.pem",
        format!("-----BEGIN PRIVATE KEY-----\n{key}\n-----END PRIVATE KEY-----\n"),
    );
    sandbox.write("secret", "canary-secret");
    let part = |json: &str| BASE64_URL_SAFE_NO_PAD.encode(json);
    sandbox.write("jwt", format!("{}.{}.canary-signature", part(r#"{"alg":"ES256"}"#), part("{}")));

    let (url, mut shown) = (mock.url("/mcp"), String::new());
    for flags in [
        "--device",
        "--client-credentials --client-secret-file secret",
        "--client-credentials --private-key-file key.pem",
        "--assertion-file jwt",
        &format!(
            "--idp-token-endpoint {} --idp-client-id app --idp-id-token-file jwt",
            mock.url("/token")
        ),
    ] {
        let args = [&url, "--name", NAME, "--client-id", "app"].into_iter().chain(flags.split(' '));
        shown += &sandbox.login(&args.collect::<Vec<_>>()).await.success().stderr;
        shown += &rotate(&sandbox).await.success().stderr;
        shown += &reports(&sandbox).await;
        assert_kept(
            &["canary-", "access-", "refresh-", &key[60..100]].map(String::from),
            &shown,
            &sandbox,
        );
        shown += &sandbox.run(&["logout", NAME, "--forget"]).await.success().stderr;
    }
}

#[tokio::test]
async fn a_server_that_echoes_the_request_in_its_error_leaks_nothing() {
    for (status, template) in [
        (
            StatusCode::BAD_REQUEST,
            r#"{"error":"invalid_grant","error_description":"bad: REQUEST"}"#,
        ),
        (StatusCode::BAD_REQUEST, r#"{"error":"REQUEST"}"#),
        (StatusCode::INTERNAL_SERVER_ERROR, "<html>REQUEST</html>"),
        (StatusCode::OK, r#"{"access_token":["REQUEST"]"#),
    ] {
        let (mock, sandbox) = (Mock::oauth(), tracing_sandbox());
        sandbox.login(&[&mock.url("/mcp"), "--name", NAME]).await.success();
        for route in ["/token", "/revoke"] {
            mock.on(route, move |seen| {
                (status, template.replace("REQUEST", &String::from_utf8_lossy(&seen.body)))
            });
        }
        let mut shown = rotate(&sandbox).await.stderr;
        shown += &reports(&sandbox).await;
        shown += &sandbox.run(&["logout", NAME]).await.stderr;
        let login = sandbox.login(&[NAME]).await.stderr;
        shown += &login[login.find("error:").unwrap()..];
        shown += &reports(&sandbox).await;

        let verifiers =
            mock.requests("/token").into_iter().filter_map(|seen| seen.param("code_verifier"));
        let secrets: Vec<_> =
            verifiers.chain(["refresh-1", "access-1", "mock-code"].map(String::from)).collect();
        assert_kept(&secrets, &shown, &sandbox);
    }
}

#[tokio::test]
async fn a_token_answer_holds_no_refresh_token() {
    let (server, sandbox) = logged_in().await;
    let answer = sandbox.run(&["token", NAME, "--json"]).await.success().stdout;
    assert!(!answer.contains(&server.live_refresh_tokens()[0]));
}
