use std::time::Duration;

use broker_bridge::{Options, is_reserved_header};
use broker_client::proto::parse_web_url;
use broker_client::{Client, Home, Target};
use http::{HeaderMap, HeaderValue};

use super::request::parse_header;
use crate::failure::{DONE, Failure, Outcome};
use crate::target::TargetArgs;

const EXAMPLES: &str = "\
An MCP host runs this as a stdio server. `brokerctl connect` writes the host's settings.

Examples:
  brokerctl mcp https://mcp.example.com/mcp
  brokerctl mcp example --header 'X-Tenant: ${TENANT}'";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// A header to send with every request; ${VAR} in its value is read from the environment
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// The longest that one request may take
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

pub(super) async fn run(broker: &Client, args: Args) -> Outcome {
    let target = Target::from(args.target);
    if target.is_url() {
        parse_web_url(&target.target)
            .map_err(|error| Failure::usage(format_args!("the URL cannot be used: {error}")))?;
    }
    let options = Options {
        target,
        headers: parse_headers(&args.headers)?,
        home: Home::locate().ok(),
        timeout: Duration::from_secs(args.timeout.into()),
    };
    let relayed = broker_bridge::run(broker, options).await;
    relayed
        .map_err(|error| Failure::failed(format_args!("cannot use stdin or stdout: {error}")))?;
    DONE
}

/// Errors leave out the values, which may be secrets.
fn parse_headers(given: &[String]) -> Result<HeaderMap, Failure> {
    let mut headers = HeaderMap::new();
    for header in given {
        let (name, value) = parse_header(header)?;
        if is_reserved_header(&name) {
            return Err(Failure::usage(format_args!("the bridge sets the {name} header itself")));
        }
        let value = expand(&String::from_utf8_lossy(value.as_bytes()))?;
        let value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| {
            Failure::usage(format_args!("a variable in {name} holds a control character"))
        })?;
        headers.try_append(name, value).map_err(Failure::usage)?;
    }
    Ok(headers)
}

/// Replaces each `${VAR}`. What a variable holds is not expanded again.
fn expand(mut text: &str) -> Result<String, Failure> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        let unclosed = || Failure::usage("a `${` in a header has no closing `}`");
        let (variable, after) = rest.split_once('}').ok_or_else(unclosed)?;
        let value = std::env::var(variable).map_err(|_| {
            Failure::usage(format_args!("a header names the variable {variable}, which is not set"))
                .with_hint("set it under `env` in the host's entry for this server")
        })?;
        expanded.extend([before, value.trim()]);
        text = after;
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, FromArgMatches};

    use super::*;
    use crate::hosts::bridge::target_in;

    #[test]
    fn no_flag_hides_the_target_in_a_hosts_entry() {
        let mut command = Args::augment_args(clap::Command::new("mcp").no_binary_name(true));
        command = command.disable_help_flag(true);
        command.build();
        for arg in command.get_arguments() {
            let longs = arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default());
            let shorts = arg.get_short_and_visible_aliases().unwrap_or_default();
            let shorts = shorts.into_iter().map(|short| format!("-{short}"));
            for flag in longs.map(|long| format!("--{long}")).chain(shorts) {
                let value = arg.get_action().takes_values().then_some("1");
                let words: Vec<&str> = [&*flag].into_iter().chain(value).chain(["work"]).collect();
                let matches = command.clone().try_get_matches_from(&words).unwrap();
                let parsed = Args::from_arg_matches(&matches);
                assert_eq!(target_in(&words), parsed.unwrap().target.into(), "{flag}");
            }
        }
    }
}
