//! One module per command.

mod adopt;
mod check;
mod completions;
mod connect;
mod daemon;
mod disconnect;
mod doctor;
mod exec;
mod git_credential;
mod headers;
mod kube_credential;
mod log;
mod login;
mod logout;
mod man_pages;
mod mcp;
mod request;
mod service;
mod share;
mod status;
mod token;
mod vault;

use std::ffi::OsString;

use broker_client::blocking::Client;

pub(crate) use self::completions::answer_shell;
use crate::failure::Outcome;

// Only the chosen command's arguments are built, to keep `token` quick.
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Log in to a resource, once for every program
    Login(Box<login::Args>),
    /// Print a live access token
    Token(token::Args),
    /// Show each login, until when it lasts, and why not
    Status(status::Args),
    /// Erase a login's tokens and revoke them
    Logout(logout::Args),
    /// Relay MCP between stdio and a remote server
    Mcp(mcp::Args),
    /// Make an HTTP request with the login that covers its URL
    Request(request::Args),
    /// Add logins to the MCP hosts on this machine
    Connect(connect::Args),
    /// Remove them from the MCP hosts again
    Disconnect(disconnect::Args),
    /// Move the hosts' remote and mcp-remote servers to the broker
    Adopt(adopt::Args),
    /// Print the Authorization header, for a header helper or curl
    Headers(headers::Args),
    /// Run a command with an access token in its environment
    Exec(exec::Args),
    /// Act as git's credential helper
    GitCredential(git_credential::Args),
    /// Act as kubectl's credential plugin
    KubeCredential(kube_credential::Args),
    /// Make sure that logins work, before a job that nobody watches
    Check(check::Args),
    /// Print the script that completes commands and grant names in a shell
    Completions(completions::Args),
    /// Write the manual pages into a folder
    #[command(hide = true)]
    ManPages(man_pages::Args),
    /// Open a second socket that lets a sandbox use some logins
    Share(share::Args),
    /// Show logins, refreshes, refusals and logouts, and who asked
    Log(log::Args),
    /// Check this installation, or how to log in to a URL
    Doctor(Box<doctor::Args>),
    /// Move the vault key, or start anew without it
    #[command(subcommand)]
    Vault(vault::Command),
    /// Run the daemon as a user service
    #[command(subcommand)]
    Service(service::Command),
    /// Start or stop the daemon
    #[command(subcommand)]
    Daemon(daemon::Command),
}

impl Command {
    /// Parses a command that only fetches a token, without building the list of all the others.
    /// Help and mistakes are left to the whole parser.
    pub(crate) fn parse_alone(words: &[OsString]) -> Option<Self> {
        fn args<A: clap::Args>(words: &[OsString]) -> Option<A> {
            let grammar = A::augment_args(clap::Command::new("").disable_help_flag(true));
            A::from_arg_matches_mut(&mut grammar.try_get_matches_from(words).ok()?).ok()
        }
        match words.first()?.to_str()? {
            "token" => args(words).map(Self::Token),
            "headers" => args(words).map(Self::Headers),
            "git-credential" => args(words).map(Self::GitCredential),
            "kube-credential" => args(words).map(Self::KubeCredential),
            _ => None,
        }
    }

    /// Those that only fetch a token block, and so need no runtime.
    pub(crate) fn run(self, broker: &Client) -> Outcome {
        match self {
            Self::Token(args) => token::run(broker, args),
            Self::Headers(args) => headers::run(broker, args),
            Self::GitCredential(args) => git_credential::run(broker, args),
            Self::KubeCredential(args) => kube_credential::run(broker, args),
            Self::Completions(args) => completions::run(&args),
            Self::ManPages(args) => man_pages::run(&args),
            Self::Login(args) => broker.run(async |broker| login::run(broker, *args).await),
            Self::Status(args) => broker.run(async |broker| status::run(broker, args).await),
            Self::Logout(args) => broker.run(async |broker| logout::run(broker, args).await),
            Self::Mcp(args) => broker.run(async |broker| mcp::run(broker, args).await),
            Self::Request(args) => broker.run(async |broker| request::run(broker, args).await),
            Self::Connect(args) => broker.run(async |broker| connect::run(broker, args).await),
            Self::Disconnect(args) => {
                broker.run(async |broker| disconnect::run(broker, args).await)
            }
            Self::Adopt(args) => broker.run(async |broker| adopt::run(broker, args).await),
            Self::Exec(args) => broker.run(async |broker| exec::run(broker, args).await),
            Self::Check(args) => broker.run(async |broker| check::run(broker, args).await),
            Self::Share(args) => broker.run(async |broker| share::run(broker, args).await),
            Self::Log(args) => broker.run(async |broker| log::run(broker, args).await),
            Self::Doctor(args) => broker.run(async |broker| doctor::run(broker, *args).await),
            Self::Vault(command) => broker.run(async |broker| command.run(broker).await),
            Self::Service(command) => broker.run(async |broker| command.run(broker).await),
            Self::Daemon(command) => broker.run(async |broker| command.run(broker).await),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn a_command_alone_is_parsed_as_it_is_among_the_others() {
        for command in ["token", "headers", "git-credential", "kube-credential"] {
            for rest in ["", "a", "a b", "--account b a", "-- -a", "a --min-ttl x", "a -h", "-V"] {
                let line = format!("brokerctl {command} {rest}");
                let words: Vec<_> = line.split_whitespace().map(OsString::from).collect();
                let whole = crate::Cli::try_parse_from(&words).ok().map(|cli| cli.command);
                let alone = Command::parse_alone(&words[1..]);
                assert_eq!(format!("{alone:?}"), format!("{whole:?}"), "{line}");
            }
        }
    }
}
