//! A real gnome-keyring, on a session bus of each test's own.

use std::fs;

use broker_tests::strict::Knobs;
use broker_tests::{Output, Running, Sandbox, Strict, eventually};
use rustix::process::Signal;
use serde_json::Value;

use super::signal;
use crate::support::*;

/// It starts no service on demand, so each test decides when there is a keyring.
const BUS_CONFIG: &str = r#"<busconfig>
  <type>session</type>
  <listen>unix:path=SOCKET</listen>
  <policy context="default">
    <allow send_destination="*" eavesdrop="true"/><allow eavesdrop="true"/><allow own="*"/>
  </policy>
</busconfig>"#;

struct Desktop {
    server: Strict,
    sandbox: Sandbox,
    keyring: Option<Running>,
    _bus: Running,
}

impl Desktop {
    async fn without_keyring() -> Self {
        let mut sandbox = Sandbox::new();
        fs::remove_file(sandbox.broker_home().config()).unwrap();
        let home = sandbox.home().to_owned();
        let config = sandbox
            .write("bus.conf", BUS_CONFIG.replace("SOCKET", home.join("bus").to_str().unwrap()));
        let mut bus = Running::spawn(sandbox.command("dbus-daemon").args([
            "--print-address",
            "--config-file",
            &config,
        ]));
        sandbox.set_env("DBUS_SESSION_BUS_ADDRESS", bus.line().await);
        sandbox.set_env("XDG_RUNTIME_DIR", home);
        let server = Strict::with(Knobs { refresh_token_bytes: 16 * 1024, ..Knobs::default() });
        Self { server, sandbox, keyring: None, _bus: bus }
    }

    async fn new() -> Self {
        let mut desktop = Self::without_keyring().await;
        desktop.start_keyring().await;
        desktop
    }

    /// The key is in the keyring and no daemon runs, so the next one has to fetch it.
    async fn with_stored_login() -> Self {
        let desktop = Self::new().await;
        log_in(&desktop.server, &desktop.sandbox).await;
        desktop.sandbox.stop_daemon().await;
        desktop
    }

    /// Starts it unlocked, in place of any that runs.
    async fn start_keyring(&mut self) {
        self.stop_keyring().await;
        let password = self.sandbox.write("password", "password");
        let start = "exec gnome-keyring-daemon --foreground --unlock --components=secrets <\"$0\"";
        self.keyring =
            Some(Running::spawn(self.sandbox.command("sh").args(["-c", start, &password])));
        eventually("the keyring", async || self.has_provider().await).await;
    }

    async fn stop_keyring(&mut self) {
        if let Some(keyring) = self.keyring.take() {
            keyring.kill().await;
        }
        eventually("the keyring's end", async || !self.has_provider().await).await;
    }

    async fn has_provider(&self) -> bool {
        let question = "--dest=org.freedesktop.DBus / org.freedesktop.DBus.NameHasOwner string:org.freedesktop.secrets";
        self.call(question).await.stdout.contains("true")
    }

    async fn lock(&self) {
        self.call("--dest=org.freedesktop.secrets /org/freedesktop/secrets org.freedesktop.Secret.Service.Lock array:objpath:/org/freedesktop/secrets/collection/login").await;
    }

    async fn call(&self, words: &str) -> Output {
        let mut send = self.sandbox.command("dbus-send");
        Output::of(send.args(["--session", "--print-reply"]).args(words.split(' '))).await.success()
    }

    async fn secret_tool(&self, action: &str) -> Output {
        Output::of(self.sandbox.command("secret-tool").args([action, "service", "oauth-broker"]))
            .await
    }

    fn signal_keyring(&self, which: Signal) {
        signal(self.keyring.as_ref().unwrap().pid(), which);
    }

    async fn key_place(&self) -> Value {
        self.sandbox.run(&["status", "--json"]).await.success().json()["vault"]["key"].take()
    }

    /// `token` fails with `message`, and the same daemon serves once `mend` has run.
    async fn assert_recovers(&mut self, message: &str, mend: impl AsyncFnOnce(&mut Self)) {
        self.sandbox.run(&["token", NAME]).await.exits(4).says(message);
        self.sandbox.run(&["status"]).await.exits(4).says(message);
        let pid = self.sandbox.daemon_pid().await;
        mend(self).await;
        eventually("a token", async || self.sandbox.run(&["token", NAME]).await.code == Some(0))
            .await;
        assert_serves(&self.server, &self.sandbox).await;
        assert_eq!(self.sandbox.daemon_pid().await, pid);
    }
}

#[tokio::test]
#[ignore = "needs gnome-keyring"]
async fn the_key_is_in_the_keyring_alone_and_opens_a_16_kb_token() {
    let desktop = Desktop::with_stored_login().await;
    let key = desktop.secret_tool("lookup").await.success().line();
    assert!(key.len() >= 43 && files_with(&desktop.sandbox, &key).is_empty());
    // As an MCP host would start it: with no bus address.
    let mut bare = desktop.sandbox.brokerctl(&["token", NAME]);
    bare.env_remove("DBUS_SESSION_BUS_ADDRESS");
    assert!(desktop.server.accepts(&Output::of(&mut bare).await.success().line()));
    desktop.sandbox.run(&["status"]).await.success().prints("in the OS keyring");
}

#[tokio::test]
#[ignore = "needs gnome-keyring"]
async fn with_no_provider_the_key_is_a_file_and_stays_one() {
    let mut desktop = Desktop::without_keyring().await;
    log_in(&desktop.server, &desktop.sandbox).await.says("keyring");
    desktop.start_keyring().await;
    assert_survives_restart(&desktop.server, &desktop.sandbox).await;
    assert_eq!(desktop.key_place().await, "file");
}

#[tokio::test]
#[ignore = "needs gnome-keyring"]
async fn a_locked_or_hung_keyring_fails_a_first_login_before_the_browser_opens() {
    let desktop = Desktop::new().await;
    let login = async || {
        desktop
            .sandbox
            .login(&[&desktop.server.resource()])
            .await
            .exits(4)
            .says("unlock")
            .says("config.toml")
    };
    desktop.lock().await;
    login().await.says("locked");
    desktop.signal_keyring(Signal::STOP);
    login().await.says("does not answer");
    assert!(desktop.sandbox.browser_visits().is_empty());

    desktop.sandbox.configure("");
    log_in(&desktop.server, &desktop.sandbox).await;
}

#[tokio::test]
#[ignore = "needs gnome-keyring"]
async fn a_locked_keyring_that_is_restarted_unlocked() {
    let mut desktop = Desktop::with_stored_login().await;
    desktop.lock().await;
    desktop.assert_recovers("locked", Desktop::start_keyring).await;
}

#[tokio::test]
#[ignore = "needs gnome-keyring"]
async fn a_hung_keyring_that_wakes() {
    let mut desktop = Desktop::with_stored_login().await;
    desktop.signal_keyring(Signal::STOP);
    desktop
        .assert_recovers("does not answer", async |desktop| desktop.signal_keyring(Signal::CONT))
        .await;
}

#[tokio::test]
#[ignore = "needs gnome-keyring"]
async fn a_keyring_that_starts_late() {
    let mut desktop = Desktop::with_stored_login().await;
    desktop.stop_keyring().await;
    desktop.sandbox.login(&[&desktop.server.connection(1)]).await.exits(4);
    desktop.assert_recovers("no keyring is running", Desktop::start_keyring).await;
    assert_eq!(desktop.key_place().await, "keyring");
}

#[tokio::test]
#[ignore = "needs gnome-keyring"]
async fn rotation_does_not_wait_on_the_keyring() {
    let desktop = Desktop::with_stored_login().await;
    assert_serves(&desktop.server, &desktop.sandbox).await;
    desktop.signal_keyring(Signal::STOP);
    rotate(&desktop.sandbox).await.success();
}

#[tokio::test]
#[ignore = "needs gnome-keyring"]
async fn a_lost_key_is_got_past_with_vault_reset_which_deletes_nothing() {
    let desktop = Desktop::with_stored_login().await;
    let Desktop { server, sandbox, .. } = &desktop;
    desktop.secret_tool("clear").await.success();
    sandbox.run(&["token", NAME]).await.exits(1).says("brokerctl vault reset");
    sandbox.run(&["vault", "reset"]).await.success();
    log_in(server, sandbox).await;
    assert_survives_restart(server, sandbox).await;
    assert_eq!(grant_files(sandbox).len(), 2);
}

#[tokio::test]
#[ignore = "needs gnome-keyring"]
async fn a_move_that_is_killed_loses_nothing_and_can_be_run_again() {
    let desktop = Desktop::with_stored_login().await;
    let Desktop { server, sandbox, .. } = &desktop;
    let key = desktop.secret_tool("lookup").await.success().line();
    for (place, call) in [
        ("file", "OpenSession"),
        ("keyring", "OpenSession"),
        ("file", "Delete"),
        ("keyring", "CreateItem"),
    ] {
        assert_serves(server, sandbox).await;
        let pid = sandbox.daemon_pid().await.unwrap();
        let mut monitor =
            Running::spawn(sandbox.command("dbus-monitor").arg(format!("member={call}")));
        while !monitor.line().await.contains("NameLost") {}
        let command = sandbox.spawn(&["vault", "move", place]);
        while !monitor.line().await.contains(call) {}
        signal(command.pid(), Signal::KILL);
        signal(pid, Signal::KILL);
        assert_serves(server, sandbox).await;

        sandbox.run(&["vault", "move", place]).await.success();
        assert_survives_restart(server, sandbox).await;
        assert_eq!(desktop.key_place().await, place);
        let copies =
            (desktop.secret_tool("lookup").await.line() == key, files_with(sandbox, &key).len());
        assert_eq!(copies, if place == "keyring" { (true, 0) } else { (false, 1) });
    }
}
