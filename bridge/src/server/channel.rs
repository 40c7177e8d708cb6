//! What Streamable HTTP and HTTP+SSE share: a session in which both sides make requests, and a
//! response may come on any stream.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use broker_client::Body;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Uri};
use tokio::task::spawn_local;

use super::answer::Answer;
use super::wire::{Cause, PROTOCOL_VERSION, Wire};
use crate::fault::{Fault, Kind};
use crate::message::{self, INTERNAL_ERROR, METHOD_NOT_FOUND, Message};
use crate::tasks::{Wait, Waiters};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
/// How many of a server's requests may wait for the host.
const MAX_QUESTIONS: usize = 1024;

pub(super) struct Channel {
    pub(super) wire: Rc<Wire>,
    /// Where an HTTP+SSE server takes messages.
    endpoint: Option<Uri>,
    /// The session's id and revision.
    headers: RefCell<HeaderMap>,
    waiting: Waiters<Message>,
    lost: Cell<bool>,
}

impl Channel {
    pub(super) fn new(wire: &Rc<Wire>, endpoint: Option<Uri>) -> Rc<Self> {
        let (headers, lost) = Default::default();
        Rc::new(Self { wire: wire.clone(), endpoint, headers, waiting: Waiters::new(), lost })
    }

    /// Adopts the revision in the response to `initialize`.
    pub(super) fn accept(&self, reply: &Message) -> Result<(), Fault> {
        let revision = Fault::unless_error(reply)?.fields().text("protocolVersion");
        if let Some(revision) = revision.and_then(|text| HeaderValue::try_from(text).ok()) {
            self.headers.borrow_mut().insert(PROTOCOL_VERSION, revision);
        }
        Ok(())
    }

    pub(super) async fn post(&self, message: &Message, cause: Cause) -> Result<Answer, Fault> {
        let headers = self.headers.borrow().clone();
        let response = self.wire.post(self.endpoint.clone(), headers, message, cause).await;
        let response = response.map_err(|fault| self.classify(fault))?;
        if message.method() == "initialize"
            && let Some(id) = response.headers().get(SESSION_ID).filter(|id| !id.is_empty())
        {
            self.headers.borrow_mut().insert(SESSION_ID, id.clone());
        }
        Ok(Answer::new(response))
    }

    /// Sends a notification or a response. Any 2xx is an acknowledgement.
    pub(super) async fn tell(&self, message: &Message, cause: Cause) -> Result<(), Fault> {
        self.post(message, cause).await?.discard();
        Ok(())
    }

    /// Opens a stream, or resumes one.
    pub(super) async fn get(
        &self,
        after: Option<HeaderValue>,
        cause: Cause,
    ) -> Result<Answer, Fault> {
        let mut headers = self.headers.borrow().clone();
        headers.extend(after.map(|id| (LAST_EVENT_ID, id)));
        self.wire.get(headers, cause).await
    }

    pub(super) async fn delete(&self) -> Result<Response<Body>, Fault> {
        let headers = self.headers.borrow().clone();
        self.wire.send(Method::DELETE, None, headers, Default::default(), Cause::Background).await
    }

    /// A place for the response to `request`, to be taken before it is sent.
    pub(super) fn expect(&self, request: &Message) -> Result<Wait<Message>, Fault> {
        let in_use = || Fault::new(Kind::Refused, "a request with this id is still running");
        self.waiting.add(request.id()).ok_or_else(in_use)
    }

    /// Hands a message to whom it concerns. A response that nobody waits for is dropped.
    pub(super) async fn deliver(self: &Rc<Self>, message: Message) {
        let host = &self.wire.host;
        if message.is_response() {
            self.waiting.settle(&message.id().clone(), message);
        } else if !message.is_request() {
            host.notify(&message).await;
        } else if host.open_questions() >= MAX_QUESTIONS {
            let error = message::error(INTERNAL_ERROR, "too many requests are waiting");
            let _ = self.tell(&message.refuse(error), Cause::Background).await;
        } else {
            let (question, channel) = (host.ask(message).await, self.clone());
            spawn_local(async move {
                if let Some(response) = question.answer().await {
                    let _ = channel.tell(&response, Cause::Background).await;
                }
            });
        }
    }

    pub(super) fn has_session(&self) -> bool {
        self.endpoint.is_some() || self.headers.borrow().contains_key(SESSION_ID)
    }

    pub(super) fn is_lost(&self) -> bool {
        self.lost.get()
    }

    /// Asks for a new session in the background, so that the host goes on hearing of changes.
    pub(super) fn lose(&self) {
        self.lost.set(true);
        self.wire.outage.fall_behind();
    }

    pub(super) fn abandon_requests(&self) {
        self.waiting.dismiss_all();
    }

    pub(super) fn classify(&self, mut fault: Fault) -> Fault {
        let said = fault.message.to_ascii_lowercase();
        let is_forgotten = match fault.status {
            Some(StatusCode::NOT_FOUND) => fault.code() != Some(METHOD_NOT_FOUND),
            Some(StatusCode::BAD_REQUEST) => {
                said.contains("session") || said.contains("not initialized")
            }
            _ => false,
        };
        if is_forgotten && self.has_session() {
            fault.kind = Kind::SessionLost;
        }
        fault
    }
}
