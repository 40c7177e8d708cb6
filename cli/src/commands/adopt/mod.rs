//! Moves existing remote servers to the broker. No token of another tool is read.
//!
//! An entry's login options live on only in its grant, so such an entry is rewritten after its
//! login has succeeded, and never before.

mod logins;

use broker_client::Client;
use broker_client::proto::text::printable;

use self::logins::Logins;
use crate::failure::Outcome;
use crate::hosts::bridge::{Bridge, Server};
use crate::hosts::catalog::{Place, PlaceArgs};
use crate::hosts::document::Edit;
use crate::hosts::remote;
use crate::hosts::review::{Review, ReviewArgs, ask, label};
use crate::hosts::settings::Settings;
use crate::output::note;

const EXAMPLES: &str = "\
An entry that cannot be carried over whole is left alone, with the reason.

Examples:
  brokerctl adopt --dry-run
  brokerctl adopt --host claude-desktop
  brokerctl adopt --yes --login";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    places: PlaceArgs,
    #[command(flatten)]
    review: ReviewArgs,
    /// Run the logins that are needed without asking. With --yes alone, none is run
    #[arg(long)]
    login: bool,
}

/// An edit that waits for the login to its server.
struct Waiting {
    edit: Edit,
    server: Server,
}

pub(super) async fn run(broker: &Client, args: Args) -> Outcome {
    let places = args.places.find_existing()?;
    let bridge = Bridge::locate()?;
    let mut logins = Logins::new(broker).await?;
    let mut review = Review::new(args.review);
    let mut later = Vec::new();
    for settings in review.read(places) {
        let (ready, waiting) = plan(&settings, &bridge, &mut logins);
        let all: Vec<Edit> =
            ready.iter().chain(waiting.iter().map(|waiting| &waiting.edit)).cloned().collect();
        let place = settings.place.clone();
        if !all.is_empty() && (ready.is_empty() || review.queue(settings, &ready)) {
            review.show(&place, &all)?;
            later.push((place, waiting));
        }
    }
    if args.review.dry_run {
        logins.foretell();
    }
    if !review.is_approved("There is nothing to adopt.")? {
        return Ok(review.exit());
    }
    review.write();

    logins.drop_open_servers(broker).await;
    let agreed = || args.login || (!args.review.yes && ask("Log in now?") == Some(true));
    let done = match logins.announce() && agreed() {
        true => logins.run(broker, &mut review).await,
        false => Vec::new(),
    };
    for (place, waiting) in later {
        queue_logged_in(&mut review, place, waiting, &done);
    }
    review.write();
    Ok(review.exit())
}

fn plan(settings: &Settings, bridge: &Bridge, logins: &mut Logins) -> (Vec<Edit>, Vec<Waiting>) {
    let layout = settings.place.layout;
    let (mut ready, mut waiting) = (Vec::new(), Vec::new());
    // Two entries for one URL in one table are there to be two logins.
    let mut taken: Vec<(Vec<String>, Server)> = (settings.servers().into_iter())
        .filter_map(|(slot, entry)| Some((slot.table, Server::of(&bridge.target_of(entry)?).ok()?)))
        .collect();
    for (slot, entry) in settings.servers() {
        let remote = match remote::read(entry) {
            Some(Ok(remote)) => remote,
            Some(Err(obstacle)) => {
                left_alone(&settings.place, &label(&slot), &obstacle.to_string());
                continue;
            }
            None => continue,
        };
        let server = logins.assign(&slot.name, &remote, |server| {
            taken.iter().any(|(table, other)| *table == slot.table && other == server)
        });
        taken.push((slot.table.clone(), server.clone()));
        let new = bridge.entry(remote.rest.clone(), layout, &server.target(), &remote.headers);
        let edit = Edit { slot, old: Some(entry.clone()), new: Some(new) };
        if remote.has_options() { waiting.push(Waiting { edit, server }) } else { ready.push(edit) }
    }
    (ready, waiting)
}

/// Reads the file again, since a login takes long enough for its host to have written to it.
fn queue_logged_in(review: &mut Review, place: Place, waiting: Vec<Waiting>, done: &[Server]) {
    let (waiting, stranded): (Vec<_>, Vec<_>) =
        waiting.into_iter().partition(|waiting| done.contains(&waiting.server));
    for Waiting { edit, .. } in stranded {
        let reason = "only a login can keep its options; run `brokerctl adopt --login`";
        left_alone(&place, &label(&edit.slot), reason);
    }
    if waiting.is_empty() {
        return;
    }
    for settings in review.read(vec![place]) {
        let servers = settings.servers();
        let as_shown = |edit: &Edit| {
            servers.iter().any(|(slot, now)| *slot == edit.slot && Some(*now) == edit.old.as_ref())
        };
        let (edits, stale): (Vec<_>, Vec<_>) =
            waiting.iter().map(|waiting| waiting.edit.clone()).partition(as_shown);
        for edit in stale {
            left_alone(&settings.place, &label(&edit.slot), "it changed meanwhile");
        }
        review.queue(settings, &edits);
    }
}

fn left_alone(place: &Place, name: &str, reason: &str) {
    note(printable(&format!("{}: {name} is left alone: {reason}.", place.layout.title)));
}
