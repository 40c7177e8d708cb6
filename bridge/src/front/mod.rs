//! What the host sees: the server's own answers when there are any, and else a stand-in that
//! keeps the host connected until a login lands or the network returns.

mod catch_up;
mod handshake;
mod login;
mod memory;
mod sign_in;
mod subscriptions;
mod tools;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use broker_client::{Client, Target};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::timeout;

use self::login::Login;
use self::memory::{Memory, Topic};
use self::subscriptions::Subscriptions;
use self::tools::Tools;
use crate::Options;
use crate::fault::{Fault, Kind};
use crate::host::Host;
use crate::json::{Json, Object};
use crate::message::{METHOD_NOT_FOUND, Message, error_code};
use crate::outage::Outage;
use crate::server::{Cause, LISTEN, Server};

/// How long a slow server is waited for when its last answer is known, and when it is not. Hosts
/// give a start-up 30 s or more.
const PATIENCE_WITH_MEMORY: Duration = Duration::from_secs(8);
const PATIENCE: Duration = Duration::from_secs(25);
const STATUS_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Front {
    broker: Client,
    /// Reads the status without ever starting the daemon.
    observer: Client,
    target: Target,
    server: Rc<Server>,
    host: Rc<Host>,
    outage: Rc<Outage>,
    memory: Memory,
    login: RefCell<Login>,
    /// Keeps an older status from replacing a newer one.
    reviewing: Mutex<()>,
    tools: RefCell<Tools>,
    subscriptions: Subscriptions,
    /// The capabilities that a host was given in reply to `initialize`.
    promised: RefCell<Option<Object>>,
    /// The handshake was the stand-in's, so the host may expect more than the server has.
    stood_in: Cell<bool>,
    /// The host has not seen the server's prompts and resources.
    owes_lists: Cell<bool>,
    is_failing: Cell<bool>,
}

impl Front {
    pub(crate) fn new(
        broker: &Client,
        options: &Options,
        server: Rc<Server>,
        host: Rc<Host>,
        outage: Rc<Outage>,
    ) -> Result<Self, broker_client::Error> {
        Ok(Self {
            broker: broker.clone(),
            observer: Client::builder().socket(broker.socket()).build()?,
            target: options.target.clone(),
            server,
            host,
            outage,
            memory: Memory::new(options),
            login: RefCell::default(),
            reviewing: Mutex::default(),
            tools: RefCell::default(),
            subscriptions: Subscriptions::default(),
            promised: RefCell::default(),
            stood_in: Cell::default(),
            owes_lists: Cell::default(),
            is_failing: Cell::default(),
        })
    }

    /// The background work, which never ends.
    pub(crate) async fn watch(self: Rc<Self>) {
        tokio::join!(self.follow_events(), self.keep_up());
    }

    pub(crate) async fn answer(&self, request: &Message) -> Result<Message, Fault> {
        // The rare paths are boxed, so that a call does not carry room for their state.
        match request.method() {
            "initialize" => Box::pin(self.initialize(request)).await,
            "server/discover" => Box::pin(self.discover(request)).await,
            "tools/list" => Box::pin(self.list_tools(request)).await,
            "prompts/list" => Box::pin(self.list(request, "prompts")).await,
            "resources/list" => Box::pin(self.list(request, "resources")).await,
            "resources/templates/list" => Box::pin(self.list(request, "resourceTemplates")).await,
            "tools/call" if self.is_sign_in(request) => Ok(Box::pin(self.sign_in(request)).await),
            LISTEN if self.server.is_stateless(request) => Box::pin(self.listen(request)).await,
            "ping" => Box::pin(self.ping(request)).await,
            _ => self.forward(request).await,
        }
    }

    /// Writes what has been learnt about the server to disk.
    pub(crate) async fn save(&self) {
        if self.memory.has_news() {
            self.locate_memory().await;
            self.memory.save();
        }
    }

    async fn recall(&self, topic: Topic) -> Option<Json> {
        self.locate_memory().await;
        self.memory.recall(topic)
    }

    /// Only the daemon knows which resource a name stands for.
    async fn locate_memory(&self) {
        if !self.memory.is_located()
            && let Ok(Ok(grant)) = timeout(STATUS_TIMEOUT, self.grant(Cause::Background)).await
        {
            self.memory.locate(grant.as_ref());
        }
    }

    async fn forward(&self, request: &Message) -> Result<Message, Fault> {
        match self.server.ask(request, Cause::Host).await {
            Ok(reply) => {
                if self.is_failing.take() {
                    self.outage.request_catch_up();
                    self.outage.ease();
                }
                Ok(reply)
            }
            Err(fault) => Err(Box::pin(self.notice(fault)).await),
        }
    }

    /// Gives up on a slow server while the host is still waiting.
    async fn forward_promptly(&self, request: &Message, topic: Topic) -> Result<Message, Fault> {
        let mut forward = std::pin::pin!(self.forward(request));
        if let Ok(outcome) = timeout(PATIENCE_WITH_MEMORY, &mut forward).await {
            return outcome;
        }
        let rest = match self.recall(topic).await {
            Some(_) => Duration::ZERO,
            None => PATIENCE - PATIENCE_WITH_MEMORY,
        };
        timeout(rest, forward).await.unwrap_or_else(|_| {
            self.server.cancel(request);
            Err(Fault::new(Kind::Unavailable, "the server is not answering"))
        })
    }

    /// A host that pings to see whether its server lives must neither give up on the bridge during
    /// an outage nor keep starting the daemon.
    async fn ping(&self, request: &Message) -> Result<Message, Fault> {
        if self.server.current().is_some() {
            match timeout(PATIENCE_WITH_MEMORY, self.server.ask(request, Cause::Background)).await {
                Ok(Err(fault)) if fault.is_outage() => {}
                Ok(outcome) => return outcome,
                Err(_) => self.server.cancel(request),
            }
        }
        Ok(self.own_reply(request, Object::default()))
    }

    /// Prompts and resources are not remembered. A host that met the stand-in finds none at first.
    async fn list(&self, request: &Message, key: &str) -> Result<Message, Fault> {
        let outcome = self.forward(request).await;
        let is_away = outcome.as_ref().is_err_and(Fault::is_outage);
        if self.was_overpromised(&outcome) || (is_away && self.owes_lists.get()) {
            return Ok(self.own_list(request, Object::default().with(key, json!([]))));
        }
        outcome
    }

    fn was_overpromised(&self, outcome: &Result<Message, Fault>) -> bool {
        let code = outcome.as_ref().map_or_else(Fault::code, |reply| error_code(reply.error()));
        self.stood_in.get() && code == Some(METHOD_NOT_FOUND)
    }

    pub(crate) fn own_reply(&self, request: &Message, result: Object) -> Message {
        let kind = self.server.is_stateless(request).then(|| "complete".into());
        request.reply(result.with_optional("resultType", kind))
    }

    /// A result that is good only for now, which a host of 2026-07-28 must not cache.
    fn own_list(&self, request: &Message, mut result: Object) -> Message {
        if self.server.is_stateless(request) {
            result = result.with("ttlMs", json!(0)).with("cacheScope", "private");
        }
        self.own_reply(request, result)
    }
}
