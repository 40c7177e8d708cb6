//! A real browser. Screenshots of the pages are left in `target/tmp`.

use broker_tests::strict::Knobs;
use broker_tests::{Output, Sandbox, Strict};

use crate::support::*;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --window-size=900,560 --dump-dom";

/// Returns the page that Chromium ended on, and how `login` ended.
async fn log_in_with_chromium(
    server: &Strict,
    sandbox: &Sandbox,
    picture: &str,
) -> (String, Output) {
    let mut login = sandbox.start_login(&[&server.resource(), "--name", NAME]);
    let mut chromium = sandbox.command("chromium");
    chromium
        .args(FLAGS.split_whitespace())
        .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}/profile", sandbox.home().display()))
        .arg(format!("--screenshot={}/{picture}.png", env!("CARGO_TARGET_TMPDIR")))
        .arg(login.url().await);
    (Output::of(&mut chromium).await.success().stdout, login.finish().await)
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_login_completes_and_the_page_says_so() {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    let (page, login) = log_in_with_chromium(&server, &sandbox, "login-stored").await;
    login.success();
    assert!(page.to_lowercase().contains("logged in"), "{page}");
    assert_serves(&server, &sandbox).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_page_does_not_claim_a_login_whose_exchange_failed() {
    let (server, sandbox) =
        (Strict::with(Knobs { fail_status: Some(400), ..Knobs::default() }), Sandbox::new());
    let (page, login) = log_in_with_chromium(&server, &sandbox, "login-failed").await;
    login.exits(1);
    assert!(page.to_lowercase().contains("failed"), "{page}");
}
