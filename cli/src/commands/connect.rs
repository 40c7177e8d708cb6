use broker_client::proto::text::printable;
use broker_client::proto::{host_label, parse_web_url};
use broker_client::{Client, GrantState, GrantStatus, Target};

use super::status;
use crate::failure::{Exit, Failure, Outcome};
use crate::hosts::bridge::{Bridge, Server};
use crate::hosts::catalog::PlaceArgs;
use crate::hosts::document::{Edit, Entry};
use crate::hosts::probe::{answers_mcp, is_named_as_mcp};
use crate::hosts::remote;
use crate::hosts::review::{Review, ReviewArgs};
use crate::hosts::settings::Settings;
use crate::output::note;
use crate::target::OptionalTarget;

const EXAMPLES: &str = "\
Without a TARGET it adds every login that is for an MCP server.

Examples:
  brokerctl connect
  brokerctl connect linear --host cursor --host codex
  brokerctl connect linear --file ~/.codeium/windsurf/mcp_config.json --dry-run";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    target: OptionalTarget,
    /// The server's name in the hosts [default: the grant's]
    #[arg(
        long,
        requires = "target",
        value_parser = clap::builder::NonEmptyStringValueParser::new(),
    )]
    name: Option<String>,
    #[command(flatten)]
    places: PlaceArgs,
    #[command(flatten)]
    review: ReviewArgs,
}

/// A server that each host should have.
struct Wanted {
    name: String,
    server: Server,
    /// An entry that someone wrote by hand may use the grant's name.
    grant: Option<String>,
    logged_in: bool,
}

pub(super) async fn run(broker: &Client, args: Args) -> Outcome {
    let places = args.places.find()?;
    let wanted = match args.target.get() {
        Some(target) => {
            let wanted = resolve(broker, target).await?;
            vec![Wanted { name: args.name.unwrap_or(wanted.name), ..wanted }]
        }
        None => every_mcp_grant(broker).await?,
    };
    for Wanted { name, server, .. } in wanted.iter().filter(|wanted| !wanted.logged_in) {
        let target = server.target();
        note(printable(&format!("{name} has no login. If it needs one: brokerctl login {target}")));
    }

    let bridge = Bridge::locate()?;
    let mut review = Review::new(args.review);
    for settings in review.read(places) {
        let mut edits = Vec::new();
        for wanted in &wanted {
            match edit(&settings, &bridge, wanted) {
                Ok(edit) => edits.extend(edit),
                Err(failure) => review.fail(failure),
            }
        }
        review.propose(settings, &edits)?;
    }
    review.finish("Already connected.")
}

fn edit(settings: &Settings, bridge: &Bridge, wanted: &Wanted) -> Result<Option<Edit>, Failure> {
    let (slot, layout) = (settings.slot(&wanted.name), settings.place.layout);
    let mut servers = settings.servers();
    servers.retain(|(other, _)| other.table == slot.table);

    let is_wanted = |target: Target| {
        Some(&target.target) == wanted.grant.as_ref()
            || Server::of(&target).is_ok_and(|server| server == wanted.server)
    };
    if let Some((slot, old)) =
        servers.iter().find(|(_, entry)| bridge.target_of(entry).is_some_and(is_wanted))
    {
        let repair = |new| Edit { slot: slot.clone(), old: Some((*old).clone()), new: Some(new) };
        return Ok(bridge.repaired(old).map(repair));
    }
    let host = layout.title;
    let resource = &wanted.server.resource;
    if let Some((other, _)) =
        servers.iter().find(|(_, entry)| remote::resource(entry).as_ref() == Some(resource))
    {
        let message =
            format!("{host} already has {resource} as {}, with its own login", other.name);
        return Err(Failure::failed(message).with_hint("`brokerctl adopt` moves it to the broker"));
    }
    if servers.iter().any(|(other, _)| *other == slot) {
        let target = wanted.server.target();
        return Err(Failure::failed(format_args!("{host} has another server named {}", slot.name))
            .with_hint(format_args!("run `brokerctl connect {target} --name NAME`")));
    }
    let new = bridge.entry(Entry::new(), layout, &wanted.server.target(), &[]);
    Ok(Some(Edit { slot, old: None, new: Some(new) }))
}

async fn resolve(broker: &Client, target: Target) -> Result<Wanted, Failure> {
    if !target.is_url() {
        let grants = broker.status_of(target.clone()).await?.grants;
        return grants.iter().find_map(of_grant).ok_or_else(|| {
            Failure::failed(format_args!("no login is named {}", target.target))
                .with_hint("`brokerctl status` lists them")
        });
    }
    let server = Server::of(&target)?;
    let grants = broker.status().await?.grants;
    let (mine, others): (Vec<_>, Vec<_>) = grants
        .iter()
        .filter_map(of_grant)
        .filter(|known| known.server.resource == server.resource)
        .partition(|known| known.server == server);
    if let Some(known) = mine.into_iter().next() {
        return Ok(Wanted { server, ..known });
    }
    if target.account.is_none() && !others.is_empty() {
        let accounts: Vec<_> = others.into_iter().map(|known| known.server.account).collect();
        return Err(Failure::usage(format_args!("{} has no default account", server.resource))
            .with_hint(format_args!("add --account with one of: {}", accounts.join(", "))));
    }
    let url = parse_web_url(&server.url).map_err(Failure::usage)?;
    Ok(Wanted { name: host_label(&url).into(), server, grant: None, logged_in: false })
}

async fn every_mcp_grant(broker: &Client) -> Result<Vec<Wanted>, Failure> {
    let status = status::of_open_vault(broker).await?;
    let mut wanted = Vec::new();
    for grant in &status.grants {
        if is_mcp_server(broker, grant).await {
            wanted.extend(of_grant(grant));
        } else {
            note(format_args!(
                "{0} does not answer as an MCP server. To add it anyway: brokerctl connect {0}",
                grant.name
            ));
        }
    }
    if wanted.is_empty() {
        return Err(Failure::new(Exit::LoginRequired, "there is no login to an MCP server yet")
            .with_hint("run `brokerctl login URL`, or `brokerctl adopt` for the hosts' servers"));
    }
    Ok(wanted)
}

/// Logins also serve git, clusters and mail, which no host should be given. A server whose URL
/// does not tell is asked.
async fn is_mcp_server(broker: &Client, grant: &GrantStatus) -> bool {
    is_named_as_mcp(&grant.resource) || answers_mcp(broker, grant.name.as_str().into()).await
}

fn of_grant(grant: &GrantStatus) -> Option<Wanted> {
    Some(Wanted {
        name: grant.name.clone(),
        server: Server::of_grant(grant)?,
        grant: Some(grant.name.clone()),
        logged_in: grant.state == GrantState::Authorized,
    })
}
