//! Commands that other programs run: each hands a token over in the form that its caller expects.

mod check;
mod completions;
mod exec;
mod git;
mod headers;
mod kube;
mod man;

use broker_client::Client;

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
    pub(crate) async fn run(self, broker: &Client) -> Outcome {
        match self {
            Self::Headers(args) => headers::run(broker, args).await,
            Self::Exec(args) => exec::run(broker, args).await,
            Self::GitCredential(args) => git::run(broker, args).await,
            Self::KubeCredential(args) => kube::run(broker, args).await,
            Self::Check(args) => check::run(broker, args).await,
            Self::Completions(args) => completions::run(&args),
            Self::ManPages(args) => man::run(&args),
        }
    }
}
