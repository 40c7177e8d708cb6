//! The broker works with each mode of the strict server.

use broker_tests::strict::{Direct, Knobs, Registration};
use broker_tests::{Sandbox, Strict, browser, free_port};

use crate::support::*;

fn closed_server() -> Strict {
    Strict::with(Knobs { registration: Registration::Off, ..Knobs::default() })
}

async fn assert_rotates_and_revokes(server: &Strict, sandbox: &Sandbox) {
    assert_survives_restart(server, sandbox).await;
    sandbox.run(&["logout", NAME]).await.success();
    assert_eq!((server.counts().refreshes, server.counts().revocations), (1, 1));
}

#[tokio::test]
async fn each_mcp_revision() {
    for revision in Knobs::default().revisions {
        let (server, sandbox) =
            logged_in_with(Knobs { revisions: vec![revision], ..Knobs::default() }).await;
        assert_rotates_and_revokes(&server, &sandbox).await;
    }
}

#[tokio::test]
async fn a_registered_client_with_a_basic_secret() {
    let (server, sandbox) = (closed_server(), Sandbox::new());
    server.add_client("my app", Some("s3cr:t+/%&="), "http://127.0.0.1/callback");
    let secret = sandbox.write("secret", "\u{feff}s3cr:t+/%&=\r\n");
    let flags = ["--name", NAME, "--client-id", "my app", "--client-secret-file", &secret];
    sandbox.login(&[&[&*server.resource()], &flags[..]].concat()).await.success();
    std::fs::remove_file(secret).unwrap();
    assert_rotates_and_revokes(&server, &sandbox).await;
}

#[tokio::test]
async fn a_metadata_document_client() {
    const DOCUMENT: &str = "https://127.0.0.1:1/client.json";
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    server.add_client(DOCUMENT, None, "http://127.0.0.1/callback");
    sandbox
        .login(&[&server.resource(), "--name", NAME, "--client-metadata-url", DOCUMENT])
        .await
        .success();
    assert_eq!(server.counts().registrations, 0);
    assert_rotates_and_revokes(&server, &sandbox).await;
}

#[tokio::test]
async fn registration_for_one_exact_callback() {
    let callback = format!("http://localhost:{}/oauth/done", free_port());
    let server = Strict::with(Knobs {
        registration: Registration::Only(callback.clone()),
        ..Knobs::default()
    });
    let sandbox = Sandbox::new();
    sandbox.login(&[&server.resource()]).await.exits(1).says("--redirect-uri");
    sandbox
        .login(&[&server.resource(), "--name", NAME, "--redirect-uri", &callback])
        .await
        .success();
    assert_rotates_and_revokes(&server, &sandbox).await;
}

#[tokio::test]
async fn production_mode_with_a_pasted_redirect() {
    let (server, sandbox) =
        (Strict::with(Knobs { production: true, ..Knobs::default() }), Sandbox::new());
    sandbox.login(&[&server.resource()]).await.exits(1).says("--redirect-uri https://");

    let flags = [&*server.resource(), "--name", NAME, "--redirect-uri", "https://app.example/done"];
    let mut login = sandbox.start_login(&flags);
    let redirect = browser::redirect(&login.url().await).await;
    login.send("https://app.example/done?code=old&state=stale").await;
    login.stderr_line(|line| line.starts_with("error:")).await;
    login.send(&format!(" {redirect}\r")).await;
    login.finish().await.success();
    assert_rotates_and_revokes(&server, &sandbox).await;
}

#[tokio::test]
async fn the_second_server() {
    let (server, sandbox) = logged_in_with(Knobs::second_server()).await;
    assert_eq!(param(&sandbox.browser_visits()[0], "scope"), None);
    assert_rotates_and_revokes(&server, &sandbox).await;
}

#[tokio::test]
async fn rate_limits_are_not_reached_alone_and_are_obeyed_when_others_reach_them() {
    let (server, sandbox) = logged_in_with(Knobs { rate_limits: true, ..Knobs::default() }).await;
    for _ in 0..25 {
        sandbox.token(NAME).await;
    }
    let token = rotate(&sandbox).await.success().line();
    assert_eq!(server.counts().rate_limited, 0);

    let other = Direct::register(&server).await;
    while other.revoke("unknown").await["status"] != 429 {}
    let before = server.counts().token_requests;
    sandbox.run_with_input(&["token", NAME, "--rejected"], &token).await.exits(4).says("429");
    // Longer than the daemon's own first back-off, and far shorter than `Retry-After`.
    tokio::time::sleep(std::time::Duration::from_millis(1200)).await;
    sandbox.run(&["token", NAME]).await.exits(4);
    assert_eq!(server.counts().token_requests, before + 1);

    server.set(|knobs| knobs.rate_limits = false);
    assert_survives_restart(&server, &sandbox).await;
}
