//! The server's last known handshake and tools, in a private file. It is best effort: without the
//! file the stand-in only knows less.

use std::cell::{Cell, RefCell};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use broker_client::GrantStatus;
use broker_client::proto::platform::{create_private_folder, private_file};
use broker_client::proto::{DEFAULT_ACCOUNT, Resource};

use crate::Options;
use crate::json::{Json, Object, trim};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Topic {
    /// The result of `initialize`.
    Welcome,
    /// The result of `server/discover`.
    Discovery,
    /// The array of tools.
    Tools,
}

impl Topic {
    fn key(self) -> &'static str {
        match self {
            Self::Welcome => "initialize",
            Self::Discovery => "discover",
            Self::Tools => "tools",
        }
    }
}

pub(super) struct Memory {
    options: Options,
    file: RefCell<Option<PathBuf>>,
    /// What this bridge has seen for itself. Null is for what the server turned out not to have.
    seen: RefCell<Object>,
    has_news: Cell<bool>,
}

impl Memory {
    pub(super) fn new(options: &Options) -> Self {
        let (file, seen, has_news) = Default::default();
        let memory = Self { options: options.clone(), file, seen, has_news };
        let account = options.target.account.as_deref().unwrap_or(DEFAULT_ACCOUNT);
        if let Ok(resource) = options.target.target.parse::<Resource>() {
            memory.file.replace(memory.file_for(resource.as_str(), account));
        }
        memory
    }

    /// Finds the file of a target that is a name.
    pub(super) fn locate(&self, grant: Option<&GrantStatus>) {
        let Some(grant) = grant.filter(|_| !self.options.target.is_url()) else { return };
        let file = self.file_for(&grant.resource, &grant.account);
        // The name has passed to another server or account.
        if self.file.replace(file.clone()).is_some_and(|earlier| Some(earlier) != file) {
            self.seen.take();
        }
    }

    pub(super) fn is_located(&self) -> bool {
        self.file.borrow().is_some()
    }

    pub(super) fn remember(&self, topic: Topic, value: Option<Json>) {
        let value = value.unwrap_or_else(|| serde_json::Value::Null.into());
        if self.seen.borrow().get(topic.key()) != Some(&value) {
            self.seen.replace(self.seen.take().with(topic.key(), value));
            self.has_news.set(true);
        }
    }

    pub(super) fn recall(&self, topic: Topic) -> Option<Json> {
        let known = self.load().overlaid(self.seen.borrow().clone());
        known
            .get(topic.key())
            .filter(|value| value.is_object() != (topic == Topic::Tools) && !value.is_null())
            .cloned()
    }

    pub(super) fn has_news(&self) -> bool {
        self.has_news.get()
    }

    pub(super) fn save(&self) {
        let Some(file) = self.file.borrow().clone() else { return };
        self.has_news.set(false);
        let stored = self.load();
        let known = stored.clone().overlaid(self.seen.borrow().clone());
        if known != stored {
            let _ = replace(&file, &Json::from(known).into_bytes());
        }
    }

    fn load(&self) -> Object {
        let text = self.file.borrow().as_ref().and_then(|file| fs::read(file).ok());
        let parsed = text.and_then(|text| Json::parse_object(trim(text.into())));
        parsed.map(|(_, fields)| fields).unwrap_or_default()
    }

    /// Extra headers are part of the key, because some servers choose their tools by them.
    fn file_for(&self, resource: &str, account: &str) -> Option<PathBuf> {
        let mut hasher = DefaultHasher::new();
        self.options.headers.iter().for_each(|header| header.hash(&mut hasher));
        let name = format!("mcp-{:016x}.json", hasher.finish());
        Some(self.options.home.as_ref()?.cache(resource, account).join(name))
    }
}

/// Other bridges read the file meanwhile, so it is swapped whole.
fn replace(file: &Path, text: &[u8]) -> io::Result<()> {
    file.parent().map_or(Ok(()), create_private_folder)?;
    let draft = file.with_extension(std::process::id().to_string());
    let mut output = private_file().write(true).create(true).truncate(true).open(&draft)?;
    let written = output.write_all(text);
    drop(output);
    written.and_then(|()| fs::rename(&draft, file)).inspect_err(|_| drop(fs::remove_file(&draft)))
}
