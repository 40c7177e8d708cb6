//! The remote server, whatever it speaks.
//!
//! | Host | Server | Path |
//! |---|---|---|
//! | 2026-07-28 | 2026-07-28 | `stateless` |
//! | Older | Streamable HTTP | `session`, `streamable`, `channel` |
//! | Older | HTTP+SSE | `session`, `http_sse`, `channel` |
//! | Older | 2026-07-28 | `session`, `translate`, `listener`, `stateless` |
//!
//! A request is sent again only after the server has said that it did not act on it.

mod answer;
mod channel;
mod cookies;
mod http_sse;
mod links;
mod listener;
mod marks;
mod paging;
mod revision;
mod session;
mod stateless;
mod streamable;
mod translate;
mod validity;
mod wire;
mod wishes;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use broker_client::{Client, Target};
use http::HeaderMap;
use tokio::sync::Mutex;
use tokio::time::timeout;

use self::links::Links;
pub(crate) use self::paging::{MAX_TOOLS_BYTES, next_cursor};
pub(crate) use self::revision::{agree_on_revision, bridge_info, offers_only_handshakes};
use self::session::Session;
use self::stateless::Stateless;
pub(crate) use self::stateless::{ACKNOWLEDGED, LISTEN, subscription_tag};
pub(crate) use self::wire::Cause;
use self::wire::Wire;
use self::wishes::Wishes;
use crate::fault::{Fault, Kind};
use crate::host::Host;
use crate::json::{Json, Object};
use crate::message::{CANCELLED, METHOD_NOT_FOUND, Message};
use crate::outage::Outage;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(45);
/// Hosts kill a server that takes about two seconds to exit.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Server {
    links: Rc<Links>,
    stateless: Rc<Stateless>,
    wishes: Rc<Wishes>,
    session: RefCell<Option<Rc<Session>>>,
    /// Held over a handshake, so that many requests share one.
    connecting: Mutex<()>,
}

impl Server {
    pub(crate) fn new(
        broker: &Client,
        target: &Target,
        headers: &HeaderMap,
        host: Rc<Host>,
        outage: Rc<Outage>,
    ) -> Self {
        let links = Rc::new(Links { wire: Wire::new(broker, target, headers), host, outage });
        Self {
            stateless: Rc::new(Stateless::new(links.clone())),
            links,
            wishes: Rc::default(),
            session: RefCell::default(),
            connecting: Mutex::default(),
        }
    }

    pub(crate) async fn ask(&self, request: &Message, cause: Cause) -> Result<Message, Fault> {
        if request.method() == "initialize" {
            return self.greet(request).await;
        }
        if self.is_stateless(request) {
            self.wishes.record_meta(request);
            return self.stateless.ask(request, cause).await;
        }
        match self.ask_in_session(request, cause).await {
            Err(fault) if fault.kind == Kind::SessionLost && !fault.was_begun => {
                // The server may have been replaced by one with other tools.
                self.links.outage.request_catch_up();
                self.ask_in_session(request, cause).await
            }
            outcome => outcome,
        }
    }

    /// See [`Stateless::listen`].
    pub(crate) async fn listen(
        &self,
        request: &Message,
        cause: Cause,
        acknowledged: impl AsyncFn(Message),
    ) -> Result<Message, Fault> {
        self.stateless.listen(request, cause, acknowledged).await
    }

    /// Whether this is a request of 2026-07-28, which needs no session.
    pub(crate) fn is_stateless(&self, request: &Message) -> bool {
        (!self.wishes.has_greeted() || request.method() == "server/discover")
            && request.params().object("_meta").has(stateless::VERSION_KEY)
    }

    /// Whether the host has said who it is, so that the bridge can speak for it.
    pub(crate) fn has_met_host(&self) -> bool {
        self.wishes.has_greeted() || self.wishes.meta_of_stateless_host().is_some()
    }

    /// Passes on a notification. An older host's concerns nobody while there is no session.
    pub(crate) async fn tell(&self, notification: &Message) {
        let meta = self.wishes.meta_of_stateless_host();
        if meta.is_some() || self.is_stateless(notification) {
            // Closing its stream has cancelled the request.
            if notification.method() != CANCELLED {
                let meta = meta.as_ref().map(Json::fields).unwrap_or_default();
                let _ = self.stateless.tell(notification, &meta).await;
            }
            return;
        }
        let is_initialized = self.wishes.record_initialized(notification);
        drop(self.connecting.lock().await);
        if let Some(session) = self.current()
            && session.make_ready(Cause::Background).await.is_ok()
            && !is_initialized
        {
            let _ = session.tell(notification, Cause::Background).await;
        }
    }

    /// Tells the server of a request that the caller has stopped waiting for.
    pub(crate) fn cancel(&self, request: &Message) {
        if let Some(session) = self.current().filter(|session| session.is_ready())
            && !self.is_stateless(request)
        {
            session.cancel(request);
        }
    }

    /// Every page of `tools/list`, asked in the host's manner.
    pub(crate) async fn all_tools(&self, cause: Cause) -> Result<Vec<Json>, Fault> {
        let params = Object::default().with_optional("_meta", self.wishes.meta_of_stateless_host());
        match paging::all_tools(params, async |request| self.ask(request, cause).await).await {
            Err(fault) if fault.code() == Some(METHOD_NOT_FOUND) => Ok(Vec::new()),
            tools => tools,
        }
    }

    /// The session, with the handshake done and the host's wishes made known.
    pub(crate) async fn ready_session(&self, cause: Cause) -> Result<Rc<Session>, Fault> {
        let ready = async {
            let session = self.connect(None, cause).await?;
            session.make_ready(cause).await?;
            Ok(session)
        };
        let late = || Fault::new(Kind::Unavailable, "the server did not finish the handshake");
        let ready = timeout(HANDSHAKE_TIMEOUT, Box::pin(ready)).await;
        ready.map_err(|_| late())?.map_err(Fault::before_sending)
    }

    pub(crate) fn current(&self) -> Option<Rc<Session>> {
        self.session.borrow().clone().filter(|session| !session.is_lost())
    }

    /// Later handshakes ask for the revision that the host was promised in the server's absence.
    pub(crate) fn promise_revision(&self, revision: &str) {
        self.wishes.promise_revision(revision);
    }

    /// Keeps nothing that could tie the next login to the last one.
    pub(crate) fn forget_login(&self) {
        self.session.take();
        self.links.wire.forget_cookies();
    }

    pub(crate) async fn close(&self) {
        if let Some(session) = self.current() {
            let _ = timeout(CLOSE_TIMEOUT, session.close()).await;
        }
    }

    async fn greet(&self, initialize: &Message) -> Result<Message, Fault> {
        self.wishes.record_greeting(initialize);
        let session = Box::pin(self.connect(Some(initialize), Cause::Host)).await;
        Ok(session.map_err(Fault::before_sending)?.reply.clone().answering(initialize))
    }

    async fn connect(
        &self,
        initialize: Option<&Message>,
        cause: Cause,
    ) -> Result<Rc<Session>, Fault> {
        let _alone = self.connecting.lock().await;
        if let (None, Some(session)) = (initialize, self.current()) {
            return Ok(session);
        }
        self.session.take();
        let initialize = initialize.cloned().unwrap_or_else(|| self.wishes.greeting());
        let session = Session::open(&self.stateless, &self.wishes, &initialize, cause).await?;
        Ok(self.session.borrow_mut().insert(Rc::new(session)).clone())
    }

    async fn ask_in_session(&self, request: &Message, cause: Cause) -> Result<Message, Fault> {
        let session = match self.current().filter(|session| session.is_ready()) {
            Some(session) => session,
            None => match self.ready_session(cause).await {
                Ok(session) => session,
                // The next session will be told.
                Err(fault) if fault.is_outage() && self.wishes.record(request) => {
                    self.links.outage.request_catch_up();
                    return Ok(request.reply(Object::default()));
                }
                Err(fault) => return Err(fault),
            },
        };
        session.ask(request, cause).await
    }
}
