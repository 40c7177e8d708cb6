use std::fs;
use std::time::Duration;

use broker_tests::eventually;
use broker_tests::strict::{Step, When};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::sleep;

use super::*;
use crate::support::*;

/// Nothing shows that a stop has been asked for. If it is late, a test only proves less.
const TIME_TO_ASK: Duration = Duration::from_secs(1);

#[tokio::test]
#[ignore = "needs root and systemd"]
async fn install_and_stop_wait_for_a_refresh_and_uninstall_keeps_the_login() {
    with_systemd(async |sandbox| {
        let server = log_in(sandbox).await;
        let during_refresh = async |action: &mut Command| {
            sandbox.stop_daemon().await;
            let gate = server.hold(Step::Refresh, When::After);
            let caller = sandbox.spawn(&["token", NAME]);
            gate.reached().await;
            caller.kill().await;
            let action = Running::spawn(action);
            sleep(TIME_TO_ASK).await;
            gate.open();
            action.finish().await.success();
            assert_login_kept(&server, sandbox).await;
            assert_service_serves(sandbox).await;
        };
        during_refresh(&mut sandbox.brokerctl(&["service", "install"])).await;
        during_refresh(Command::new("systemctl").args(["--user", "stop", SERVICE_UNIT])).await;
        sandbox.run(&["status"]).await.prints("a systemd service");

        sandbox.run(&["service", "uninstall"]).await.success();
        assert!(!unit(SOCKET_UNIT).exists() && !unit(SERVICE_UNIT).exists());
        assert!(!unit("sockets.target.wants").join(SOCKET_UNIT).is_symlink());
        assert_login_kept(&server, sandbox).await;
        sandbox.run(&["status"]).await.prints("started on demand");
        sandbox.run(&["service", "uninstall"]).await.success().says("No service");
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root and systemd"]
async fn the_units_are_the_packaged_ones_and_pass_verification() {
    with_systemd(async |sandbox| {
        let pid = install(sandbox).await;
        let folder = binaries().brokerd.parent().unwrap().to_str().unwrap();
        let packaged = [
            (SOCKET_UNIT, include_str!("../../../../packaging/oauth-broker.socket")),
            (SERVICE_UNIT, include_str!("../../../../packaging/oauth-broker.service")),
        ];
        for (name, text) in packaged {
            assert_eq!(fs::read_to_string(unit(name)).unwrap(), text.replace("/usr/bin", folder));
        }
        systemctl(&["is-enabled", SOCKET_UNIT]).await.success();
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        assert!(status.contains("NoNewPrivs:\t1") && status.contains("Seccomp:\t2"), "{status}");

        // It starts a manager of its own, which must not take the real one's sockets.
        let mut verify = sandbox.command("systemd-analyze");
        verify.env("XDG_RUNTIME_DIR", sandbox.home()).args(["--user", "--man=no", "verify"]);
        let verdict = Output::of(verify.args(packaged.map(|(name, _)| unit(name)))).await.success();
        assert!(!verdict.stderr.contains("oauth-broker"), "{}", verdict.stderr);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root and systemd"]
async fn a_connection_activates_it_and_it_comes_back_after_kill() {
    with_systemd(async |sandbox| {
        let server = log_in(sandbox).await;
        install(sandbox).await;
        systemctl(&["stop", SERVICE_UNIT]).await.success();
        assert_eq!(service_pid().await, 0);
        // This client starts nothing.
        let pid = sandbox.daemon_pid().await.unwrap();
        assert_eq!(service_pid().await, pid);

        kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
        eventually("the restart", async || ![0, pid].contains(&service_pid().await)).await;
        assert_login_kept(&server, sandbox).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root and systemd"]
async fn a_stop_holds_until_a_bridge_has_work() {
    with_systemd(async |sandbox| {
        let _server = log_in(sandbox).await;
        install(sandbox).await;
        let mut host = Host::start(sandbox).await;
        host.assert_tool_works().await;
        sandbox.run(&["daemon", "stop"]).await.success().says("has stopped");
        // Twice the longest pause between a bridge's attempts to follow events.
        sleep(Duration::from_secs(2)).await;
        assert_eq!(service_pid().await, 0);
        sandbox.run(&["daemon", "stop"]).await.success().says("not running");

        host.assert_tool_works().await;
        assert_service_serves(sandbox).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root and systemd"]
async fn a_daemon_started_without_the_manager_hands_over_at_the_next_login() {
    with_systemd(async |sandbox| {
        let server = log_in(sandbox).await;
        install(sandbox).await;
        sandbox.stop_daemon().await;
        let mut from_cron = sandbox.brokerctl(&["status"]);
        from_cron.env("XDG_RUNTIME_DIR", sandbox.home());
        Output::of(&mut from_cron).await.success().prints("started on demand");

        systemctl(&["start", SOCKET_UNIT]).await.success();
        assert_service_serves(sandbox).await;
        assert_login_kept(&server, sandbox).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root and systemd"]
async fn a_deleted_socket_needs_no_repair() {
    with_systemd(async |sandbox| {
        let pid = install(sandbox).await;
        fs::remove_file(sandbox.broker_home().socket()).unwrap();
        assert_eq!(assert_service_serves(sandbox).await, pid);
        systemctl(&["restart", SERVICE_UNIT]).await.success();
        assert_ne!(assert_service_serves(sandbox).await, pid);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root, systemd and gnome-keyring"]
async fn the_service_reaches_the_keyring() {
    with_systemd(async |sandbox| {
        let mut keyring = Command::new("sh");
        let unlock =
            "printf password | gnome-keyring-daemon --unlock --components=secrets >&- 2>&-";
        Output::of(keyring.args(["-c", unlock])).await.success();
        eventually("the keyring", async || {
            let mut ask = Command::new("busctl");
            Output::of(ask.args(["--user", "status", "org.freedesktop.secrets"])).await.code
                == Some(0)
        })
        .await;
        fs::remove_file(sandbox.broker_home().config()).unwrap();
        install(sandbox).await;
        let server = log_in(sandbox).await;

        systemctl(&["restart", SERVICE_UNIT]).await.success();
        assert_login_kept(&server, sandbox).await;
        assert_eq!(sandbox.run(&["status", "--json"]).await.json()["vault"]["key"], "keyring");
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root and systemd"]
async fn the_hook_runs_free_of_the_daemons_restrictions() {
    with_systemd(async |sandbox| {
        let seen = sandbox.home().join("seen");
        let hook = r#"n=$BROKER_NAME; echo "${n} 5%h" $(grep NoNewPrivs /proc/self/status)"#;
        sandbox.configure(&format!("on_login_required = '{hook} >{}'", seen.display()));
        let server = log_in(sandbox).await;
        server.widen(&server.resource());
        install(sandbox).await;
        sandbox.run(&["token", NAME]).await.exits(3);
        let read = || fs::read_to_string(&seen).unwrap_or_default();
        eventually("the hook", async || !read().is_empty()).await;
        assert_eq!(read(), "work 5%h NoNewPrivs: 0\n");
    })
    .await;
}
