//! What an entry for a remote server asks for, in the broker's terms.

mod mcp_remote;
mod native;

use broker_bridge::is_reserved_header;
use broker_client::proto::{DEFAULT_ACCOUNT, LoginOptions, Resource};
use http::header::{AUTHORIZATION, HeaderName, HeaderValue};

use crate::hosts::bridge::{Server, set_variable, variable};
use crate::hosts::document::Entry;

/// An entry that can be carried over whole.
#[derive(Clone, Debug)]
pub(crate) struct Remote {
    /// With the default account.
    pub(crate) server: Server,
    /// Each as `Name: value`, where the value names variables of the `env` in `rest`.
    pub(crate) headers: Vec<String>,
    pub(crate) options: LoginOptions,
    /// The host's own settings, which stay.
    pub(crate) rest: Entry,
}

/// Why an entry is left alone. It quotes no value, as that may be a secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error("`{0}` has no equivalent")]
    NoEquivalent(String),
    #[error("the value of `{0}` cannot be understood")]
    BadValue(String),
    #[error("it sends a credential of its own in `{0}`")]
    OwnCredential(String),
    #[error("`{0}` depends on a variable that only the host can fill in")]
    Variable(String),
    #[error("its URL cannot be used: {0}")]
    Url(#[from] broker_client::proto::InvalidResource),
    #[error(
        "its URL has a query, which may hold a secret and would be in the process list; \
         if it holds none, remove the entry and run `brokerctl connect URL`"
    )]
    Query,
    #[error(
        "it starts mcp-remote in an unknown way; write it as \
         `\"command\": \"npx\", \"args\": [\"mcp-remote\", URL]`"
    )]
    UnknownLaunch,
    #[error("its client is registered with a callback that the entry does not name")]
    UnknownCallback,
    #[error("it is switched off")]
    Disabled,
}

/// The server that an entry reaches without the broker.
pub(crate) fn resource(entry: &Entry) -> Option<Resource> {
    native::url(entry).or_else(|| Some(mcp_remote::arguments(entry)?.0))?.parse().ok()
}

/// Absent when the entry is for no remote server.
pub(crate) fn read(entry: &Entry) -> Option<Result<Remote, Obstacle>> {
    match (native::url(entry), mcp_remote::arguments(entry)) {
        (Some(url), _) => Some(native::read(entry, url)),
        (_, Some((url, args))) => Some(mcp_remote::read(entry, url, &args)),
        _ => mcp_remote::is_mentioned(entry).then_some(Err(Obstacle::UnknownLaunch)),
    }
}

impl Remote {
    fn new(url: &str, rest: Entry) -> Result<Self, Obstacle> {
        let url = literal("url", url)?;
        let is = |key, value: bool| rest.get(key) == Some(&value.into());
        if is("disabled", true) || is("enabled", false) {
            return Err(Obstacle::Disabled);
        }
        let server = Server { resource: url.parse()?, url, account: DEFAULT_ACCOUNT.into() };
        Ok(Self { server, headers: Vec::new(), options: LoginOptions::default(), rest })
    }

    /// Any value may be a secret, so it goes into `env`: arguments are in the process list.
    fn add_header(&mut self, name: &str, value: &str) -> Result<(), Obstacle> {
        let (name, value) = (name.trim(), value.trim());
        check_header(name, value)?;
        let is_set = |name: &str| variable(&self.rest, name).is_some();
        let is_ours = |after: &str| after.split_once('}').is_some_and(|(name, _)| is_set(name));
        // The bridge fills these in from the entry's `env`, as mcp-remote did.
        if value.contains("${") && value.split("${").skip(1).all(is_ours) {
            self.headers.push(format!("{name}: {value}"));
            return Ok(());
        }
        let word = name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let mut holder = format!("MCP_HEADER_{word}");
        while is_set(&holder) {
            holder.push('_');
        }
        set_variable(&mut self.rest, &holder, literal(name, value)?.into());
        self.headers.push(format!("{name}: ${{{holder}}}"));
        Ok(())
    }

    /// Whether part of the entry will live on only in its login.
    pub(crate) fn has_options(&self) -> bool {
        self.options != LoginOptions::default()
    }
}

/// A value that means the same to the broker as it did to the host.
fn literal(key: &str, value: &str) -> Result<String, Obstacle> {
    if value.contains("${") || value.starts_with('$') {
        return Err(Obstacle::Variable(key.into()));
    }
    Ok(value.trim().to_owned())
}

fn check_header(name: &str, value: &str) -> Result<(), Obstacle> {
    match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
        (Ok(known), _) if known == AUTHORIZATION => Err(Obstacle::OwnCredential(name.into())),
        (Ok(known), _) if is_reserved_header(&known) => Err(Obstacle::NoEquivalent(name.into())),
        (Ok(_), Ok(_)) => Ok(()),
        _ => Err(Obstacle::BadValue("header".into())),
    }
}

fn scopes(list: &str) -> Vec<String> {
    list.split_whitespace().map(str::to_owned).collect()
}

/// The callback that a client was registered with.
fn callback(host: &str, port: u16, path: &str) -> String {
    format!("http://{host}:{port}{path}")
}
