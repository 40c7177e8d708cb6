use std::path::PathBuf;

use broker_client::proto::ShareRequest;
use broker_client::proto::text::printable;
use broker_client::{Client, Target};

use crate::failure::{DONE, Outcome};
use crate::input::absolute;
use crate::output::{note, print_json};

const EXAMPLES: &str = "\
In the sandbox, set BROKER_SOCKET to the socket. `mcp` and `request` then work for these logins,
and nothing else does. The share lasts across restarts, and `brokerctl status` lists it.

Examples:
  brokerctl share linear --socket /tmp/agent/broker.sock --uid 100999
  brokerctl share --end --socket /tmp/agent/broker.sock";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A grant's name, or its URL
    #[arg(value_name = "TARGET", required_unless_present = "end")]
    targets: Vec<String>,
    /// The account's label, for the targets that are URLs
    #[arg(long, value_name = "LABEL")]
    account: Option<String>,
    /// Where to open the socket
    #[arg(long, value_name = "PATH")]
    socket: PathBuf,
    /// A user who may connect, besides you
    #[arg(long = "uid", value_name = "UID")]
    uids: Vec<u32>,
    /// Close the socket and cut its connections
    #[arg(long, conflicts_with_all = ["targets", "account", "uids"])]
    end: bool,
    /// Print the share as JSON
    #[arg(long, conflicts_with = "end")]
    json: bool,
}

pub(super) async fn run(broker: &Client, args: Args) -> Outcome {
    let socket = absolute(&args.socket)?;
    if args.end {
        broker.end_share(&socket).await?;
        note(format_args!("Closed {}.", printable(&socket)));
        return DONE;
    }
    let with_account = |target: Target| Target {
        account: args.account.clone().filter(|_| target.is_url()),
        ..target
    };
    let targets = args.targets.into_iter().map(Target::from).map(with_account).collect();
    let share = broker.share(&ShareRequest { socket, targets, uids: args.uids }).await?;
    if args.json {
        print_json(&share)?;
    } else {
        note(format_args!("Sharing {} at {}.", share.grants.join(", "), printable(&share.socket)));
    }
    DONE
}
