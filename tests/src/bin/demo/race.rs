//! Both halves get the same server settings, and both verdicts come from the server.

use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use broker_tests::strict::{Direct, Knobs};
use broker_tests::{Running, Sandbox, Strict, http_client};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::process::Command;

/// Makes this program one of the processes that refresh for themselves.
pub(crate) const WORKER: &str = "--refresh-alone";

const PROCESSES: usize = 64;
const EXPIRIES: usize = 3;
const LIFETIME: Duration = Duration::from_secs(3);
const DELAY: Duration = Duration::from_millis(200);

pub(crate) async fn run() -> ExitCode {
    crate::build();
    println!(
        "\
{PROCESSES} processes share one login. The server rotates refresh tokens, and revokes the login when
one is used twice. Its access tokens last {} s, and it takes {} ms to issue one.",
        LIFETIME.as_secs(),
        DELAY.as_millis()
    );
    let sandbox = Sandbox::new();

    println!(
        "\nWithout the broker: each process reads a shared token file, and refreshes when it must."
    );
    let server = start_server();
    let client = Direct::register(&server).await;
    let file = sandbox.write("tokens.json", json!([client, client.log_in().await]).to_string());
    race(&server, || {
        let mut worker = sandbox.command(env::current_exe().unwrap());
        worker.args([WORKER, &file]);
        worker
    })
    .await;

    println!("\nWith the broker: each process runs `brokerctl token`.");
    let server = start_server();
    sandbox.login(&[&server.resource(), "--name", "demo"]).await.success();
    let kept = race(&server, || sandbox.brokerctl(&["token", "demo"])).await;

    println!("\nTo try it by hand: cargo demo --serve");
    if kept { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// What a tool with its own OAuth client does: use the stored token, and refresh on a 401.
pub(crate) async fn refresh_alone(file: &str) -> ExitCode {
    let (client, mut tokens): (Direct, Value) =
        serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    if !works(&client.resource, tokens["access_token"].as_str().unwrap()).await {
        tokens = client.refresh(&tokens, &[]).await;
        if tokens["error"].is_string() {
            return ExitCode::FAILURE;
        }
        let draft = format!("{file}.{}", std::process::id());
        fs::write(&draft, json!([client, tokens]).to_string()).unwrap();
        fs::rename(draft, file).unwrap();
    }
    println!("{}", tokens["access_token"].as_str().unwrap());
    ExitCode::SUCCESS
}

fn start_server() -> Strict {
    Strict::with(Knobs { lifetime: LIFETIME.as_secs(), delay: DELAY, ..Knobs::default() })
}

/// Sets the crowd loose after each expiry. Returns whether the login survived.
async fn race(server: &Strict, process: impl Fn() -> Command) -> bool {
    let is_lost = || server.live_refresh_tokens().is_empty();
    for expiry in 1..=EXPIRIES {
        tokio::time::sleep(LIFETIME).await;
        let crowd = (0..PROCESSES).map(|_| async {
            let output = Running::spawn(&mut process()).finish().await;
            output.code == Some(0) && server.accepts(&output.line())
        });
        let served = join_all(crowd).await.into_iter().filter(|served| *served).count();
        println!("  expiry {expiry}: {served:>2} of {PROCESSES} got a token that works");
        if is_lost() {
            break;
        }
    }
    let counts = server.counts();
    println!(
        "  the server counted: refreshes {}, replays {}, logins revoked {}",
        counts.refreshes, counts.replays, counts.logins_lost
    );
    println!(
        "  => {}",
        if is_lost() { "LOGIN LOST. Back to the browser." } else { "Still logged in." }
    );
    !is_lost()
}

async fn works(resource: &str, token: &str) -> bool {
    let call = http_client().get(format!("{resource}/hello")).bearer_auth(token).send().await;
    call.is_ok_and(|answer| answer.status().is_success())
}
