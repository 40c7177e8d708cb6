//! Signals, and what the daemon takes from whoever starts it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use broker_tests::strict::When;
use broker_tests::{Output, Running, Sandbox, Strict, binaries, eventually};
use rustix::process::{Pid, Signal, getsid};

use super::{has_ended, proc_line, signal};
use crate::support::*;

#[tokio::test]
async fn sigterm_waits_for_a_refresh_in_flight() {
    let (server, sandbox) = logged_in().await;
    let (caller, gate) = held_refresh(&server, &sandbox, When::After).await;
    caller.kill().await;
    let pid = sandbox.daemon_pid().await.unwrap();
    signal(pid, Signal::TERM);
    // A daemon that did not wait would be gone by the end of this.
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    assert!(!has_ended(pid));
    gate.open();
    eventually("the daemon's end", async || has_ended(pid)).await;
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
async fn ctrl_c_cancels_a_login() {
    let (server, sandbox) = logged_in().await;
    let mut login = sandbox.start_login(&[NAME]);
    login.url().await;
    signal(login.pid(), Signal::INT);
    login.finish().await.exits(1).says("cancelled");
    assert!(sandbox.client().status().await.unwrap().logins.is_empty());
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
async fn home_alone_finds_the_daemon_which_keeps_nothing_of_its_starter() {
    let sandbox = Sandbox::with_broker_home(".local/state/oauth-broker");
    // The output ends only when no process holds descriptor 7, a copy of that pipe.
    let mut starter = sandbox.command("/bin/sh");
    starter.env_clear().env("HOME", sandbox.home()).args(["-c", "\"$0\" daemon start 7>&1"]);
    Output::of(starter.arg(&binaries().brokerctl)).await.success();

    let pid = sandbox.daemon_pid().await.unwrap();
    let daemon = Pid::from_raw(pid as i32);
    assert_eq!(getsid(daemon).ok(), daemon);
    // Only root may read this link, since the daemon is not dumpable.
    match fs::read_link(format!("/proc/{pid}/cwd")) {
        Ok(folder) => assert_eq!(folder.as_os_str(), "/"),
        Err(error) => assert_eq!(error.kind(), std::io::ErrorKind::PermissionDenied),
    }
}

#[tokio::test]
async fn a_socket_that_was_deleted_or_replaced_needs_no_repair() {
    let (server, sandbox) = logged_in().await;
    let socket = sandbox.broker_home().socket();
    fs::remove_file(&socket).unwrap();
    assert_serves(&server, &sandbox).await;

    sandbox.kill_daemon().await;
    fs::remove_file(&socket).unwrap();
    fs::write(&socket, "not a socket").unwrap();
    assert_serves(&server, &sandbox).await;
}

#[tokio::test]
async fn the_daemon_cannot_dump_core_and_has_no_secret_in_its_arguments() {
    let (_server, sandbox) = logged_in().await;
    let pid = sandbox.daemon_pid().await.unwrap();
    let limit = proc_line(pid, "limits", "Max core file size").unwrap();
    assert_eq!(limit.split_whitespace().collect::<Vec<_>>(), ["0", "0", "bytes"]);
    let arguments = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
    assert_eq!(arguments.split_terminator('\0').skip(1).collect::<Vec<_>>(), ["--detach"]);
}

#[tokio::test]
async fn a_loose_folder_and_umask_expose_nothing() {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    let home = sandbox.broker_home();
    fs::set_permissions(home.path(), fs::Permissions::from_mode(0o777)).unwrap();
    let mut starter = sandbox.command("/bin/sh");
    Output::of(starter.args(["-c", "umask 0; \"$0\" daemon start"]).arg(&binaries().brokerctl))
        .await
        .success();
    log_in(&server, &sandbox).await;
    rotate(&sandbox).await.success();

    let made = sandbox.files().into_iter().filter(|file| *file != home.config());
    for path in made.chain([home.path().into(), home.path().join("vault"), home.socket()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[tokio::test]
async fn the_commands_that_the_demo_offers_work_and_ctrl_c_clears_up() {
    let user = Sandbox::new();
    let mut demo = Running::spawn(crate::demo::demo(&user).arg("--serve"));
    let mut script = String::new();
    loop {
        match demo.line().await {
            command if command.starts_with("  ") => script += &(command + "\n"),
            counts if counts.starts_with("logins 0") => break,
            _ => {}
        }
    }
    script += "echo; echo \"$BROKER_HOME\"";
    let output = Output::of(user.command("/bin/sh").args(["-ec", &script]))
        .await
        .success()
        .prints(" 64 at_");
    while demo.line().await != "logins 1, refreshes 1, replays 0, logins lost 0, logouts 1" {}
    signal(demo.pid(), Signal::INT);
    demo.finish().await.exits(130);
    assert!(!fs::exists(output.stdout.lines().last().unwrap()).unwrap());
    assert_eq!(user.files(), [user.broker_home().config()]);
}
