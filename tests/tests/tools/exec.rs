use rustix::process::{Pid, Signal, kill_process};

use crate::logged_in;

#[tokio::test]
async fn the_command_gets_the_token_and_its_exit_code_is_passed_on() {
    let (server, sandbox) = logged_in().await;
    let script = r#"echo "$ACCESS_TOKEN"; exit 42"#;
    let output = sandbox.run(&["exec", "work", "--", "sh", "-c", script]).await.exits(42);
    assert!(server.accepts(&output.line()));

    let script = r#"echo "$MINE${ACCESS_TOKEN-}""#;
    let named = sandbox.run(&["exec", "work", "--env", "MINE", "--", "sh", "-c", script]).await;
    assert_eq!(named.success().line(), output.line());
    sandbox.run(&["exec", "work", "--", "./missing"]).await.exits(127).says("./missing");
    sandbox.run(&["exec", "work", "--env", "A=b", "--", "true"]).await.exits(2);
}

#[tokio::test]
async fn signals_reach_the_command() {
    let (_server, sandbox) = logged_in().await;
    let script = "trap 'echo caught; exit 7' TERM; echo ready; while :; do sleep 0.05; done";
    let mut running = sandbox.spawn(&["exec", "work", "--", "sh", "-c", script]);
    assert_eq!(running.line().await, "ready");
    kill_process(Pid::from_raw(running.pid() as i32).unwrap(), Signal::TERM).unwrap();
    running.finish().await.exits(7).prints("caught");

    // Rust ignores SIGPIPE, which the command must not inherit.
    let piped = sandbox.run(&["exec", "work", "--", "sh", "-c", "kill -PIPE $$"]).await;
    assert_eq!(piped.code, None);
}

#[tokio::test]
async fn without_a_login_the_command_does_not_run() {
    let (_server, sandbox) = logged_in().await;
    sandbox.run(&["logout", "work"]).await.success();
    assert_eq!(sandbox.run(&["exec", "work", "--", "echo", "ran"]).await.exits(3).stdout, "");
}
