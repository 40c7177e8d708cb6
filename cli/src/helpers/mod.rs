use broker_client::Client;

use crate::failure::Outcome;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) async fn run(self, _broker: &Client) -> Outcome {
        match self {}
    }
}
