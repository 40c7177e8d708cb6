//! Pasting into a real terminal, which Python's `pty` provides.

use broker_tests::{Running, binaries};

use crate::support::{NAME, Scene, approval};

const IN_TERMINAL: &str = "import pty, sys; pty.spawn(sys.argv[1:])";

async fn line_with(terminal: &mut Running, text: &str) -> String {
    loop {
        let line = terminal.line().await;
        if line.contains(text) {
            return line;
        }
    }
}

#[tokio::test]
#[ignore = "needs Python"]
async fn an_address_that_the_terminal_cuts_is_not_used_and_can_come_from_a_file() {
    let scene = Scene::new();
    let mut python = scene.sandbox.command("python3");
    python.args(["-c", IN_TERMINAL]).arg(&binaries().brokerctl);
    python.args(["login", &scene.resource(), "--name", NAME, "--no-browser"]);
    let mut terminal = Running::spawn(&mut python);
    let url = line_with(&mut terminal, "/authorize").await;
    let address = format!("{}&padding={}", approval(url.trim()), "x".repeat(5000));

    terminal.send(&address).await;
    line_with(&mut terminal, "too long for this terminal").await;
    line_with(&mut terminal, &format!("brokerctl login {NAME} --paste")).await;
    assert_eq!(scene.count("/token"), 0);

    scene.sandbox.run_with_input(&["login", NAME, "--paste"], &address).await.success();
    line_with(&mut terminal, "Logged in").await;
}
