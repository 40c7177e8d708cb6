//! The pre-flight for jobs that nobody watches. It opens no browser and prints no token.

use broker_client::proto::text::printable;
use broker_client::{Client, Error, ErrorCode, Target, TokenRequest};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::failure::{Exit, Failure, Outcome, verdict};
use crate::output::{print, print_json};

const EXAMPLES: &str = "\
It gets a token for each target, or for every login, and tries a write to the vault.

Exit codes: 0 all is well, 2 usage, 3 a person has to log in, 4 try again later, 1 anything else.

Examples:
  brokerctl check
  brokerctl check linear github --min-ttl 600 && ./nightly.sh";

/// With several faults, the one that is least likely to pass by itself sets the exit code.
const WORST_FIRST: [Exit; 4] = [Exit::Usage, Exit::Failed, Exit::LoginRequired, Exit::TryLater];

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A grant's name, or its URL [default: all]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// The account's label, for the targets that are URLs
    #[arg(long, value_name = "LABEL", requires = "targets")]
    account: Option<String>,
    /// The life that each token must have left
    #[arg(long, value_name = "SECONDS")]
    min_ttl: Option<u64>,
    /// A scope that each login must have
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

type Finding = Result<(), Failure>;

pub(super) async fn run(broker: &Client, args: Args) -> Outcome {
    let vault: Finding = broker.check_vault().await.map(drop).map_err(Failure::from);
    let targets = match &args.targets[..] {
        [] if vault.is_ok() => every_name(broker).await?,
        [] => every_name(broker).await.unwrap_or_default(),
        targets => targets.to_vec(),
    };
    let findings = join_all(targets.iter().map(|target| check(broker, target, &args))).await;

    let faults: Vec<Exit> =
        findings.iter().chain([&vault]).filter_map(|it| Some(it.as_ref().err()?.exit)).collect();
    let exit = WORST_FIRST.into_iter().find(|exit| faults.contains(exit));
    let shown = match args.json {
        true => show_json(&vault, &targets, &findings),
        false => show(vault, &targets, findings),
    };
    verdict(exit, shown)
}

async fn every_name(broker: &Client) -> Result<Vec<String>, Failure> {
    let status = broker.status().await?;
    let unreadable = status.vault.unreadable.into_iter().map(|grant| grant.name);
    let names: Vec<_> = status.grants.into_iter().map(|it| it.name).chain(unreadable).collect();
    if names.is_empty() {
        return Err(Failure::new(Exit::LoginRequired, "there is no login to check")
            .with_hint("run `brokerctl login URL`"));
    }
    Ok(names)
}

async fn check(broker: &Client, target: &str, args: &Args) -> Finding {
    let mut target = Target::from(target);
    target.account = args.account.clone().filter(|_| target.is_url());
    let request = TokenRequest {
        min_ttl: args.min_ttl,
        scopes: args.scopes.clone(),
        ..target.clone().into()
    };
    match broker.token(request).await {
        Ok(_) => Ok(()),
        Err(refusal) if is_only_withheld(broker, target, &refusal).await? => Ok(()),
        Err(refusal) => Err(refusal.into()),
    }
}

/// The daemon withholds a token that is bound to a key, but only once it has one with the scopes
/// and life that were asked for. A shared socket, which names no home, refuses without looking.
async fn is_only_withheld(broker: &Client, target: Target, refusal: &Error) -> Result<bool, Error> {
    if refusal.code() != Some(ErrorCode::Forbidden) {
        return Ok(false);
    }
    let status = broker.status_of(target).await?;
    Ok(!status.daemon.home.is_empty() && status.grants.iter().any(|grant| grant.dpop))
}

fn show(vault: Finding, targets: &[String], findings: Vec<Finding>) -> Result<(), Failure> {
    let names = ["the vault"].into_iter().chain(targets.iter().map(String::as_str));
    let mut printed = Ok(());
    for (name, finding) in names.zip([vault].into_iter().chain(findings)) {
        match finding {
            Ok(()) => printed = printed.and(print(format_args!("{}: ok", printable(name)))),
            Err(failure) => {
                Failure { message: format!("{name}: {}", failure.message), ..failure }.report();
            }
        }
    }
    printed
}

fn show_json(vault: &Finding, targets: &[String], findings: &[Finding]) -> Result<(), Failure> {
    let describe = |finding: &Finding| match finding {
        Ok(()) => json!({"state": "ok"}),
        Err(Failure { exit, message, hint }) => {
            let state = match exit {
                Exit::LoginRequired => "login_required",
                Exit::TryLater => "try_later",
                _ => "failed",
            };
            json!({"state": state, "message": message, "hint": hint})
        }
    };
    let targets = targets.iter().zip(findings).map(|(target, finding)| {
        let mut described = describe(finding);
        described["target"] = target.as_str().into();
        described
    });
    print_json(&json!({"vault": describe(vault), "targets": targets.collect::<Value>()}))
}
