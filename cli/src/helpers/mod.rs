//! Commands that other programs run: each hands a token over in the form that its caller expects.

mod check;
mod completions;
mod exec;
mod git;
mod headers;
mod kube;
mod man;

use broker_client::blocking::Client;

pub(crate) use self::completions::answer_shell;
use crate::failure::Outcome;

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Print the Authorization header, for a header helper or curl
    Headers(headers::Args),
    /// Run a command with an access token in its environment
    Exec(exec::Args),
    /// Act as git's credential helper
    GitCredential(git::Args),
    /// Act as kubectl's credential plugin
    KubeCredential(kube::Args),
    /// Make sure that logins work, before a job that nobody watches
    Check(check::Args),
    /// Print the script that completes commands and grant names in a shell
    Completions(completions::Args),
    /// Write the manual pages into a folder
    #[command(hide = true)]
    ManPages(man::Args),
}

impl Command {
    pub(crate) fn run(self, broker: &Client) -> Outcome {
        match self {
            Self::Headers(args) => headers::run(broker, args),
            Self::Exec(args) => broker.run(async |broker| exec::run(broker, args).await),
            Self::GitCredential(args) => git::run(broker, args),
            Self::KubeCredential(args) => kube::run(broker, args),
            Self::Check(args) => broker.run(async |broker| check::run(broker, args).await),
            Self::Completions(args) => completions::run(&args),
            Self::ManPages(args) => man::run(&args),
        }
    }
}
