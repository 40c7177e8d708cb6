//! `service uninstall` when things go wrong, with a stand-in for `systemctl`.

use std::path::PathBuf;

use broker_client::proto::platform::service::{self, SERVICE_UNIT, SOCKET_UNIT};
use broker_tests::{Output, Sandbox};

const SYSTEMCTL: &str = r#"#!/bin/sh
case " $REFUSED " in *" $2 "*) echo "the manager refuses" >&2; exit 1 ;; esac
"#;

struct Installed {
    sandbox: Sandbox,
    /// The two units and the record.
    files: [PathBuf; 3],
}

impl Installed {
    async fn new() -> Self {
        let mut sandbox = Sandbox::with_broker_home(".local/state/oauth-broker");
        // A file that this process had open for writing could be busy when it is run.
        let script = sandbox.write("script", SYSTEMCTL);
        let copy = ["-D", &script, "bin/systemctl"];
        Output::of(sandbox.command("install").args(copy)).await.success();
        sandbox.set_env("PATH", sandbox.home().join("bin"));

        let unit = |name| sandbox.write(&format!(".config/systemd/user/{name}"), "").into();
        let record = service::record(sandbox.broker_home());
        std::fs::write(&record, "").unwrap();
        Self { files: [unit(SOCKET_UNIT), unit(SERVICE_UNIT), record], sandbox }
    }

    /// `refused` lists the verbs of `systemctl` that fail.
    async fn uninstall(&self, refused: &str) -> Output {
        Output::of(self.sandbox.brokerctl(&["service", "uninstall"]).env("REFUSED", refused)).await
    }

    fn files_left(&self) -> usize {
        self.files.iter().filter(|file| file.exists()).count()
    }
}

#[tokio::test]
async fn nothing_is_removed_while_the_manager_is_out_of_reach() {
    let service = Installed::new().await;
    let output = service.uninstall("show-environment stop disable daemon-reload").await.exits(1);
    output.says("`systemctl --user show-environment` failed").says("login session");
    assert_eq!(service.files_left(), 3);
}

#[tokio::test]
async fn units_that_the_manager_has_not_loaded_are_removed() {
    let service = Installed::new().await;
    service.uninstall("stop disable").await.success().says("The service is removed");
    assert_eq!(service.files_left(), 0);
}

#[tokio::test]
async fn a_second_run_finishes_what_the_first_could_not() {
    let service = Installed::new().await;
    service.uninstall("daemon-reload").await.exits(1).says("the manager refuses");
    service.uninstall("").await.success().says("The service is removed");
    assert_eq!(service.files_left(), 0);
    service.uninstall("").await.success().says("No service is installed");
}
