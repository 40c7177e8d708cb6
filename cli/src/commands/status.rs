use std::borrow::Cow;
use std::io;

use broker_client::proto::text::printable;
use broker_client::proto::{Timestamp, UnreadableGrant};
use broker_client::{Client, GrantState, GrantStatus, Status, Target};

use super::vault::key_place;
use crate::failure::{DONE, Failure, Outcome};
use crate::output::{
    Colour, now, paint, print_json, span, table, takes_colour, takes_escape_codes, write_bytes,
};
use crate::target::OptionalTarget;

const EXAMPLES: &str = "\
Examples:
  brokerctl status
  brokerctl status linear        Also shows which programs use it
  brokerctl status --watch --json";

const HEADING: [&str; 7] =
    ["NAME", "RESOURCE", "ACCOUNT", "STATE", "SCOPES", "EXPIRES", "REFRESHED"];
const STATE_COLUMN: usize = 3;
/// Longer lists would push the last columns off the screen. `status TARGET` shows them whole.
const MAX_SCOPES_WIDTH: usize = 40;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    target: OptionalTarget,
    /// Print JSON; with --watch, one line per change
    #[arg(long)]
    json: bool,
    /// Show it again at each change
    #[arg(long)]
    watch: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum View {
    Overview,
    InFull,
    Json,
}

pub(super) async fn run(broker: &Client, args: Args) -> Outcome {
    let target = args.target.get();
    let mut status = read(broker, &target).await?;
    let view = match (args.json, &target) {
        (true, _) => View::Json,
        (false, Some(_)) => View::InFull,
        (false, None) => View::Overview,
    };
    if !args.watch {
        show(&status, view, "")?;
        return status.vault.problem.take().map_or(DONE, |problem| Err(problem.into()));
    }
    let separator = if takes_escape_codes(&io::stdout()) { CLEAR_SCREEN } else { "\n" };
    let mut events = broker.events();
    loop {
        events.next().await?;
        status = read(broker, &target).await?;
        show(&status, view, separator)?;
        if let Some(problem) = status.vault.problem.take() {
            Failure::from(problem).report();
        }
    }
}

/// The status for a command that acts on every grant. A vault that cannot be opened lists none.
pub(super) async fn of_open_vault(broker: &Client) -> Result<Status, Failure> {
    let mut status = broker.status().await?;
    status.vault.problem.take().map_or(Ok(status), |problem| Err(problem.into()))
}

async fn read(broker: &Client, target: &Option<Target>) -> Result<Status, Failure> {
    Ok(match target {
        Some(target) => broker.status_of(target.clone()).await?,
        None => broker.status().await?,
    })
}

fn show(status: &Status, view: View, prefix: &str) -> Result<(), Failure> {
    if view == View::Json {
        return print_json(status);
    }
    let now = now();
    let mut text = prefix.to_owned();
    if !status.grants.is_empty() {
        text += &grant_table(&status.grants, view, now);
    } else if status.vault.problem.is_none() && status.vault.unreadable.is_empty() {
        text += "No logins yet. Run `brokerctl login URL`.\n";
    }
    let remarks = status.grants.iter().flat_map(|grant| remarks(grant, now));
    for section in [remarks.chain(other_remarks(status)).collect(), footer(status)] {
        if !section.is_empty() {
            text += "\n";
            text.extend(section.iter().map(|line| printable(line) + "\n"));
        }
    }
    write_bytes(text.as_bytes())
}

fn grant_table(grants: &[GrantStatus], view: View, now: Timestamp) -> String {
    let rows = grants.iter().map(|grant| row(grant, view, now));
    let rows: Vec<_> = [HEADING.map(Cow::from)].into_iter().chain(rows).collect();
    let coloured = takes_colour(&io::stdout());
    table(&rows, |column, cell| match (column, cell) {
        (STATE_COLUMN, "authorized") => paint(coloured, Colour::Green, cell),
        (STATE_COLUMN, "required") => paint(coloured, Colour::Red, cell),
        _ => cell.into(),
    })
}

fn row(grant: &GrantStatus, view: View, now: Timestamp) -> [Cow<'_, str>; 7] {
    let authorized = grant.state == GrantState::Authorized;
    let account = match &grant.user {
        Some(user) => format!("{} ({})", grant.account, printable(user)).into(),
        None => grant.account.as_str().into(),
    };
    let mut scopes = printable(&grant.scopes.join(" "));
    if scopes.is_empty() {
        scopes = "-".into();
    } else if scopes.len() > MAX_SCOPES_WIDTH && view == View::Overview {
        scopes = format!("{} scopes", grant.scopes.len());
    }
    let expires = match (grant.expires_at.filter(|end| *end > now), grant.renewable) {
        _ if !authorized => "-".into(),
        (Some(end), true) => format!("in {}, then renews", span(end - now)).into(),
        (Some(end), false) => format!("in {}, for good", span(end - now)).into(),
        (None, true) => "renews on demand".into(),
        (None, false) => "no known end".into(),
    };
    let refreshed = grant.refreshed_at.map_or("never".into(), |time| ago(time, now).into());
    let state = if authorized { "authorized" } else { "required" };
    [
        (&grant.name).into(),
        (&grant.resource).into(),
        account,
        state.into(),
        scopes.into(),
        expires,
        refreshed,
    ]
}

fn remarks(grant: &GrantStatus, now: Timestamp) -> Vec<String> {
    let name = &grant.name;
    let mut lines = Vec::new();
    if let Some(reason) = &grant.reason {
        lines.push(format!("{name}: {reason}. Run `brokerctl login {name}`."));
    }
    if let Some(problem) = &grant.problem {
        lines.push(format!("{name}: the login stands, but the last refresh failed: {problem}."));
    }
    if grant.unsaved {
        lines.push(format!(
            "{name}: its newest state is only in memory, because the vault cannot be \
             written. Free some space before stopping the daemon."
        ));
    }
    if !grant.wanted_scopes.is_empty() {
        lines.push(format!(
            "{name}: programs want the scopes {}. Run `brokerctl login {name}`.",
            grant.wanted_scopes.join(" ")
        ));
    }
    lines.extend(grant.programs.iter().map(|user| {
        let pid = user.pid.map(|pid| format!(" [{pid}]")).unwrap_or_default();
        format!(
            "{name}: used by {}{pid}, {} requests, last {}",
            user.program,
            user.requests,
            ago(user.last_used_at, now)
        )
    }));
    lines
}

fn other_remarks(status: &Status) -> impl Iterator<Item = String> {
    let logins = status.logins.iter().map(|login| {
        format!(
            "{}: a login to {} is pending, with {} left.",
            login.name,
            login.resource,
            span(login.expires_in)
        )
    });
    let unreadable = status.vault.unreadable.iter().map(|grant| {
        let UnreadableGrant { name, file, reason } = grant;
        format!(
            "{name}: {file} cannot be read: {reason}. A new login, or \
             `brokerctl logout {name} --forget`, sets it aside."
        )
    });
    let shares = status.shares.iter().map(|share| {
        let uids: String = share.uids.iter().map(|uid| format!(", with uid {uid}")).collect();
        let problem = share
            .problem
            .as_ref()
            .map(|problem| format!(", but not open: {problem}"))
            .unwrap_or_default();
        format!("{}: shared at {}{uids}{problem}", share.grants.join(", "), share.socket)
    });
    logins
        .chain(unreadable)
        .chain(shares)
        .chain(status.daemon.config_problem.iter().map(ToString::to_string))
}

fn footer(status: &Status) -> Vec<String> {
    let daemon = &status.daemon;
    // A shared socket tells nothing of the vault or the daemon.
    if daemon.home.is_empty() {
        return Vec::new();
    }
    let starter = daemon
        .service
        .as_ref()
        .map_or("started on demand".into(), |manager| format!("a {manager} service"));
    vec![
        format!("Vault key: {}", key_place(&status.vault)),
        format!("Daemon:    brokerd {}, process {}, {starter}", daemon.version, daemon.pid),
    ]
}

fn ago(time: Timestamp, now: Timestamp) -> String {
    format!("{} ago", span(now.saturating_sub(time)))
}
