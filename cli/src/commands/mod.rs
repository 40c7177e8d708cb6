//! One module per command.

mod daemon;
mod doctor;
mod log;
pub(crate) mod login;
mod logout;
mod mcp;
mod request;
mod share;
mod status;
mod token;
mod vault;

use broker_client::blocking::Client;

use crate::failure::Outcome;
use crate::{helpers, hosts, service};

// Only the chosen command's arguments are built, which `token` is too short-lived not to notice.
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
    #[command(flatten)]
    Hosts(hosts::Command),
    #[command(flatten)]
    Helpers(helpers::Command),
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
    /// Those that only fetch a token block, and so need no runtime.
    pub(crate) fn run(self, broker: &Client) -> Outcome {
        match self {
            Self::Token(args) => token::run(broker, args),
            Self::Helpers(command) => command.run(broker),
            Self::Login(args) => broker.run(async |broker| login::run(broker, *args).await),
            Self::Status(args) => broker.run(async |broker| status::run(broker, args).await),
            Self::Logout(args) => broker.run(async |broker| logout::run(broker, args).await),
            Self::Mcp(args) => broker.run(async |broker| mcp::run(broker, args).await),
            Self::Request(args) => broker.run(async |broker| request::run(broker, args).await),
            Self::Hosts(command) => broker.run(async |broker| command.run(broker).await),
            Self::Share(args) => broker.run(async |broker| share::run(broker, args).await),
            Self::Log(args) => broker.run(async |broker| log::run(broker, args).await),
            Self::Doctor(args) => broker.run(async |broker| doctor::run(broker, *args).await),
            Self::Vault(command) => broker.run(async |broker| command.run(broker).await),
            Self::Service(command) => broker.run(async |broker| command.run(broker).await),
            Self::Daemon(command) => broker.run(async |broker| command.run(broker).await),
        }
    }
}
