//! What most of these tests start from.

use std::fs;
use std::path::PathBuf;

use broker_client::{Client, GrantState, LoginRequest, LoginStep, TokenRequest};
use broker_tests::strict::{Gate, Knobs, Step, When};
use broker_tests::{Output, Running, Sandbox, Strict, browser};

/// The name of the grant that [`logged_in`] makes.
pub(crate) const NAME: &str = "work";

pub(crate) async fn logged_in() -> (Strict, Sandbox) {
    logged_in_with(Knobs::default()).await
}

pub(crate) async fn logged_in_with(knobs: Knobs) -> (Strict, Sandbox) {
    let (server, sandbox) = (Strict::with(knobs), Sandbox::new());
    log_in(&server, &sandbox).await;
    (server, sandbox)
}

pub(crate) async fn log_in(server: &Strict, sandbox: &Sandbox) -> Output {
    sandbox.login(&[&server.resource(), "--name", NAME]).await.success()
}

/// A login with no process of its own, for tests that need many.
pub(crate) async fn log_in_by_library(client: &Client, resource: &str, name: &str) {
    let request = LoginRequest { name: Some(name.into()), ..resource.into() };
    let login = client.start_login(request).await.unwrap();
    let Some(LoginStep::Browser { url, .. }) = &login.step else { panic!("{login:?}") };
    browser::visit(url).await;
    client.wait_login(&login.id).await.unwrap();
}

pub(crate) fn rejection(target: &str, token: &str) -> TokenRequest {
    TokenRequest { rejected: Some(token.into()), ..target.into() }
}

/// Reports the current token as refused, which calls for a refresh.
pub(crate) async fn rotate(sandbox: &Sandbox) -> Output {
    let token = sandbox.token(NAME).await;
    sandbox.run_with_input(&["token", NAME, "--rejected"], &token).await
}

/// Starts the daemon anew and a caller, and returns once that caller's refresh is held.
pub(crate) async fn held_refresh(
    server: &Strict,
    sandbox: &Sandbox,
    when: When,
) -> (Running, Gate) {
    sandbox.stop_daemon().await;
    let gate = server.hold(Step::Refresh, when);
    let caller = sandbox.spawn(&["token", NAME]);
    gate.reached().await;
    (caller, gate)
}

pub(crate) async fn assert_serves(server: &Strict, sandbox: &Sandbox) {
    assert!(server.accepts(&sandbox.token(NAME).await));
}

/// The login is on disk, and no refresh token was ever sent twice.
pub(crate) async fn assert_survives_restart(server: &Strict, sandbox: &Sandbox) {
    sandbox.stop_daemon().await;
    assert_serves(server, sandbox).await;
    assert_eq!(server.counts().replays, 0);
}

/// Returns the reason that `status` gives.
pub(crate) async fn assert_login_required(sandbox: &Sandbox) -> String {
    sandbox.run(&["token", NAME]).await.exits(3).says("brokerctl login");
    let grant = sandbox.grant(NAME).await;
    assert_eq!(grant.state, GrantState::Required);
    grant.reason.unwrap()
}

/// The vault's files, one per grant.
pub(crate) fn grant_files(sandbox: &Sandbox) -> Vec<PathBuf> {
    let mut files = sandbox.files();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "grant"));
    files
}

/// The files under `BROKER_HOME` that hold `text` in clear.
pub(crate) fn files_with(sandbox: &Sandbox, text: &str) -> Vec<PathBuf> {
    let mut files = sandbox.files();
    files
        .retain(|file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).contains(text));
    files
}

/// A parameter of a URL's query.
pub(crate) fn param(url: &str, name: &str) -> Option<String> {
    let url = url::Url::parse(url).unwrap();
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}
