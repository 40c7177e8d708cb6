use std::collections::BTreeSet;

use broker_client::proto::text::printable;
use broker_client::{Client, Target};

use crate::failure::{Failure, Outcome};
use crate::hosts::bridge::{Bridge, Server};
use crate::hosts::catalog::PlaceArgs;
use crate::hosts::document::Edit;
use crate::hosts::review::{Review, ReviewArgs};
use crate::target::OptionalTarget;

const EXAMPLES: &str = "\
Without a TARGET it removes every entry that starts the bridge, adopted ones too. Logins stay.

Examples:
  brokerctl disconnect linear
  brokerctl disconnect --host cursor --yes";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    target: OptionalTarget,
    #[command(flatten)]
    places: PlaceArgs,
    #[command(flatten)]
    review: ReviewArgs,
}

enum Unwanted {
    All,
    /// A server, and its grant's name if it has one.
    Server(Server, Option<String>),
    /// An entry whose grant is forgotten, or never was.
    Named(String),
}

pub(super) async fn run(broker: &Client, args: Args) -> Outcome {
    let places = args.places.find_existing()?;
    let unwanted = match args.target.get() {
        Some(target) => resolve(broker, target).await?,
        None => Unwanted::All,
    };
    let bridge = Bridge::locate()?;
    let mut review = Review::new(args.review);
    let mut others = BTreeSet::new();
    for settings in review.read(places) {
        let mut edits = Vec::new();
        for (slot, entry) in settings.servers() {
            match bridge.target_of(entry) {
                Some(target) if unwanted.is(&slot.name, &target) => {
                    edits.push(Edit { slot, old: Some(entry.clone()), new: None });
                }
                Some(_) => drop(others.insert(printable(&slot.name))),
                None => {}
            }
        }
        review.propose(settings, &edits)?;
    }
    match Vec::from_iter(others).join(", ").as_str() {
        "" => review.finish("No host has an entry for this broker."),
        others => review.finish(&format!("No host has that entry. They have: {others}.")),
    }
}

async fn resolve(broker: &Client, target: Target) -> Result<Unwanted, Failure> {
    // Entries have to be removable when the daemon or its vault is not in order.
    let grants = broker.status().await.map(|status| status.grants).unwrap_or_default();
    if target.is_url() {
        let server = Server::of(&target)?;
        let grant = grants.iter().find(|grant| Server::of_grant(grant).as_ref() == Some(&server));
        return Ok(Unwanted::Server(server, grant.map(|grant| grant.name.clone())));
    }
    let name = target.target.trim().to_owned();
    let grant = grants.iter().find(|grant| grant.name.eq_ignore_ascii_case(&name));
    Ok(match grant.and_then(Server::of_grant) {
        Some(server) => Unwanted::Server(server, Some(name)),
        None => Unwanted::Named(name),
    })
}

impl Unwanted {
    fn is(&self, entry_name: &str, target: &Target) -> bool {
        match self {
            Self::All => true,
            Self::Server(server, grant) => {
                Some(&target.target) == grant.as_ref()
                    || Server::of(target).is_ok_and(|other| other == *server)
            }
            Self::Named(name) => {
                name.eq_ignore_ascii_case(entry_name) || name.eq_ignore_ascii_case(&target.target)
            }
        }
    }
}
