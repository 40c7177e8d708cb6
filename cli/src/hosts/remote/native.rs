//! Entries with a URL, which the host calls itself.

use serde_json::Value;

use super::{Obstacle, Remote, callback, literal, scopes};
use crate::hosts::bridge::{URL_KEYS, url_of};
use crate::hosts::document::Entry;

/// Settings that hosts apply to stdio servers too.
const FOR_ANY_TRANSPORT: [&str; 21] = [
    "alwaysAllow",
    "alwaysLoad",
    "autoApprove",
    "default_tools_approval_mode",
    "description",
    "disabled",
    "disabledTools",
    "disabled_tools",
    "enabled",
    "enabled_tools",
    "excludeTools",
    "gallery",
    "includeTools",
    "required",
    "source",
    "startup_timeout_sec",
    "timeout",
    "tool_timeout_sec",
    "tools",
    "trust",
    "version",
];
const TRANSPORTS: [&str; 4] = ["http", "sse", "streamable-http", "streamableHttp"];

pub(super) fn url(entry: &Entry) -> Option<&str> {
    url_of(entry).filter(|_| !entry.contains_key("command"))
}

pub(super) fn read(entry: &Entry, url: &str) -> Result<Remote, Obstacle> {
    let (kept, moved): (Entry, Entry) =
        entry.clone().into_iter().partition(|(key, _)| FOR_ANY_TRANSPORT.contains(&key.as_str()));
    let mut remote = Remote::new(url, kept)?;
    // No name tells whether a parameter is secret.
    if remote.server.url.split_once('?').is_some_and(|(_, query)| !query.is_empty()) {
        return Err(Obstacle::Query);
    }
    for (key, value) in &moved {
        match (key.as_str(), value) {
            (key, _) if URL_KEYS.contains(&key) => {}
            ("env", Value::Object(env)) if env.is_empty() => {}
            ("args", Value::Array(args)) if args.is_empty() => {}
            ("type", Value::String(transport)) if TRANSPORTS.contains(&transport.as_str()) => {
                remote.rest.insert(key.clone(), value.clone());
            }
            ("headers" | "http_headers", Value::Object(headers)) => {
                for (name, value) in headers {
                    remote.add_header(name, &string(name, value)?)?;
                }
            }
            ("bearer_token_env_var" | "bearer_token", _) => {
                return Err(Obstacle::OwnCredential(key.clone()));
            }
            ("oauth" | "auth", Value::Object(settings)) => {
                settings.iter().try_for_each(|(key, value)| oauth(&mut remote, key, value))?;
            }
            ("scopes" | "oauth_resource", _) => oauth(&mut remote, key, value)?,
            _ => return Err(Obstacle::NoEquivalent(key.clone())),
        }
    }
    if remote.options.client_id.is_some() && remote.options.redirect_uri.is_none() {
        return Err(Obstacle::UnknownCallback);
    }
    Ok(remote)
}

/// One OAuth setting, in any host's spelling.
fn oauth(remote: &mut Remote, key: &str, value: &Value) -> Result<(), Obstacle> {
    let options = &mut remote.options;
    match (key.to_lowercase().replace('_', "").as_str(), value) {
        ("enabled", Value::Bool(true)) => {}
        ("clientid", _) => options.client_id = Some(string(key, value)?),
        ("clientsecret", _) => options.client_secret = Some(string(key, value)?.into()),
        ("authorizationurl", _) => options.authorization_endpoint = Some(string(key, value)?),
        ("tokenurl", _) => options.token_endpoint = Some(string(key, value)?),
        ("redirecturi", _) => options.redirect_uri = Some(string(key, value)?),
        ("oauthresource", _) => options.resource = Some(string(key, value)?),
        ("scopes", Value::Array(list)) => {
            let list = list.iter().map(|scope| string(key, scope));
            options.scopes = Some(list.collect::<Result<_, _>>()?);
        }
        ("scopes", _) => options.scopes = Some(scopes(&string(key, value)?)),
        ("callbackport", _) => {
            let port = value.as_u64().and_then(|port| port.try_into().ok());
            let port = port.ok_or_else(|| Obstacle::BadValue(key.into()))?;
            options.redirect_uri = Some(callback("localhost", port, "/callback"));
        }
        _ => return Err(Obstacle::NoEquivalent(key.into())),
    }
    Ok(())
}

fn string(key: &str, value: &Value) -> Result<String, Obstacle> {
    literal(key, value.as_str().ok_or_else(|| Obstacle::BadValue(key.into()))?)
}
