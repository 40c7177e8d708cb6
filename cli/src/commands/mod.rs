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

use broker_client::Client;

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
    // Boxed, so that running one command does not set up room for the state of all the others.
    pub(crate) fn run(
        self,
        broker: &Client,
    ) -> std::pin::Pin<Box<dyn Future<Output = Outcome> + '_>> {
        match self {
            Self::Login(args) => Box::pin(login::run(broker, *args)),
            Self::Token(args) => Box::pin(token::run(broker, args)),
            Self::Status(args) => Box::pin(status::run(broker, args)),
            Self::Logout(args) => Box::pin(logout::run(broker, args)),
            Self::Mcp(args) => Box::pin(mcp::run(broker, args)),
            Self::Request(args) => Box::pin(request::run(broker, args)),
            Self::Hosts(command) => Box::pin(command.run(broker)),
            Self::Helpers(command) => Box::pin(command.run(broker)),
            Self::Share(args) => Box::pin(share::run(broker, args)),
            Self::Log(args) => Box::pin(log::run(broker, args)),
            Self::Doctor(args) => Box::pin(doctor::run(broker, *args)),
            Self::Vault(command) => Box::pin(command.run(broker)),
            Self::Service(command) => Box::pin(command.run(broker)),
            Self::Daemon(command) => Box::pin(command.run(broker)),
        }
    }
}
