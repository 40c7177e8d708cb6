//! Entries that run `mcp-remote URL [port] [flags]`.

use std::path::Path;

use broker_client::proto::{Flow, LoginOptions};
use serde_json::Value;

use super::{Obstacle, Remote, callback, literal, scopes};
use crate::hosts::bridge::{command_line, program_name};
use crate::hosts::document::Entry;
use crate::input::read_secret;

/// The words that may stand before the package's name.
const LAUNCHERS: [&str; 12] =
    ["npx", "bunx", "pnpx", "pnpm", "yarn", "dlx", "cmd", "/c", "-y", "--yes", "-q", "--quiet"];
/// These tune mcp-remote's own logs and negotiation, which the bridge does for itself.
const NEEDLESS: [&str; 4] = ["--debug", "--silent", "--allow-http", "--disable-cookies"];
const NEEDLESS_WITH_VALUE: [&str; 3] = ["--transport", "--protocol", "--auth-timeout"];
/// Variables that change whom mcp-remote trusts, its route, or whose login it uses.
const TELLING_VARIABLES: [&str; 3] =
    ["NODE_EXTRA_CA_CERTS", "NODE_TLS_REJECT_UNAUTHORIZED", "MCP_REMOTE_CONFIG_DIR"];
/// A URL after one of these is not the server's.
const TAKING_A_URL: [&str; 4] =
    ["--resource", "--authorization-server", "--token-endpoint", "--client-metadata-url"];

/// The URL, and the other arguments.
pub(super) fn arguments(entry: &Entry) -> Option<(&str, Vec<&str>)> {
    let is_launcher = |word: &&str| {
        LAUNCHERS.contains(&word.to_lowercase().as_str())
            || LAUNCHERS.contains(&program_name(word).as_str())
    };
    let mut words = command_line(entry)?.into_iter().skip_while(is_launcher);
    // A scoped package is someone's fork, and may take other flags.
    words.next().filter(|word| !word.starts_with('@') && is_package(word))?;
    let mut args: Vec<&str> = words.collect();
    let is_url = |pair: &[&str]| {
        let scheme = pair[1].split_once("://").map(|(scheme, _)| scheme.trim().to_lowercase());
        matches!(scheme.as_deref(), Some("http" | "https")) && !TAKING_A_URL.contains(&pair[0])
    };
    let at = if args.first()?.starts_with('-') { args.windows(2).position(is_url)? + 1 } else { 0 };
    Some((args.remove(at), args))
}

/// Whether the package is named anywhere in the command, such as in one string for a shell.
pub(super) fn is_mentioned(entry: &Entry) -> bool {
    fn mentions(value: &Value) -> bool {
        match value {
            Value::String(text) => text.split_whitespace().any(is_package),
            Value::Array(items) => items.iter().any(mentions),
            Value::Object(nested) => nested.values().any(mentions),
            _ => false,
        }
    }
    ["command", "args"].into_iter().filter_map(|key| entry.get(key)).any(mentions)
}

fn is_package(word: &str) -> bool {
    !word.contains("://") && program_name(word).split('@').next() == Some("mcp-remote")
}

pub(super) fn read(entry: &Entry, url: &str, args: &[&str]) -> Result<Remote, Obstacle> {
    let mut remote = Remote::new(url, entry.clone())?;
    let env = entry.get("env").unwrap_or(&Value::Null);
    if let Some(name) = TELLING_VARIABLES.into_iter().find(|name| env.get(name).is_some()) {
        return Err(Obstacle::NoEquivalent(name.into()));
    }
    let (mut args, mut port, mut headers) = (args.iter().copied(), None, Vec::new());
    let (mut host, mut path) = ("localhost".to_owned(), "/oauth/callback".to_owned());
    let options = &mut remote.options;
    while let Some(flag) = args.next() {
        let mut raw = || args.next().ok_or_else(|| Obstacle::BadValue(flag.into()));
        let mut value = || literal(flag, raw()?);
        match flag {
            _ if NEEDLESS.contains(&flag) => {}
            _ if NEEDLESS_WITH_VALUE.contains(&flag) => drop(raw()?),
            _ if let (None, Ok(number)) = (port, flag.parse()) => port = Some(number),
            "--header" => {
                let pair = raw()?.split_once(':').ok_or_else(|| Obstacle::BadValue(flag.into()))?;
                headers.push(pair);
            }
            "--host" => host = value()?,
            "--callback-path" => path = value()?,
            "--resource" => options.resource = Some(value()?),
            "--disable-resource-parameter" => options.no_resource = true,
            "--authorization-server" => options.issuer = Some(value()?),
            "--token-endpoint" => options.token_endpoint = Some(value()?),
            "--client-metadata-url" => options.client_metadata_url = Some(value()?),
            "--client-credentials" => options.flow = Some(Flow::ClientCredentials),
            "--device-code" => options.flow = Some(Flow::Device),
            "--use-id-token" => options.id_token = true,
            "--authorize-param" => {
                let pair = value()?;
                let pair = pair.split_once('=').ok_or_else(|| Obstacle::BadValue(flag.into()))?;
                options.params.insert(pair.0.into(), pair.1.into());
            }
            "--static-oauth-client-info" | "--static-oauth-client-metadata" => {
                client(options, &json_argument(flag, raw()?)?, env)?;
            }
            _ if flag.starts_with("--") => {
                return Err(Obstacle::NoEquivalent(flag.split('=').take(1).collect()));
            }
            _ => return Err(Obstacle::BadValue("args".into())),
        }
    }
    // A client that was registered beforehand is tied to its callback. Any other gets ours.
    if options.client_id.is_some() || options.client_metadata_url.is_some() {
        let uses_browser = options.flow.is_none();
        options.redirect_uri = port.filter(|_| uses_browser).map(|at| callback(&host, at, &path));
        if uses_browser && port.is_none() {
            return Err(Obstacle::UnknownCallback);
        }
    }
    headers.into_iter().try_for_each(|(name, value)| remote.add_header(name, value))?;
    Ok(remote)
}

/// JSON, or `@` and a file that holds it.
fn json_argument(flag: &str, argument: &str) -> Result<Entry, Obstacle> {
    let parsed = match argument.strip_prefix('@').map(Path::new) {
        Some(file) if file.is_absolute() && file.is_file() => {
            read_secret(file).ok().and_then(|text| serde_json::from_str(text.expose()).ok())
        }
        _ => serde_json::from_str(argument).ok(),
    };
    parsed.ok_or_else(|| Obstacle::BadValue(flag.into()))
}

fn client(options: &mut LoginOptions, fields: &Entry, env: &Value) -> Result<(), Obstacle> {
    for (key, value) in fields {
        let text = || {
            let text = value.as_str().ok_or_else(|| Obstacle::BadValue(key.clone()))?;
            let variable = text.strip_prefix("${").and_then(|name| name.strip_suffix('}'));
            literal(key, variable.and_then(|name| env.get(name)?.as_str()).unwrap_or(text))
        };
        match key.as_str() {
            "client_id" => options.client_id = Some(text()?),
            "client_secret" => options.client_secret = Some(text()?.into()),
            "scope" => options.scopes = Some(scopes(&text()?)),
            _ => return Err(Obstacle::NoEquivalent(key.clone())),
        }
    }
    Ok(())
}
