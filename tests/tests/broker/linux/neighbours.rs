//! Another user on the same machine, played by a uid that no account has.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use broker_tests::{Output, Running, Sandbox, binaries, eventually};
use tokio::process::Command;

use crate::support::*;

const NEIGHBOUR: u32 = 61234;

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Runs a copy of `program`, since the build folder may be closed to other users.
async fn as_neighbour(sandbox: &Sandbox, program: &Path) -> Command {
    chmod(sandbox.home(), 0o755);
    // Not `fs::copy`: a fork in another test would inherit the open file, and keep it from running.
    Output::of(sandbox.command("install").arg(program).arg(sandbox.home())).await.success();
    let mut command = sandbox.command(sandbox.home().join(program.file_name().unwrap()));
    command.uid(NEIGHBOUR).gid(NEIGHBOUR);
    command
}

#[tokio::test]
#[ignore = "needs root"]
async fn the_daemon_refuses_another_user_even_through_loose_permissions() {
    let (server, sandbox) = logged_in().await;
    let home = sandbox.broker_home();
    chmod(home.path(), 0o755);
    chmod(&home.socket(), 0o666);
    let mut neighbour = as_neighbour(&sandbox, &binaries().brokerctl).await;
    let output =
        Output::of(neighbour.env("BROKER_SOCKET", home.socket()).args(["token", NAME])).await;
    assert_eq!(output.exits(1).stdout, "");
    sandbox.run(&["log"]).await.success().prints("peer_refused");

    for file in sandbox.files().into_iter().filter(|file| *file != home.config()) {
        let mut reader = sandbox.command("cat");
        Output::of(reader.uid(NEIGHBOUR).gid(NEIGHBOUR).arg(file)).await.exits(1);
    }
    assert_serves(&server, &sandbox).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_client_refuses_another_users_daemon_whose_memory_is_closed_to_that_user() {
    let sandbox = Sandbox::new();
    let home = sandbox.broker_home();
    for path in [home.path(), &home.config()] {
        chown(path, Some(NEIGHBOUR), Some(NEIGHBOUR)).unwrap();
    }
    let daemon = Running::spawn(&mut as_neighbour(&sandbox, &binaries().brokerd).await);
    eventually("its socket", async || home.socket().exists()).await;
    sandbox.run(&["token", NAME]).await.exits(1).says("served by another user");

    // The kernel gives these files to root when a process is not dumpable.
    assert_eq!(fs::metadata(format!("/proc/{}/mem", daemon.pid())).unwrap().uid(), 0);
    daemon.kill().await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn settings_that_another_user_left_in_a_loose_folder_are_refused() {
    let sandbox = Sandbox::new();
    chmod(sandbox.broker_home().path(), 0o777);
    chown(sandbox.broker_home().config(), Some(NEIGHBOUR), None).unwrap();
    sandbox.run(&["status"]).await.exits(1).says("config.toml").says("another user");
}
