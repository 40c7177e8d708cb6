//! The shell's script calls back at each Tab, so completions always match the installed version.

use std::collections::BTreeSet;
use std::env;
use std::fs::DirEntry;

use broker_client::Home;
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
  brokerctl completions fish | source";

const PROGRAM: &str = "brokerctl";
/// Set by the script when it calls back.
const VARIABLE: &str = "BROKER_COMPLETE";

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

/// From the vault's files, `ID-NAME.grant`. A Tab must neither start the daemon nor wait for it.
fn grant_names() -> Vec<CompletionCandidate> {
    let files = Home::locate().ok().and_then(|home| home.path().join("vault").read_dir().ok());
    let name = |file: DirEntry| {
        Some(file.file_name().to_str()?.strip_suffix(".grant")?.split_once('-')?.1.to_owned())
    };
    let names: BTreeSet<String> = files.into_iter().flatten().flatten().filter_map(name).collect();
    names.into_iter().map(CompletionCandidate::new).collect()
}
