//! What the host has said about itself and asked to be told, which each new session has to hear.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde_json::json;

use super::revision::{REVISIONS, bridge_info};
use super::stateless::{CAPABILITIES_KEY, CLIENT_KEY, VERSION_KEY};
use crate::json::{Json, Object};
use crate::message::Message;

const LOG_LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
const INITIALIZED: &str = "notifications/initialized";
pub(super) const SET_LEVEL: &str = "logging/setLevel";
pub(super) const SUBSCRIBE: &str = "resources/subscribe";
pub(super) const UNSUBSCRIBE: &str = "resources/unsubscribe";

#[derive(Default)]
pub(super) struct Wishes {
    initialize: RefCell<Option<Message>>,
    initialized: RefCell<Option<Message>>,
    /// How a host of 2026-07-28 describes itself.
    meta: RefCell<Option<Json>>,
    level: RefCell<Option<String>>,
    subscriptions: RefCell<BTreeSet<String>>,
}

impl Wishes {
    pub(super) fn record_greeting(&self, initialize: &Message) {
        self.initialize.replace(Some(initialize.clone()));
        self.meta.take();
    }

    /// Returns whether this is `notifications/initialized`.
    pub(super) fn record_initialized(&self, notification: &Message) -> bool {
        let is_it = notification.method() == INITIALIZED;
        if is_it {
            self.initialized.replace(Some(notification.clone()));
        }
        is_it
    }

    pub(super) fn record_meta(&self, request: &Message) {
        if self.has_greeted() || (self.meta.borrow().is_some() && request.method() != "tools/list")
        {
            return;
        }
        let meta = request.params().object("_meta");
        let keep = |kept: Object, key| kept.with_optional(key, meta.get(key).cloned());
        let keys = [VERSION_KEY, CLIENT_KEY, CAPABILITIES_KEY];
        self.meta.replace(Some(keys.into_iter().fold(Object::default(), keep).into()));
    }

    /// Returns whether the request sets a log level or changes a subscription.
    pub(super) fn record(&self, request: &Message) -> bool {
        let uri = || request.params().text("uri");
        let mut subscriptions = self.subscriptions.borrow_mut();
        match request.method() {
            SUBSCRIBE => uri().map(|uri| subscriptions.insert(uri)).is_some(),
            UNSUBSCRIBE => uri().map(|uri| subscriptions.remove(&uri)).is_some(),
            SET_LEVEL => (request.params().text("level"))
                .filter(|level| LOG_LEVELS.contains(&level.as_str()))
                .map(|level| self.level.replace(Some(level)))
                .is_some(),
            _ => false,
        }
    }

    /// Takes back one of [`Self::requests`].
    pub(super) fn forget(&self, request: &Message) {
        match request.params().text("uri") {
            Some(uri) => drop(self.subscriptions.borrow_mut().remove(&uri)),
            None => drop(self.level.take()),
        }
    }

    pub(super) fn promise_revision(&self, revision: &str) {
        if let Some(initialize) = self.initialize.borrow_mut().as_mut() {
            let params = initialize.params().with("protocolVersion", revision);
            *initialize = initialize.with("params", params);
        }
    }

    pub(super) fn has_greeted(&self) -> bool {
        self.initialize.borrow().is_some()
    }

    /// The host's `initialize` under a private id, or the bridge's own for a host that sent none.
    pub(super) fn greeting(&self) -> Message {
        self.initialize.borrow().as_ref().map(Message::with_private_id).unwrap_or_else(|| {
            let params = json!({ "protocolVersion": REVISIONS[0], "capabilities": {} });
            Message::request("initialize", Object::from(params).with("clientInfo", bridge_info()))
        })
    }

    pub(super) fn initialized(&self) -> Message {
        let own = || Message::notification(INITIALIZED, Object::default());
        self.initialized.borrow().clone().unwrap_or_else(own)
    }

    pub(super) fn meta_of_stateless_host(&self) -> Option<Json> {
        self.meta.borrow().clone()
    }

    pub(super) fn level(&self) -> Option<Json> {
        self.level.borrow().as_deref().map(Json::from)
    }

    /// The requests that restore the log level and the subscriptions.
    pub(super) fn requests(&self) -> Vec<Message> {
        let request =
            |method, key, value| Message::request(method, Object::default().with(key, value));
        let uris = self.subscriptions.borrow();
        let subscriptions = uris.iter().map(|uri| request(SUBSCRIBE, "uri", uri.as_str().into()));
        self.level()
            .map(|level| request(SET_LEVEL, "level", level))
            .into_iter()
            .chain(subscriptions)
            .collect()
    }
}
