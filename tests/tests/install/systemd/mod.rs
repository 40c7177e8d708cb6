//! A real `systemd --user`. Each test runs itself again, as a throw-away user with a manager.

mod lifecycle;
mod upgrades;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{env, thread};

use broker_client::Home;
use broker_client::proto::platform::service::{SERVICE_UNIT, SOCKET_UNIT};
use broker_tests::{Output, Running, Sandbox, binaries};
use tokio::process::Command;

const INSIDE: &str = "BROKER_TEST_INSIDE_SYSTEMD";

/// The sandbox has the manager's home folder, and an environment as bare as an MCP host's.
async fn with_systemd(test: impl AsyncFnOnce(&Sandbox)) {
    if env::var_os(INSIDE).is_none() {
        return run_this_test_inside().await;
    }
    let mut sandbox = Sandbox::with_broker_home(Home::default_for_user().unwrap().path());
    sandbox.set_env("HOME", env::home_dir().unwrap());
    test(&sandbox).await;
    systemctl(&["stop", SOCKET_UNIT, SERVICE_UNIT]).await;
}

async fn run_this_test_inside() {
    // The other user may not be able to reach the checkout.
    let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir();
    let (folder, test, built) = (folder.unwrap(), env::current_exe().unwrap(), binaries());
    let mut copy = Command::new("install");
    copy.args([&test, &built.brokerctl, &built.brokerd, &built.browser]).arg(folder.path());
    Output::of(&mut copy).await.success();

    let mut inside = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/platform/with-systemd"));
    inside
        .args(["env", &format!("{INSIDE}=1")])
        .arg(format!("BROKER_TEST_BIN={}", folder.path().display()))
        .arg(folder.path().join(test.file_name().unwrap()))
        .args(["--ignored", "--exact", thread::current().name().unwrap()]);
    Running::spawn(&mut inside).finish_however_long().await.success().prints("1 passed");
}

async fn systemctl(args: &[&str]) -> Output {
    Output::of(Command::new("systemctl").arg("--user").args(args)).await
}

/// Asks systemd, because asking the daemon would start it. It is 0 when none is running.
async fn service_pid() -> u32 {
    let shown = systemctl(&["show", "--value", "--property=MainPID", SERVICE_UNIT]).await;
    shown.success().line().parse().unwrap()
}

async fn assert_service_serves(sandbox: &Sandbox) -> u32 {
    let status = sandbox.run(&["status", "--json"]).await.success().json();
    let pid = service_pid().await;
    assert_eq!(status["daemon"]["service"], "systemd");
    assert_eq!(status["daemon"]["pid"], pid);
    pid
}

async fn install(sandbox: &Sandbox) -> u32 {
    sandbox.run(&["service", "install"]).await.success().says("as a systemd service");
    assert_service_serves(sandbox).await
}

fn unit(name: &str) -> PathBuf {
    env::home_dir().unwrap().join(".config/systemd/user").join(name)
}
