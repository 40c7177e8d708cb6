//! `status` and the audit log.

use std::fs;

use broker_tests::{Sandbox, Strict};
use serde_json::Value;

use crate::support::*;

#[tokio::test]
async fn status_says_whether_until_when_and_why_not() {
    let (server, sandbox) = logged_in().await;
    rotate(&sandbox).await.success();
    let before = server.counts();
    let table = sandbox.run(&["status"]).await.success().prints("Vault key: in the file").stdout;
    let row = table.lines().nth(1).unwrap();
    for cell in [
        NAME,
        &server.resource(),
        "default",
        "authorized",
        "mcp:read mcp:write",
        "m, then renews",
        "s ago",
    ] {
        assert!(row.contains(cell), "{cell}: {table}");
    }
    assert_eq!(server.counts(), before);

    sandbox.run(&["logout", NAME]).await.success();
    sandbox
        .run(&["status"])
        .await
        .success()
        .prints("required")
        .prints("logged out")
        .prints("brokerctl login work");
}

#[tokio::test]
async fn watch_follows_a_login_a_restart_and_a_logout() {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    let mut watch = sandbox.spawn(&["status", "--watch", "--json"]);
    let mut until = async |state: Option<&str>| {
        while serde_json::from_str::<Value>(&watch.line().await).unwrap()["grants"][0]["state"]
            .as_str()
            != state
        {}
    };
    until(None).await;
    log_in(&server, &sandbox).await;
    until(Some("authorized")).await;
    sandbox.kill_daemon().await;
    sandbox.run(&["logout", NAME]).await.success();
    until(Some("required")).await;
}

#[tokio::test]
async fn the_log_tells_what_happened_and_who_asked() {
    let (server, sandbox) = logged_in().await;
    sandbox.stop_daemon().await;
    let caller = sandbox.spawn(&["token", NAME]);
    let pid = caller.pid();
    caller.finish().await.success();
    server.widen(&server.resource());
    rotate(&sandbox).await.exits(3);
    sandbox.run(&["logout", NAME]).await.success();

    let log = sandbox.client().log(Some(NAME.into()), 100).await.unwrap();
    let mut entries = log.iter();
    for wanted in [("login", "ok"), ("refresh", "ok"), ("refresh", "refused"), ("logout", "ok")] {
        let entry = entries.find(|entry| (&*entry.event, &*entry.outcome) == wanted);
        let entry = entry.unwrap_or_else(|| panic!("{wanted:?} is not in {log:#?}"));
        assert!(
            entry.time > 0 && entry.program.as_ref().unwrap().contains("brokerctl"),
            "{entry:?}"
        );
        assert_eq!(entry.pid == Some(pid), wanted == ("refresh", "ok"));
    }
    sandbox.run(&["log"]).await.success().prints("refused").prints(&format!("[{pid}]"));
}

#[tokio::test]
async fn asking_for_one_account_shows_nothing_of_another() {
    let (server, sandbox) = logged_in().await;
    let url = server.resource();
    sandbox.run(&["log", &url, "--account", "nobody"]).await.exits(1).says("only as default");

    let other = broker_client::Target::from(url.as_str()).with_account("other");
    sandbox.client().start_login(other.clone()).await.unwrap();
    let pending = async |target| sandbox.client().status_of(target).await.unwrap().logins.len();
    assert_eq!(pending(other.clone()).await, 1);
    assert_eq!(pending(url.as_str().into()).await, 1);
    assert_eq!(pending(other.with_account("default")).await, 0);
}

#[tokio::test]
async fn a_cached_token_is_counted_for_its_program_and_writes_nothing() {
    let (_server, sandbox) = logged_in().await;
    let contents = || sandbox.files().iter().map(|file| fs::read(file).ok()).collect::<Vec<_>>();
    let (client, before) = (sandbox.client(), contents());
    for _ in 0..100 {
        client.token(NAME).await.unwrap();
    }
    assert_eq!(contents(), before);
    let usage = format!("[{}], 100 requests", std::process::id());
    let program = std::env::current_exe().unwrap();
    sandbox
        .run(&["status", NAME])
        .await
        .success()
        .prints(&usage)
        .prints(program.file_name().unwrap().to_str().unwrap());
}
