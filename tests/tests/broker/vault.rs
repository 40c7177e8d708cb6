//! Vault files that cannot be read, and a key file that is gone.

use std::fs;
use std::path::PathBuf;

use broker_tests::{Sandbox, Strict};

use crate::support::*;

/// Two grants and no daemon. Returns the files of [`NAME`] and of `other`.
async fn two_stored_grants() -> (Strict, Sandbox, [PathBuf; 2]) {
    let (server, sandbox) = logged_in().await;
    let file = grant_files(&sandbox).remove(0);
    sandbox.login(&[&server.connection(1), "--name", "other"]).await.success();
    sandbox.stop_daemon().await;
    let other = grant_files(&sandbox).into_iter().find(|other| *other != file).unwrap();
    (server, sandbox, [file, other])
}

/// `spoil` is given the bytes of both files, and returns what to put in the first.
async fn assert_harm_is_contained(reason: &str, spoil: impl Fn(Vec<u8>, Vec<u8>) -> Vec<u8>) {
    let (server, sandbox, [file, other]) = two_stored_grants().await;
    let spoilt = spoil(fs::read(&file).unwrap(), fs::read(other).unwrap());
    fs::write(&file, &spoilt).unwrap();

    sandbox.run(&["status"]).await.success().prints(file.to_str().unwrap()).prints(reason);
    assert_ne!(sandbox.run(&["token", NAME]).await.says(reason).code, Some(0));
    assert!(server.accepts_at(&server.connection(1), &sandbox.token("other").await));
    sandbox.stop_daemon().await;
    assert_eq!(fs::read(&file).unwrap(), spoilt);

    log_in(&server, &sandbox).await;
    assert_survives_restart(&server, &sandbox).await;
    assert!(sandbox.client().status().await.unwrap().vault.unreadable.is_empty());
    assert!(sandbox.files().iter().any(|file| fs::read(file).is_ok_and(|bytes| bytes == spoilt)));
}

#[tokio::test]
async fn a_damaged_file_affects_its_grant_alone() {
    assert_harm_is_contained("damaged", |mut bytes, _| {
        bytes[100] ^= 1;
        bytes
    })
    .await;
}

#[tokio::test]
async fn a_truncated_file_affects_its_grant_alone() {
    assert_harm_is_contained("cut short", |bytes, _| bytes[..bytes.len() / 2].to_vec()).await;
}

#[tokio::test]
async fn a_swapped_file_affects_its_grant_alone() {
    assert_harm_is_contained("not this grant's", |_, other| other).await;
}

#[tokio::test]
async fn a_newer_format_affects_its_grant_alone() {
    assert_harm_is_contained("newer version", |_, _| b"oauth-broker vault 99\nunknown".to_vec())
        .await;
}

#[tokio::test]
async fn a_missing_key_is_never_replaced_and_can_be_restored() {
    let (server, sandbox, _) = two_stored_grants().await;
    let key = sandbox.broker_home().path().join("vault").join("key.json");
    let backup = sandbox.home().join("key.json");
    fs::rename(&key, &backup).unwrap();
    sandbox.run(&["token", NAME]).await.exits(1).says("brokerctl vault reset");
    sandbox.login(&[&server.connection(2)]).await.exits(1).says("key is lost");
    assert!(!key.exists());

    fs::rename(&backup, &key).unwrap();
    assert_serves(&server, &sandbox).await;
}

#[tokio::test]
async fn reset_refuses_a_vault_that_opens() {
    let (server, sandbox) = logged_in().await;
    assert_ne!(sandbox.run(&["vault", "reset"]).await.code, Some(0));
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
async fn a_key_file_deleted_under_the_daemon_is_put_back() {
    let (server, sandbox) = logged_in().await;
    let vault = sandbox.broker_home().path().join("vault");
    fs::remove_file(vault.join("key.json")).unwrap();
    assert_survives_restart(&server, &sandbox).await;

    fs::remove_dir_all(vault).unwrap();
    log_in(&server, &sandbox).await;
    sandbox.kill_daemon().await;
    assert_serves(&server, &sandbox).await;
}

#[tokio::test]
async fn the_daemon_does_not_stop_with_the_only_copy_of_the_key() {
    let (server, sandbox) = logged_in().await;
    fs::write(sandbox.broker_home().path().join("vault").join("key.json"), "{").unwrap();
    sandbox.run(&["daemon", "stop"]).await.exits(1).says("brokerctl vault move");
    sandbox.run(&["vault", "move", "file"]).await.success();
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
async fn a_stale_copy_of_a_file_is_not_used() {
    let (server, sandbox) = logged_in().await;
    let file = grant_files(&sandbox).remove(0);
    fs::copy(&file, file.to_str().unwrap().replace("-work.grant", "-backup.grant")).unwrap();
    rotate(&sandbox).await.success();
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
async fn a_lock_file_deleted_during_a_refresh_loses_nothing() {
    let (server, sandbox) = logged_in().await;
    let (caller, gate) = held_refresh(&server, &sandbox, broker_tests::strict::When::After).await;
    fs::remove_file(sandbox.broker_home().path().join("brokerd.lock")).unwrap();
    gate.open();
    caller.finish().await.success();
    assert_survives_restart(&server, &sandbox).await;
}
