//! `brokerd`: the per-user daemon that owns every refresh token. It alone touches the network, the
//! keyring and the vault. `docs/architecture.md` is the map.

// A console program would open a window at each logon.
#![cfg_attr(not(test), windows_subsystem = "windows")]

mod access;
mod api;
mod audit;
mod broker;
mod caller;
mod clock;
mod config;
mod digest;
mod grant;
mod hook;
mod lifecycle;
mod logfile;
mod login;
mod logout;
mod net;
mod oauth;
mod ownership;
mod platform;
mod send;
mod services;
mod share;
mod shutdown;
mod task;
#[cfg(test)]
mod testing;
mod vault;

use std::io::{self, Write};
use std::process::ExitCode;

use broker_proto::{EXIT_ALREADY_RUNNING, Home, VERSION};

use crate::ownership::Ownership;
use crate::platform::{Mode, Startup};
use crate::services::Services;

const USAGE: &str = "\
The daemon of oauth-broker. brokerctl starts it when it is needed.

Usage: brokerd [--detach | --service]

Options:
      --detach   Go on in the background, once the socket is open
      --service  Run under the service manager; see `brokerctl service install`
  -h, --help     Print help
  -V, --version  Print the version

BROKER_HOME replaces its folder, and BROKER_LOG sets the log level.";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(|argument| argument.to_str()).collect();
    let result = match arguments[..] {
        [Some("--detach")] => run(Mode::Detach),
        [Some(Mode::DETACHED)] => run(Mode::Detached),
        [Some("--service")] => run(Mode::Service),
        _ => run_in_terminal(&arguments),
    };
    result.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "brokerd: {error}");
        ExitCode::FAILURE
    })
}

fn run_in_terminal(arguments: &[Option<&str>]) -> io::Result<ExitCode> {
    Startup::join_terminal();
    match arguments {
        [] => run(Mode::Foreground),
        [Some("-h" | "--help")] => writeln!(io::stdout(), "{USAGE}").map(|()| ExitCode::SUCCESS),
        [Some("-V" | "--version")] => {
            writeln!(io::stdout(), "brokerd {VERSION}").map(|()| ExitCode::SUCCESS)
        }
        _ => writeln!(io::stderr(), "{USAGE}").map(|()| ExitCode::from(2)),
    }
}

fn run(mode: Mode) -> io::Result<ExitCode> {
    let startup = Startup::begin(mode)?;
    let home = Home::locate().map_err(io::Error::other)?;
    let in_home =
        |error| io::Error::other(format!("{} cannot be used: {error}", home.path().display()));
    platform::secure_folder(home.path()).map_err(in_home)?;
    let Some(ownership) = Ownership::take(&home).map_err(in_home)? else {
        writeln!(io::stderr(), "brokerd: another daemon is running for {}", home.path().display())?;
        // A service manager would answer a failure by trying again and again.
        return Ok(if mode == Mode::Service { 0 } else { EXIT_ALREADY_RUNNING }.into());
    };
    startup.leave_starter(home.path())?;
    logfile::install(home.log());
    // One thread serves every request, which is the quickest and smallest for work this light.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(lifecycle::serve(Services::new(home, ownership), startup))?;
    Ok(ExitCode::SUCCESS)
}
