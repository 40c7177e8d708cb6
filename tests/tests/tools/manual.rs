//! Help, manual pages and completions, without a shell. `shells` has the real ones.

use broker_tests::{Output, Sandbox};

use crate::{logged_in, read};

async fn complete(sandbox: &Sandbox, line: &str) -> Vec<String> {
    let mut callback = sandbox.brokerctl(&["--", "brokerctl"]);
    callback.args(line.split(' ')).env("BROKER_COMPLETE", "fish");
    let output = Output::of(&mut callback).await.success();
    output.stdout.lines().map(|line| line.split('\t').next().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn completions_know_commands_flags_and_grants() {
    let (_server, sandbox) = logged_in().await;
    for (line, expected) in [
        ("kube", "kube-credential"),
        ("connect --host cu", "cursor"),
        ("daemon sto", "stop"),
        ("token --min", "--min-ttl"),
        ("token w", "work"),
        ("check work w", "work"),
        ("headers w", "work"),
        ("login --idp w", "work"),
    ] {
        assert_eq!(complete(&sandbox, line).await, [expected], "{line}");
    }
}

#[tokio::test]
async fn a_tab_starts_no_daemon() {
    let (_server, sandbox) = logged_in().await;
    sandbox.stop_daemon().await;
    assert_eq!(complete(&sandbox, "token w").await, ["work"]);
    assert_eq!(sandbox.daemon_pid().await, None);
}

#[tokio::test]
async fn each_command_has_a_manual_page_with_its_flags_and_examples() {
    let sandbox = Sandbox::new();
    sandbox.run(&["man-pages", "man"]).await.success();
    let index = read(&sandbox, "man/brokerctl.1");
    assert!(index.contains(r"brokerctl\-adopt(1)") && !index.contains(r"man\-pages"), "{index}");
    let page = read(&sandbox, "man/brokerctl-connect.1");
    assert!(page.contains(r"\-\-host") && page.contains("brokerctl connect linear"), "{page}");
    assert!(read(&sandbox, "man/brokerctl-daemon-stop.1").contains(r"\-\-force"));
}
