use std::path::Path;

use broker_client::TokenRequest;
use broker_client::blocking::Client;

use crate::failure::{DONE, Outcome};
use crate::input::read_secret;
use crate::output::{print, print_json};
use crate::target::TargetArgs;

const EXAMPLES: &str = "\
Examples:
  brokerctl token linear
  brokerctl token https://mcp.example.com/mcp --account work --min-ttl 300
  printf %s \"$refused\" | brokerctl token linear --rejected";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// The life that the token must have left
    #[arg(long, value_name = "SECONDS")]
    min_ttl: Option<u64>,
    /// Read a token that the resource refused from stdin, and print another
    #[arg(long)]
    rejected: bool,
    /// A scope that the login must have
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// How long to wait for a refresh [default: 30]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,
    /// Print the expiry and scopes too
    #[arg(long)]
    json: bool,
}

pub(super) fn run(broker: &Client, args: Args) -> Outcome {
    let request = TokenRequest {
        rejected: args.rejected.then(|| read_secret(Path::new("-"))).transpose()?,
        min_ttl: args.min_ttl,
        scopes: args.scopes,
        timeout: args.timeout,
        ..args.target.into()
    };
    let token = broker.token(request)?;
    if args.json {
        print_json(&token)?
    } else {
        print(token.access_token.expose())?
    }
    DONE
}
