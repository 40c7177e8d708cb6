use broker_client::TokenRequest;
use broker_client::blocking::Client;
use serde_json::json;

use crate::failure::{DONE, Failure, Outcome};
use crate::output::{print, print_json};

const EXAMPLES: &str = "\
A host does not tell its helper of a 401, so the daemon first tries the token at the resource.

Examples:
  brokerctl headers linear
  brokerctl headers example --curl | curl -H @- https://api.example.com/me";

const URL_VARIABLE: &str = "CLAUDE_CODE_MCP_SERVER_URL";
/// Hosts kill a helper after 10 s. The library waits 2 s more than this, which leaves time to say
/// why there is no token.
const REFRESH_WITHIN_SECS: u64 = 7;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A grant's name, or its URL [default: $CLAUDE_CODE_MCP_SERVER_URL]
    target: Option<String>,
    /// The account's label, when the URL has several
    #[arg(long, value_name = "LABEL")]
    account: Option<String>,
    /// Print a header line for `curl -H @-` in place of JSON, and do not try the token first
    #[arg(long)]
    curl: bool,
}

pub(super) fn run(broker: &Client, args: Args) -> Outcome {
    let from_host = || std::env::var(URL_VARIABLE).ok().filter(|url| !url.trim().is_empty());
    let target = args.target.or_else(from_host).ok_or_else(|| {
        Failure::usage(format_args!("there is no TARGET, and {URL_VARIABLE} is not set"))
            .with_hint("run `brokerctl headers NAME`; `brokerctl status` lists the names")
    })?;
    let request = TokenRequest { account: args.account, ..target.into() };
    if args.curl {
        let token = broker.token(request)?;
        print(format_args!("Authorization: Bearer {}", token.access_token.expose()))?;
        return DONE;
    }
    let request = TokenRequest { verify: true, timeout: Some(REFRESH_WITHIN_SECS), ..request };
    let token = broker.token(request)?;
    print_json(&json!({"Authorization": format!("Bearer {}", token.access_token.expose())}))?;
    DONE
}
