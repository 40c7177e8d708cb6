//! `doctor`: its output holds no secret, query string, user or home folder, so it can be pasted.

use std::fmt::Display;
use std::path::MAIN_SEPARATOR;

use broker_bridge::ServerSummary;
use broker_client::Home;
use broker_client::proto::platform::service;
use broker_client::proto::text::{printable, shell_word};
use broker_client::proto::{DiagnosisRequest, LoginOptions, ShellNetwork, VERSION};
use broker_client::{Client, GrantStatus, Status, Target};

use super::login::OptionArgs;
use super::vault::key_place;
use crate::failure::{Exit, Failure, Outcome, verdict};
use crate::hosts::probe::is_named_as_mcp;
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

pub(super) async fn run(broker: &Client, args: Args) -> Outcome {
    let mut report = Report::default();
    report.fine(
        "brokerctl",
        format_args!("{VERSION}, {} {}", std::env::consts::OS, std::env::consts::ARCH),
    );
    match args.target.get() {
        Some(target) => examine_server(broker, target, args.options.read()?, &mut report).await,
        None => examine_installation(broker, &mut report).await,
    }
    verdict(report.failed.then_some(Exit::Failed), print(report.safe_to_paste()))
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

    fn neutral(&mut self, subject: &str, finding: impl Display) {
        self.lines.push(format!("-     {subject:<10} {finding}"));
    }

    fn wrong(&mut self, subject: &str, failure: impl Into<Failure>) {
        let failure = failure.into();
        self.failed = true;
        self.lines.push(format!("FAIL  {subject:<10} {}", failure.message));
        self.lines.extend(failure.hint.map(|hint| format!("      {:<10} {hint}", "")));
    }

    fn safe_to_paste(&self) -> String {
        let lines: Vec<_> = self.lines.iter().map(|line| mask_urls(&printable(line))).collect();
        let text = lines.join("\n");
        match directories::BaseDirs::new() {
            Some(user) if user.home_dir().parent().is_some() => {
                text.replace(&format!("{}{MAIN_SEPARATOR}", user.home_dir().display()), "~/")
            }
            _ => text,
        }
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
        None if service::record(&Home::at(&daemon.home)).exists() => {
            let failure = Failure::failed("it is installed, but is not what runs this daemon");
            report.wrong("service", failure.with_hint("run `brokerctl service install` again"));
        }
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
    options: LoginOptions,
    report: &mut Report,
) {
    let has_flags = options != LoginOptions::default();
    let request = DiagnosisRequest {
        target: target.target.clone(),
        account: target.account.clone(),
        options,
        shell: Some(ShellNetwork::from_env()),
    };
    let diagnosis = match broker.diagnose(&request).await {
        Ok(diagnosis) => diagnosis,
        Err(error) => return report.wrong("discovery", error),
    };
    report.lines.extend(diagnosis.steps.iter().map(|step| format!("      {step}")));
    match diagnosis.clock_skew {
        Some(skew) if skew.unsigned_abs() > MAX_SKEW_SECS => {
            report.wrong("clock", Failure::failed(format_args!("{skew:+} s from the server's")));
        }
        Some(skew) => report.fine("clock", format_args!("{skew:+} s from the server's")),
        None => {}
    }
    let grants = broker.status_of(target.clone()).await.map(|status| status.grants);
    for grant in grants.unwrap_or_default() {
        examine_grant(broker, grant, report).await;
    }
    if let Some(problem) = diagnosis.problem {
        return report.wrong("discovery", problem);
    }
    let mut words = vec![shell_word(target.target.trim()).into_owned()];
    if let Some(account) = &target.account {
        words.push(format!("--account {}", shell_word(account)));
    }
    words.extend(diagnosis.flags);
    // Those flags are not repeated, since they may name a person or a client.
    let how =
        if has_flags { "To log in, add the flags that you gave here to" } else { "To log in" };
    report.lines.extend([String::new(), format!("{how}: brokerctl login {}", words.join(" "))]);
}

async fn examine_grant(broker: &Client, grant: GrantStatus, report: &mut Report) {
    let name = &grant.name;
    if let Some(reason) = grant.reason {
        return report
            .wrong("grant", Failure::failed(format_args!("{name} needs a login: {reason}")));
    }
    report.fine("grant", format_args!("{name} is authorized"));
    match broker_bridge::probe(broker, &name.as_str().into()).await {
        Ok(ServerSummary { name, version, revision, tools }) => {
            let tools = tools.unwrap_or_default();
            report.fine(
                "handshake",
                format_args!("{name} {version}, MCP {revision}, {tools} tool(s)"),
            );
        }
        Err(fault) if fault.is_login_required() || is_named_as_mcp(&grant.resource) => {
            report.wrong("handshake", Failure::failed(fault))
        }
        Err(fault) => report
            .neutral("handshake", format_args!("none, which only an MCP server needs: {fault}")),
    }
}

/// Masks the parts of each URL in `line` where servers put keys: the query, the fragment, the user,
/// and long segments of the path.
fn mask_urls(line: &str) -> String {
    let mask = |word: &str| {
        let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
        let (rest, punctuation) =
            rest.split_at(rest.trim_end_matches(['\'', '"', '`', ')', ',', ':', ';', '.']).len());
        let address = rest.split(['?', '#']).next().unwrap_or_default();
        let query = if rest[address.len()..].starts_with('?') { "?QUERY" } else { "" };
        let mut segments = address.split('/');
        let host = segments.next().and_then(|host| host.rsplit('@').next());
        let segments = segments.map(|segment| if may_be_key(segment) { "KEY" } else { segment });
        let address = host.into_iter().chain(segments).collect::<Vec<_>>().join("/");
        format!("{scheme}://{address}{query}{punctuation}")
    };
    line.split(' ').map(mask).collect::<Vec<_>>().join(" ")
}

/// A UUID is left, since it names a tenant or a connection and the report is of little use without
/// it.
fn may_be_key(segment: &str) -> bool {
    let is_uuid = segment.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    segment.len() >= 24
        && segment.contains(|c: char| c.is_ascii_digit())
        && !is_uuid
        && !is_phrase(segment)
}

/// Plain words with one short version or year among them, such as `knowledge-base-v2`.
fn is_phrase(segment: &str) -> bool {
    let is_word =
        |part: &&str| part.len() <= 16 && part.bytes().all(|byte| byte.is_ascii_lowercase());
    let others: Vec<_> = segment.split(['-', '_']).filter(|part| !is_word(part)).collect();
    matches!(others[..], [only] if only.len() <= 4)
}
