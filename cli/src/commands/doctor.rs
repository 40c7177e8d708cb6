//! `doctor`: its output holds no secret, query string, user or home folder, so it can be pasted.

use std::fmt::Display;
use std::process::ExitCode;

use broker_client::proto::text::{printable, shell_word};
use broker_client::proto::{DiagnosisRequest, ShellNetwork, VERSION};
use broker_client::{Client, Error, GrantState, Status, Target};

use super::login::OptionArgs;
use super::vault::key_place;
use crate::failure::{Failure, Outcome};
use crate::output::{date, now, print};
use crate::target::OptionalTarget;

const EXAMPLES: &str = "\
With a URL it walks discovery, without registering or logging in, and takes the flags of `login`.

Examples:
  brokerctl doctor
  brokerctl doctor https://mcp.example.com/mcp";

/// 2027-01-01. This version did not exist earlier, so an earlier clock is wrong.
const EARLIEST_TIME: u64 = 1_798_761_600;
/// Servers commonly allow this much between their clock and a signed assertion's.
const MAX_SKEW_SECS: u64 = 60;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    target: OptionalTarget,
    #[command(flatten)]
    options: OptionArgs,
}

pub(crate) async fn run(broker: &Client, args: Args) -> Outcome {
    let mut report = Report::default();
    report.fine(
        "brokerctl",
        format_args!("{VERSION}, {} {}", std::env::consts::OS, std::env::consts::ARCH),
    );
    match args.target.get() {
        Some(target) => examine_server(broker, target, args.options, &mut report).await?,
        None => examine_installation(broker, &mut report).await,
    }
    let mut text = report.lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n");
    if let Some(user) =
        directories::BaseDirs::new().filter(|user| user.home_dir().parent().is_some())
    {
        text = text
            .replace(&format!("{}{}", user.home_dir().display(), std::path::MAIN_SEPARATOR), "~/");
    }
    print(text)?;
    Ok(if report.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

#[derive(Default)]
struct Report {
    lines: Vec<String>,
    failed: bool,
}

impl Report {
    fn fine(&mut self, subject: &str, finding: impl Display) {
        self.lines.push(format!("ok    {subject:<10} {finding}"));
    }

    fn wrong(&mut self, subject: &str, failure: impl Into<Failure>) {
        let failure = failure.into();
        self.failed = true;
        self.lines.push(format!("FAIL  {subject:<10} {}", failure.message));
        self.lines.extend(failure.hint.map(|hint| format!("      {:<10} {hint}", "")));
    }
}

async fn examine_installation(broker: &Client, report: &mut Report) {
    let status = match broker.status().await {
        Ok(status) => status,
        Err(error) => return report.wrong("daemon", error),
    };
    let daemon = &status.daemon;
    report.fine("daemon", format_args!("brokerd {}, process {}", daemon.version, daemon.pid));
    report.fine("socket", broker.socket().display());
    match daemon.config_problem.clone() {
        Some(problem) => report.wrong("config", problem),
        None => report.fine("config", "no mistakes"),
    }
    match broker.check_vault().await {
        Ok(vault) => report
            .fine("keyring", format_args!("the vault can be written; key: {}", key_place(&vault))),
        Err(error) => report.wrong("keyring", error),
    }
    for grant in &status.vault.unreadable {
        report.wrong(
            "vault",
            Failure::failed(format_args!("{} cannot be read: {}", grant.file, grant.reason)),
        );
    }
    match &daemon.service {
        Some(manager) => report.fine("service", format_args!("run by {manager}")),
        None => report
            .fine("service", "none; the daemon starts on demand (see `brokerctl service install`)"),
    }
    examine_clock(&status, report);
}

fn examine_clock(status: &Status, report: &mut Report) {
    let stored = status.grants.iter().map(|grant| grant.refreshed_at.unwrap_or(grant.logged_in_at));
    let latest = stored.fold(EARLIEST_TIME, u64::max);
    if now() + MAX_SKEW_SECS < latest {
        let message = format!("it reads {}, but {} has already passed", date(now()), date(latest));
        report.wrong(
            "clock",
            Failure::failed(message)
                .with_hint("set the clock; certificates and signed assertions depend on it"),
        );
    } else {
        report.fine(
            "clock",
            format_args!("{}; give a URL to compare it with a server's", date(now())),
        );
    }
}

async fn examine_server(
    broker: &Client,
    target: Target,
    options: OptionArgs,
    report: &mut Report,
) -> Result<(), Failure> {
    let request = DiagnosisRequest {
        target: target.target.clone(),
        account: target.account.clone(),
        options: options.read()?,
        shell: Some(ShellNetwork::from_env()),
    };
    let diagnosis = broker.diagnose(&request).await?;
    report.lines.extend(diagnosis.steps.iter().map(|step| format!("      {step}")));
    match diagnosis.clock_skew {
        Some(skew) if skew.unsigned_abs() > MAX_SKEW_SECS => {
            report.wrong("clock", Failure::failed(format_args!("{skew:+} s from the server's")));
        }
        Some(skew) => report.fine("clock", format_args!("{skew:+} s from the server's")),
        None => {}
    }
    examine_grant(broker, &target, report).await;
    match diagnosis.problem {
        Some(problem) => report.wrong("discovery", problem),
        None => {
            // A query may hold a key.
            let shown = match target.target.split_once('?') {
                Some((base, _)) => format!("{base}?QUERY"),
                None => target.target,
            };
            let account =
                target.account.map(|account| format!(" --account {}", shell_word(&account)));
            let flags: String = account
                .into_iter()
                .chain(diagnosis.flags.iter().map(|flag| format!(" {flag}")))
                .collect();
            report.lines.extend([
                String::new(),
                format!("To log in: brokerctl login {}{flags}", shell_word(shown.trim())),
            ]);
        }
    }
    Ok(())
}

async fn examine_grant(broker: &Client, target: &Target, report: &mut Report) {
    let grants = broker.status_of(target.clone()).await.map(|status| status.grants);
    for grant in grants.unwrap_or_default() {
        if grant.state == GrantState::Required {
            let reason = grant.reason.unwrap_or_default();
            report.wrong(
                "grant",
                Failure::failed(format_args!("{} needs a login: {reason}", grant.name)),
            );
            continue;
        }
        report.fine("grant", format_args!("{} is authorized", grant.name));
        let _: Option<Error> = None;
    }
}
