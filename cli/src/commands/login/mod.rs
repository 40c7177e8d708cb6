//! `login`: the only command that opens a browser.

mod browser;
mod options;
mod platform;
mod wait;

use broker_client::proto::text::printable;
use broker_client::proto::{LoginOutcome, ShellNetwork};
use broker_client::{
    Client, Error, GrantState, GrantStatus, LoginRequest, LoginStep, PendingLogin,
};
use tokio::signal::ctrl_c;

pub(super) use self::options::OptionArgs;
use super::status;
use crate::failure::{DONE, Failure, Outcome, verdict};
use crate::output::{note, print_json};
use crate::target::OptionalTarget;

const EXAMPLES: &str = "\
A grant remembers its options, so logging in again needs only its name.

Examples:
  brokerctl login https://mcp.example.com/mcp
  brokerctl login https://mcp.example.com/mcp --account work --name work
  brokerctl login https://api.example.com --issuer https://id.example.com --client-id app --device
  brokerctl login --needed";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("which").args(["target", "needed"]).required(true))]
pub(crate) struct Args {
    #[command(flatten)]
    target: OptionalTarget,
    /// Log in to each grant that needs it, in turn, with the options that it has
    #[arg(long, conflicts_with_all = ["account", "name", "paste"])]
    needed: bool,
    /// The grant's name [default: from the host]
    #[arg(long)]
    name: Option<String>,
    /// Log in by pasting the redirect; this joins a pending login, such as an MCP host's
    #[arg(long, conflicts_with = "flow")]
    paste: bool,
    /// Accept a login that cannot be renewed in place of one that can
    #[arg(long)]
    force: bool,
    /// Print the stored grant as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: OptionArgs,
}

/// Why a login did not succeed.
pub(super) enum Unfinished {
    /// By Ctrl-C, after which no other login may begin.
    Interrupted,
    Failed(Failure),
}

impl From<Error> for Unfinished {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

impl From<Unfinished> for Failure {
    fn from(unfinished: Unfinished) -> Self {
        match unfinished {
            Unfinished::Interrupted => Self::failed("the login was cancelled"),
            Unfinished::Failed(failure) => failure,
        }
    }
}

/// Whether to open a browser on this machine.
#[derive(Clone, Copy)]
enum Browser {
    Open,
    Elsewhere,
}

impl Browser {
    fn usual() -> Self {
        if browser::is_within_reach() { Self::Open } else { Self::Elsewhere }
    }
}

pub(super) async fn run(broker: &Client, args: Args) -> Outcome {
    if args.needed && !args.options.suit_any_grant() {
        let message = "--needed takes no option for one server or client: every grant would get it";
        return Err(Failure::usage(message).with_hint(
            "give those to `brokerctl login NAME`; --browser, --no-browser and --device may stay",
        ));
    }
    let browser = if args.options.browser {
        Browser::Open
    } else if args.options.no_browser || args.paste {
        Browser::Elsewhere
    } else {
        Browser::usual()
    };
    let request = LoginRequest {
        name: args.name,
        join: args.paste,
        force: args.force,
        options: args.options.read()?,
        ..LoginRequest::default()
    };
    let show = |outcome: LoginOutcome| if args.json { print_json(&outcome.grant) } else { Ok(()) };
    if let Some(target) = args.target.get() {
        let request = LoginRequest { target: target.target, account: target.account, ..request };
        show(attend(broker, request, browser).await?)?;
        return DONE;
    }

    let needed = in_need(broker).await?;
    if needed.is_empty() {
        note("No login is needed.");
    }
    let (mut fault, mut shown) = (None, Ok(()));
    for grant in needed {
        match attend(broker, LoginRequest { target: grant.name, ..request.clone() }, browser).await
        {
            Ok(outcome) => shown = shown.and(show(outcome)),
            Err(Unfinished::Interrupted) => return Err(Unfinished::Interrupted.into()),
            Err(Unfinished::Failed(failure)) => fault = Some(failure.report()),
        }
    }
    verdict(fault, shown)
}

/// Runs one login in this terminal, as `brokerctl login` does.
pub(super) async fn log_in(
    broker: &Client,
    request: LoginRequest,
) -> Result<LoginOutcome, Unfinished> {
    attend(broker, request, Browser::usual()).await
}

async fn in_need(broker: &Client) -> Result<Vec<GrantStatus>, Failure> {
    let mut grants = status::of_open_vault(broker).await?.grants;
    grants.retain(|grant| grant.state == GrantState::Required || !grant.wanted_scopes.is_empty());
    Ok(grants)
}

async fn attend(
    broker: &Client,
    mut request: LoginRequest,
    browser: Browser,
) -> Result<LoginOutcome, Unfinished> {
    request.shell = Some(ShellNetwork::from_env());
    request.prefer_device = matches!(browser, Browser::Elsewhere) && !request.join;
    let mut interrupt = std::pin::pin!(ctrl_c());
    let login = tokio::select! {
        biased;
        _ = &mut interrupt => return Err(Unfinished::Interrupted),
        login = broker.start_login(request) => login?,
    };
    login.notes.iter().for_each(note);
    let ended = tokio::select! {
        outcome = broker.wait_login(&login.id) => Ok(outcome),
        failure = guide(broker, &login, browser) => Err(Unfinished::Failed(failure)),
        _ = interrupt => Err(Unfinished::Interrupted),
    };
    match ended {
        Ok(outcome) => Ok(announce(outcome?)),
        Err(unfinished) => {
            if let Err(error) = broker.cancel_login(&login.id).await {
                note(printable(&format!("The daemon may keep this login pending: {error}")));
            }
            Err(unfinished)
        }
    }
}

/// Tells the person what to do. It returns only when the login cannot go on.
async fn guide(broker: &Client, login: &PendingLogin, browser: Browser) -> Failure {
    let resource = &login.resource;
    match &login.step {
        Some(LoginStep::Browser { url, paste }) => {
            if !login.scopes.is_empty() {
                note(format_args!("Asking for: {}", printable(&login.scopes.join(" "))));
            }
            note(format_args!("To log in to {resource}, open this address:\n\n  {url}\n"));
            if let Browser::Open = browser {
                browser::open(url.clone());
            }
            match browser {
                Browser::Open if !paste => wait::count_down(login).await,
                _ => wait::relay_pastes(broker, login, *paste).await,
            }
        }
        Some(LoginStep::Device { url, user_code, url_with_code }) => {
            note(format_args!(
                "To log in to {resource}, open {url} on any device and enter this \
                 code:\n\n  {user_code}\n"
            ));
            if let Some(url) = url_with_code {
                note(format_args!("Or open {url}"));
            }
            wait::count_down(login).await
        }
        Some(LoginStep::None) | None => std::future::pending().await,
    }
}

fn announce(outcome: LoginOutcome) -> LoginOutcome {
    let grant = &outcome.grant;
    let user =
        grant.user.as_deref().map(|user| format!(" as {}", printable(user))).unwrap_or_default();
    note(format_args!(
        "Logged in to {}{user}. The grant's name is {}.",
        grant.resource, grant.name
    ));
    outcome.notes.iter().for_each(note);
    outcome
}
