use std::borrow::Cow;

use broker_client::Client;
use broker_client::proto::LogEntry;
use broker_client::proto::text::printable;

use crate::failure::{DONE, Outcome};
use crate::output::{date, print_json, table, write_bytes};
use crate::target::OptionalTarget;

const EXAMPLES: &str = "\
Examples:
  brokerctl log
  brokerctl log linear -n 10 --json";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    target: OptionalTarget,
    /// How many of the newest lines to show
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 100)]
    lines: usize,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(broker: &Client, args: Args) -> Outcome {
    let entries = broker.log(args.target.get(), args.lines).await?;
    if args.json {
        entries.iter().try_for_each(print_json)?;
    } else {
        let heading = ["TIME", "EVENT", "OUTCOME", "NAME", "ASKED BY", "DETAIL"].map(Cow::from);
        let rows: Vec<_> = [heading].into_iter().chain(entries.iter().map(row)).collect();
        write_bytes(table(&rows, |_, cell| cell.into()).as_bytes())?;
    }
    DONE
}

fn row(entry: &LogEntry) -> [Cow<'static, str>; 6] {
    let program = entry.program.as_deref().unwrap_or("-");
    let asker = entry.pid.map_or_else(|| program.to_owned(), |pid| format!("{program} [{pid}]"));
    let name = entry.name.as_deref().or(entry.resource.as_deref()).unwrap_or("-");
    let detail = entry.detail.as_deref().unwrap_or_default();
    [&date(entry.time), &entry.event, &entry.outcome, name, &asker, detail]
        .map(|cell| printable(cell).into())
}
