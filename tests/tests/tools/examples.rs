//! Runs what is in `examples/`.

use broker_tests::{Output, Running, Sandbox, Strict, binaries, browser, eventually};

use crate::{installed, logged_in};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");

#[tokio::test]
async fn the_rust_example_lists_tools() {
    let (server, sandbox) = logged_in().await;
    let mut example = sandbox.command(binaries().browser.with_file_name("example-rmcp"));
    server.expire_access_tokens();
    Output::of(example.arg("work")).await.success().prints("echo\n");
    sandbox.run(&["logout", "work"]).await.success();
    Output::of(&mut example).await.exits(1).says("brokerctl login work");
}

#[tokio::test]
#[ignore = "needs python3"]
async fn the_python_example_fetches() {
    fetches("python3", "python/fetch.py").await;
}

#[tokio::test]
#[ignore = "needs node"]
async fn the_node_example_fetches() {
    fetches("node", "node/fetch.mjs").await;
}

async fn fetches(interpreter: &str, script: &str) {
    let (server, sandbox) = logged_in().await;
    let mut fetch = sandbox.command(interpreter);
    fetch.args([format!("{EXAMPLES}/{script}"), format!("{}/me", server.resource())]);
    sandbox.stop_daemon().await;
    Output::of(&mut fetch).await.success().prints("/me");
    server.expire_access_tokens();
    Output::of(&mut fetch).await.success().prints("/me");
    assert_eq!(server.counts().refreshes, 2);
    sandbox.run(&["logout", "work"]).await.success();
    Output::of(&mut fetch).await.exits(1).says("brokerctl login work");
}

#[tokio::test]
#[ignore = "needs python3 with tkinter, Xvfb and xdotool"]
async fn the_window_and_the_command_line_share_one_login() {
    let (server, mut sandbox) = (Strict::start(), installed());
    let url = server.resource();
    let mut screen = Running::spawn(sandbox.command("Xvfb").args(["-displayfd", "1", "-noreset"]));
    sandbox.set_env("DISPLAY", format!(":{}", screen.line().await));
    let mut python = sandbox.command("python3");
    python.args([&format!("{EXAMPLES}/python/window.py"), &url]).env(browser::IDLE_VARIABLE, "1");
    let _window = Running::spawn(&mut python);

    press(&sandbox, "Login required", "alt+a").await;
    press(&sandbox, "Waiting for approval", "alt+c").await;
    press(&sandbox, "Login required", "alt+a").await;
    eventually("the second visit", async || sandbox.browser_visits().len() == 2).await;
    let status = sandbox.run(&["status", "--json"]).await.json();
    assert_eq!(status["logins"].as_array().unwrap().len(), 1);
    for visit in sandbox.browser_visits() {
        browser::visit(&visit).await;
    }
    window(&sandbox, "Authorized").await;
    assert!(server.accepts(&sandbox.token(&url).await));

    press(&sandbox, "Authorized", "alt+r").await;
    window(&sandbox, "Login required").await;
    sandbox.run(&["token", &url]).await.exits(3);

    sandbox.stop_daemon().await;
    window(&sandbox, "Broker stopped").await;
    sandbox.login(&[&url]).await.success();
    window(&sandbox, "Authorized").await;
}

/// Waits until the window's title shows this state, and returns its id.
async fn window(sandbox: &Sandbox, state: &str) -> String {
    let mut xdotool = sandbox.command("xdotool");
    xdotool.args(["search", "--sync", "--onlyvisible", "--name", state]);
    Output::of(&mut xdotool).await.success().line()
}

async fn press(sandbox: &Sandbox, state: &str, keys: &str) {
    let id = window(sandbox, state).await;
    let mut xdotool = sandbox.command("xdotool");
    Output::of(xdotool.args(["windowfocus", "--sync", &id, "key", keys])).await.success();
}
