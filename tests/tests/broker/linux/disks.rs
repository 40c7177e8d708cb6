//! A small tmpfs that fills up or turns read-only.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use broker_tests::strict::When;
use broker_tests::{Sandbox, Strict, eventually};

use crate::support::*;

struct Disk(PathBuf);

impl Disk {
    fn mount(folder: &Path) -> Self {
        fs::create_dir_all(folder).unwrap();
        let disk = Self(folder.into());
        disk.run_mount(&["-t", "tmpfs", "-o", "size=1m,mode=700", "tmpfs"]);
        disk
    }

    fn remount(&self, mode: &str) {
        self.run_mount(&["-o", &format!("remount,{mode}")]);
    }

    fn fill(&self) {
        let error = fs::write(self.0.join("filler"), vec![1; 2 << 20]).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.0.join("filler")).unwrap();
    }

    fn run_mount(&self, args: &[&str]) {
        assert!(Command::new("mount").args(args).arg(&self.0).status().unwrap().success());
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

/// The disk holds the vault alone, since one with an open log cannot be made read-only.
async fn vault_on_a_disk() -> (Strict, Sandbox, Disk) {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    let disk = Disk::mount(&sandbox.broker_home().path().join("vault"));
    log_in(&server, &sandbox).await;
    (server, sandbox, disk)
}

async fn assert_nothing_is_spent(server: &Strict, sandbox: &Sandbox, cause: &str) {
    let before = server.counts().token_requests;
    assert_ne!(sandbox.run(&["token", NAME]).await.says(cause).code, Some(0));
    sandbox.login(&[&server.connection(1)]).await.exits(1).says(cause);
    assert_eq!((server.counts().token_requests, sandbox.browser_visits().len()), (before, 1));
}

async fn assert_recovers(server: &Strict, sandbox: &Sandbox) {
    eventually("a token", async || sandbox.run(&["token", NAME]).await.code == Some(0)).await;
    assert_survives_restart(server, sandbox).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn on_a_full_disk_the_daemon_starts_and_spends_nothing() {
    let (server, folder) = (Strict::start(), tempfile::tempdir().unwrap());
    let disk = Disk::mount(folder.path());
    let sandbox = Sandbox::with_broker_home(folder.path());
    log_in(&server, &sandbox).await;
    sandbox.stop_daemon().await;
    disk.fill();
    assert_nothing_is_spent(&server, &sandbox, "No space left").await;
    disk.free();
    assert_recovers(&server, &sandbox).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn on_a_read_only_disk_nothing_is_spent() {
    let (server, sandbox, disk) = vault_on_a_disk().await;
    sandbox.stop_daemon().await;
    disk.remount("ro");
    assert_nothing_is_spent(&server, &sandbox, "Read-only").await;
    disk.remount("rw");
    assert_recovers(&server, &sandbox).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_disk_that_fills_during_a_refresh_has_room_for_the_result() {
    let (server, sandbox, disk) = vault_on_a_disk().await;
    server.set(|knobs| knobs.refresh_token_bytes = 16 * 1024);
    let (caller, gate) = held_refresh(&server, &sandbox, When::After).await;
    disk.fill();
    gate.open();
    caller.finish().await.success();
    sandbox.kill_daemon().await;
    disk.free();
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_result_that_cannot_be_written_is_served_guarded_and_written_later() {
    let (server, sandbox, disk) = vault_on_a_disk().await;
    let (caller, gate) = held_refresh(&server, &sandbox, When::After).await;
    disk.remount("ro");
    gate.open();
    assert!(server.accepts(&caller.finish().await.success().line()));
    sandbox.run(&["status"]).await.success().prints("only in memory");
    sandbox.run(&["daemon", "stop"]).await.exits(1).says("--force");
    let pid = sandbox.daemon_pid().await.unwrap();
    super::signal(pid, rustix::process::Signal::TERM);
    assert_serves(&server, &sandbox).await;

    disk.remount("rw");
    eventually("the write and the daemon's end", async || super::has_ended(pid)).await;
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn logout_on_a_full_disk_brings_no_token_back() {
    let (server, sandbox, disk) = vault_on_a_disk().await;
    disk.fill();
    sandbox.run(&["logout", NAME]).await;
    assert!(server.live_refresh_tokens().is_empty());
    sandbox.kill_daemon().await;
    disk.free();
    sandbox.run(&["token", NAME]).await.exits(3);
}
