//! `brokerctl`: the command line of oauth-broker. It links no TLS and never sees a refresh token.

mod commands;
mod failure;
mod hosts;
mod input;
mod install_path;
mod output;
mod target;

use std::mem::ManuallyDrop;
use std::process::ExitCode;

use broker_client::{Client, blocking};
use clap::Parser;

use crate::commands::Command;
use crate::failure::Failure;

const AFTER_HELP: &str = "\
Examples:
  brokerctl login https://mcp.example.com/mcp    Log in once
  brokerctl connect                              Add it to the MCP hosts on this machine
  brokerctl token example                        Print an access token

Exit codes: 0 done, 1 failed, 2 usage, 3 login required, 4 try again later.";

/// ssh-agent for OAuth: log in once, and share that login with every tool.
#[derive(Debug, Parser)]
#[command(name = "brokerctl", version, after_help = AFTER_HELP, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    broker_client::proto::platform::confine_user_lookup();
    commands::answer_shell()
        .unwrap_or_else(|| run(Cli::parse().command))
        .unwrap_or_else(Failure::report)
}

fn run(command: Command) -> Result<ExitCode, Failure> {
    let broker = blocking::Client::with(Client::builder().replace_older_daemon())?;
    // Dropping it would wait for a thread that may still be reading stdin.
    command.run(&ManuallyDrop::new(broker))
}
