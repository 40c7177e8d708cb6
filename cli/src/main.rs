//! `brokerctl`: the command line of oauth-broker. It links no TLS and never sees a refresh token.

// `platform` has the entry point there.
#![cfg_attr(all(target_os = "linux", target_env = "gnu", not(test)), no_main)]

mod commands;
mod failure;
mod hosts;
mod input;
mod install_path;
mod output;
mod platform;
mod target;

use std::mem::ManuallyDrop;

use broker_client::{Client, blocking};
use clap::Parser;

use crate::commands::Command;
use crate::failure::{Failure, Outcome};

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

fn main() {
    let outcome = commands::answer_shell().unwrap_or_else(|| run(parse()));
    std::process::exit(outcome.unwrap_or_else(Failure::report) as i32)
}

fn parse() -> Command {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    Command::parse_alone(&words).unwrap_or_else(|| Cli::parse().command)
}

fn run(command: Command) -> Outcome {
    let broker = blocking::Client::with(Client::builder().replace_older_daemon())?;
    // Dropping it would wait for a thread that may still be reading stdin.
    command.run(&ManuallyDrop::new(broker))
}
