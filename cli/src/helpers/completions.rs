//! The shell's script calls back at each Tab, so completions always match the installed version.

use std::env;
use std::time::Duration;

use broker_client::Client;
use clap::CommandFactory;
use clap_complete::env::{Bash, EnvCompleter, Fish, Powershell, Zsh};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};

use crate::Cli;
use crate::failure::{DONE, Failure, Outcome};
use crate::output::write_bytes;

const EXAMPLES: &str = "\
Examples:
  echo 'source <(brokerctl completions bash)' >> ~/.bashrc
  echo 'source <(brokerctl completions zsh)' >> ~/.zshrc
  brokerctl completions fish > ~/.config/fish/completions/brokerctl.fish";

const PROGRAM: &str = "brokerctl";
/// Set by the script when it calls back.
const VARIABLE: &str = "BROKER_COMPLETE";
const WITHIN: Duration = Duration::from_millis(500);

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The shell that will read it
    #[arg(ignore_case = true)]
    shell: Shell,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Shell {
    Bash,
    Fish,
    Powershell,
    Zsh,
}

pub(super) fn run(args: &Args) -> Outcome {
    let shell: &dyn EnvCompleter = match args.shell {
        Shell::Bash => &Bash,
        Shell::Fish => &Fish,
        Shell::Powershell => &Powershell,
        Shell::Zsh => &Zsh,
    };
    let mut script = Vec::new();
    shell
        .write_registration(VARIABLE, PROGRAM, PROGRAM, PROGRAM, &mut script)
        .map_err(Failure::failed)?;
    write_bytes(&script)?;
    DONE
}

/// Answers a shell that asks for completions. `None` when this run is an ordinary command.
pub(crate) fn answer_shell() -> Option<Outcome> {
    env::var_os(VARIABLE)?;
    let command = || {
        let mut command = Cli::command();
        command.build();
        with_grant_names(command)
    };
    let completer = CompleteEnv::with_factory(command).var(VARIABLE);
    match completer.try_complete(env::args_os(), env::current_dir().ok().as_deref()) {
        Ok(false) => None,
        // An error would land in the middle of what the person is typing.
        Ok(true) | Err(_) => Some(DONE),
    }
}

fn with_grant_names(command: clap::Command) -> clap::Command {
    let takes_grant = |arg: &clap::Arg| {
        arg.get_id() == "idp" || arg.get_value_names().is_some_and(|names| names == ["TARGET"])
    };
    command
        .mut_args(|arg| match takes_grant(&arg) {
            true => arg.add(ArgValueCandidates::new(grant_names)),
            false => arg,
        })
        .mut_subcommands(with_grant_names)
}

/// Asks only a daemon that is running: a Tab must not start one, nor make a keyring prompt.
fn grant_names() -> Vec<CompletionCandidate> {
    let ask = || {
        let broker = Client::builder().socket(Client::new().ok()?.socket()).build().ok()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
        runtime.block_on(async { tokio::time::timeout(WITHIN, broker.status()).await.ok()?.ok() })
    };
    let grants = ask().map(|status| status.grants).unwrap_or_default();
    grants.into_iter().map(|grant| CompletionCandidate::new(grant.name)).collect()
}
