//! Edits the settings of MCP hosts, so that they reach remote servers through `brokerctl mcp`.

mod adopt;
mod backup;
mod bridge;
mod catalog;
mod connect;
mod disconnect;
mod document;
mod probe;
mod review;
mod settings;

use broker_client::Client;

use crate::failure::Outcome;

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Add logins to the MCP hosts on this machine
    Connect(connect::Args),
    /// Remove them from the MCP hosts again
    Disconnect(disconnect::Args),
    /// Move the hosts' remote and mcp-remote servers to the broker
    Adopt(adopt::Args),
}

impl Command {
    pub(crate) async fn run(self, broker: &Client) -> Outcome {
        match self {
            Self::Connect(args) => connect::run(broker, args).await,
            Self::Disconnect(args) => disconnect::run(broker, args).await,
            Self::Adopt(args) => adopt::run(broker, args).await,
        }
    }
}
