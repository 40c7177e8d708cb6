//! `cargo demo`: the same crowd of processes without the broker and with it.

mod race;
mod serve;

use std::process::ExitCode;

const USAGE: &str = "\
usage: cargo demo            Race 64 processes for one login, without the broker and with it
       cargo demo --serve    Keep the test server up, and print commands to try";

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let run = async {
        match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [] => race::run().await,
            ["--serve"] => serve::run().await,
            [race::WORKER, file] => race::refresh_alone(file).await,
            ["-h" | "--help"] => {
                println!("{USAGE}");
                ExitCode::SUCCESS
            }
            _ => {
                eprintln!("{USAGE}");
                ExitCode::from(2)
            }
        }
    };
    // Dropping the demo stops its daemon and removes its folder, which a plain Ctrl-C would not.
    tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => ExitCode::from(130),
        code = run => code,
    }
}

fn build() {
    eprintln!("Building brokerctl and brokerd...\n");
    broker_tests::binaries();
}
