use broker_client::Client;

use crate::failure::{Failure, Outcome};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn run(_broker: &Client, _args: Args) -> Outcome {
    Err(Failure::failed("this version has no MCP bridge"))
}
