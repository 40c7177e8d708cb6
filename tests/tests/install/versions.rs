//! Installations that really differ in version: copies with the version's text rewritten. That
//! needs an unoptimized build, in which no copy of the text has become part of an instruction.

use std::path::PathBuf;

use broker_client::proto::VERSION;
use broker_tests::{Output, Sandbox, binaries};
use serde_json::Value;

pub(crate) const OLD: &str = VERSION;

pub(crate) fn new() -> String {
    format!("9{}", &OLD[1..])
}

/// A folder with `brokerctl` and `brokerd`.
pub(crate) struct Installation<'a> {
    sandbox: &'a Sandbox,
    pub(crate) folder: PathBuf,
}

impl<'a> Installation<'a> {
    pub(crate) async fn new(sandbox: &'a Sandbox, folder: &str, version: &str) -> Self {
        let installation = Self { sandbox, folder: sandbox.home().join(folder) };
        std::fs::create_dir_all(&installation.folder).unwrap();
        installation.replace("brokerctl", version).await;
        installation.replace("brokerd", version).await;
        installation
    }

    /// By a rename, as package managers do it.
    pub(crate) async fn replace(&self, program: &str, version: &str) {
        let rewrite = format!("s/{}/{version}/g", OLD.replace('.', r"\."));
        let mut copy = self.sandbox.command("sh");
        copy.args(["-ec", r#"sed "$0" "$1" >"$2.new"; chmod 755 "$2.new"; mv "$2.new" "$2""#]);
        copy.arg(rewrite).arg(binaries().brokerd.with_file_name(program));
        Output::of(copy.arg(self.folder.join(program))).await.success();
    }

    pub(crate) async fn run(&self, args: &[&str]) -> Output {
        Output::of(self.sandbox.command(self.folder.join("brokerctl")).args(args)).await.success()
    }

    /// The daemon that serves this installation's `brokerctl status`.
    pub(crate) async fn daemon(&self) -> Value {
        self.run(&["status", "--json"]).await.json()["daemon"].take()
    }
}
