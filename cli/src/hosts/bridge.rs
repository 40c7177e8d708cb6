//! The entry that makes a host start `brokerctl mcp`.

use std::path::Path;

use broker_client::proto::{DEFAULT_ACCOUNT, Resource};
use broker_client::{Home, Target};
use serde_json::Value;

use super::catalog::Layout;
use super::document::Entry;
use crate::failure::Failure;
use crate::input::absolute;
use crate::install_path::install_path;

/// Hosts start servers with a bare environment, so an entry carries whichever of these is set.
pub(super) const VARIABLES: [&str; 2] = [Home::VARIABLE, "BROKER_SOCKET"];
/// What hosts call a remote server's address. Of several, the first counts.
pub(super) const URL_KEYS: [&str; 3] = ["httpUrl", "serverUrl", "url"];

/// A remote server and the account to use there. Unlike a grant's name, these outlast a rename.
#[derive(Clone, Debug)]
pub(crate) struct Server {
    /// As it was written, since some servers mind a trailing `/`.
    pub(crate) url: String,
    pub(crate) resource: Resource,
    pub(crate) account: String,
}

impl PartialEq for Server {
    fn eq(&self, other: &Self) -> bool {
        self.resource == other.resource && self.account == other.account
    }
}

impl Server {
    pub(crate) fn of(target: &Target) -> Result<Self, Failure> {
        let resource = target
            .target
            .parse()
            .map_err(|error| Failure::usage(format_args!("the URL cannot be used: {error}")))?;
        let account = target.account.as_deref().unwrap_or(DEFAULT_ACCOUNT).trim().to_lowercase();
        Ok(Self { url: target.target.trim().to_owned(), resource, account })
    }

    pub(crate) fn of_grant(grant: &broker_client::GrantStatus) -> Option<Self> {
        Self::of(&Target::from(grant.url.as_str()).with_account(&grant.account)).ok()
    }

    pub(crate) fn target(&self) -> Target {
        Target::from(self.url.as_str()).with_account(&self.account)
    }
}

/// How a host starts this installation's bridge.
#[derive(Debug)]
pub(crate) struct Bridge {
    command: String,
    env: Entry,
}

impl Bridge {
    pub(crate) fn locate() -> Result<Self, Failure> {
        let mut env = Entry::new();
        for name in VARIABLES {
            if let Some(path) = std::env::var_os(name).filter(|path| !path.is_empty()) {
                env.insert(name.into(), absolute(Path::new(&path))?.into());
            }
        }
        Ok(Self { command: absolute(&install_path()?)?, env })
    }

    /// Makes `entry` start the bridge. Its other settings stay.
    pub(crate) fn entry(
        &self,
        mut entry: Entry,
        layout: Layout,
        target: &Target,
        headers: &[String],
    ) -> Entry {
        let mut args = vec!["mcp", &target.target];
        if let Some(account) = target.account.as_deref().filter(|label| *label != DEFAULT_ACCOUNT) {
            args.extend(["--account", account]);
        }
        args.extend(headers.iter().flat_map(|header| ["--header", header]));
        if layout.typed || entry.contains_key("type") {
            entry.insert("type".into(), "stdio".into());
        }
        entry.insert("command".into(), self.command.as_str().into());
        entry.insert("args".into(), args.into());
        for (name, value) in &self.env {
            set_variable(&mut entry, name, value.clone());
        }
        entry
    }

    /// The same entry with this executable, if it names one that has since moved.
    pub(crate) fn repaired(&self, entry: &Entry) -> Option<Entry> {
        let command = Path::new(text(entry, "command")?);
        (command.is_absolute() && !command.exists()).then(|| {
            let mut entry = entry.clone();
            entry.insert("command".into(), self.command.as_str().into());
            entry
        })
    }

    /// What `entry` relays to, if it starts a bridge to this broker.
    pub(crate) fn target_of(&self, entry: &Entry) -> Option<Target> {
        let same = |name| variable(entry, name) == self.env.get(name);
        let words = command_line(entry)?;
        let [program, "mcp", args @ ..] = &words[..] else {
            return None;
        };
        if program_name(program) != "brokerctl" || !VARIABLES.into_iter().all(same) {
            return None;
        }
        Some(target_in(args))
    }
}

/// The target among the arguments of `mcp`, whose tests try each of its flags here. It is more
/// lenient than `mcp`, so that an entry with a mistake in it can still be removed.
pub(crate) fn target_in(args: &[&str]) -> Target {
    let (mut target, mut args) = (Target::default(), args.iter().copied());
    while let Some(word) = args.next() {
        match word {
            "--account" => target.account = args.next().map(str::to_owned),
            "--header" | "-H" | "--timeout" => drop(args.next()),
            _ if let Some(label) = word.strip_prefix("--account=") => {
                target.account = Some(label.into());
            }
            _ if target.target.is_empty() && !word.starts_with('-') => {
                target.target = word.into();
            }
            _ => {}
        }
    }
    target
}

pub(super) fn url_of(entry: &Entry) -> Option<&str> {
    URL_KEYS.into_iter().find_map(|key| text(entry, key))
}

pub(super) fn variable<'a>(entry: &'a Entry, name: &str) -> Option<&'a Value> {
    entry.get("env")?.get(name)
}

pub(super) fn set_variable(entry: &mut Entry, name: &str, value: Value) {
    let env = entry.entry("env").or_insert(Value::Null);
    if !env.is_object() {
        *env = Entry::new().into();
    }
    env[name] = value;
}

fn text<'a>(entry: &'a Entry, key: &str) -> Option<&'a str> {
    entry.get(key)?.as_str()
}

/// The program and arguments of a stdio entry.
pub(super) fn command_line(entry: &Entry) -> Option<Vec<&str>> {
    let args = entry.get("args").and_then(Value::as_array).into_iter().flatten();
    [entry.get("command")?].into_iter().chain(args).map(Value::as_str).collect()
}

/// Without its folder or the ending that Windows gives it.
pub(super) fn program_name(command: &str) -> String {
    let name = command.rsplit(['/', '\\']).next().unwrap_or(command).trim().to_lowercase();
    name.trim_end_matches(".exe").trim_end_matches(".cmd").to_owned()
}
