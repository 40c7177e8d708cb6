//! Leaves the strict server up for a person to try commands against.

use std::process::ExitCode;
use std::time::Duration;

use broker_client::proto::text::shell_word;
use broker_tests::strict::Knobs;
use broker_tests::{Sandbox, Strict, binaries};

pub(crate) async fn run() -> ExitCode {
    crate::build();
    let server = Strict::with(Knobs { lifetime: 60, ..Knobs::default() });
    let sandbox = Sandbox::new();
    let url = server.resource();
    let home = sandbox.broker_home().path().to_string_lossy();
    let programs = binaries().brokerctl.parent().unwrap().to_string_lossy();
    println!(
        "\
A strict OAuth and MCP server is up. It approves every login, its tokens last 60 s, and it
revokes a login whose refresh token is used twice. Paste this into another terminal:

  export BROKER_HOME={}
  export PATH={}:\"$PATH\"
  brokerctl login {url} --name demo

Then try:

  brokerctl token demo
  brokerctl request {url}/hello
  brokerctl daemon stop
  seq 64 | xargs -P 64 -I . brokerctl token demo | sort | uniq -c
  brokerctl status
  brokerctl log
  brokerctl logout demo

The server's counts follow. Ctrl-C stops it and removes that BROKER_HOME.
",
        shell_word(&home),
        shell_word(&programs)
    );
    let mut shown = String::new();
    loop {
        let counts = server.counts();
        let line = format!(
            "logins {}, refreshes {}, replays {}, logins lost {}, logouts {}",
            counts.logins, counts.refreshes, counts.replays, counts.logins_lost, counts.revocations
        );
        if line != shown {
            println!("{line}");
            shown = line;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
