use broker_client::{Client, Target};

use super::status;
use crate::failure::{Exit, Failure, Outcome};
use crate::output::note;
use crate::target::OptionalTarget;

const EXAMPLES: &str = "\
Examples:
  brokerctl logout linear
  brokerctl logout --all --forget";

#[derive(Debug, clap::Args)]
#[command(
    after_help = EXAMPLES,
    group = clap::ArgGroup::new("which").args(["target", "all"]).required(true),
)]
pub(crate) struct Args {
    #[command(flatten)]
    target: OptionalTarget,
    /// Log out of everything
    #[arg(long, conflicts_with = "account")]
    all: bool,
    /// Also drop the name, options and registration that the next login would reuse
    #[arg(long)]
    forget: bool,
}

pub(super) async fn run(broker: &Client, args: Args) -> Outcome {
    let targets = match args.target.get() {
        Some(target) => vec![target],
        None => every_name(broker, args.forget).await?,
    };
    // All at once, so that a server that is slow to revoke keeps no other login alive.
    let logouts = targets.into_iter().map(|target| {
        let broker = broker.clone();
        tokio::spawn(async move {
            if args.forget { broker.forget(target).await } else { broker.logout(target).await }
        })
    });
    let mut exit = Exit::Done;
    for logout in logouts.collect::<Vec<_>>() {
        match logout.await.map_err(Failure::failed)? {
            Ok(outcome) => {
                let revoked =
                    if outcome.revoked { ", and revoked the login at the server" } else { "" };
                note(format_args!("Logged out of {}{revoked}.", outcome.name));
                outcome.notes.iter().for_each(note);
            }
            Err(error) => exit = Failure::from(error).report(),
        }
    }
    Ok(exit)
}

async fn every_name(broker: &Client, with_unreadable: bool) -> Result<Vec<Target>, Failure> {
    let status = status::of_open_vault(broker).await?;
    let unreadable =
        status.vault.unreadable.into_iter().filter(|_| with_unreadable).map(|file| file.name);
    let grants = status.grants.into_iter().map(|grant| grant.name).chain(unreadable);
    let names: std::collections::BTreeSet<_> =
        grants.chain(status.logins.into_iter().map(|login| login.name)).collect();
    Ok(names.into_iter().map(Target::from).collect())
}
