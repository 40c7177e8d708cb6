//! What Streamable HTTP and HTTP+SSE share: a session in which both sides make requests. A
//! response may come on another stream than its request's, but over Streamable HTTP only while that
//! is open or being resumed: a 202 to a request fails it at once.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use broker_client::Body;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Uri};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::answer::Answer;
use super::links::Links;
use super::wire::{Cause, PROTOCOL_VERSION};
use crate::fault::{Fault, Kind};
use crate::host::note;
use crate::json::Json;
use crate::message::{self, INTERNAL_ERROR, INVALID_PARAMS, Id, METHOD_NOT_FOUND, Message};
use crate::tasks::{Task, Wait, Waiters};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
/// How many of a server's requests may wait for the host.
const MAX_QUESTIONS: usize = 1024;
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether a session is over. The session and its channel share it.
pub(super) type Lost = Rc<Cell<bool>>;

pub(super) struct Channel {
    pub(super) links: Rc<Links>,
    /// Where an HTTP+SSE server takes messages.
    endpoint: Option<Uri>,
    /// The session's id and revision.
    headers: RefCell<HeaderMap>,
    waiting: Waiters<Message>,
    asked: RefCell<Vec<Weak<Asked>>>,
    lost: Lost,
}

/// A server's request that waits for the host.
struct Asked {
    id: Id,
    id_at_host: Option<Json>,
    /// The host's request on whose stream it came.
    call: Option<Message>,
}

impl Channel {
    pub(super) fn new(links: &Rc<Links>, lost: &Lost, endpoint: Option<Uri>) -> Rc<Self> {
        let (headers, asked) = Default::default();
        let (links, lost, waiting) = (links.clone(), lost.clone(), Waiters::new());
        Rc::new(Self { links, endpoint, headers, waiting, asked, lost })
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
        let response = self.links.wire.post(self.endpoint.clone(), headers, message, cause).await;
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

    /// Tells the server that the bridge has given up a request, since a closed stream does not.
    /// MCP forbids cancelling `initialize`.
    pub(super) fn cancel(self: &Rc<Self>, request: &Message) {
        if request.method() != "initialize" && !self.lost.get() {
            let (channel, cancellation) = (self.clone(), request.cancellation());
            let tell = async move {
                let told = channel.tell(&cancellation, Cause::Background).await;
                if told.is_err_and(|fault| fault.kind == Kind::SessionLost) {
                    channel.lose();
                }
            };
            spawn_local(timeout(CANCEL_TIMEOUT, tell));
        }
    }

    /// Opens a stream, or resumes one.
    pub(super) async fn get(
        &self,
        after: Option<HeaderValue>,
        cause: Cause,
    ) -> Result<Answer, Fault> {
        let mut headers = self.headers.borrow().clone();
        headers.extend(after.map(|id| (LAST_EVENT_ID, id)));
        self.links.wire.get(headers, cause).await
    }

    pub(super) async fn delete(&self) -> Result<Response<Body>, Fault> {
        let headers = self.headers.borrow().clone();
        self.links
            .wire
            .send(Method::DELETE, None, headers, Default::default(), Cause::Background)
            .await
    }

    /// A place for the response to `request`, to be taken before it is sent.
    pub(super) fn expect(&self, request: &Message) -> Result<Wait<Message>, Fault> {
        let in_use = || Fault::new(Kind::Refused, "a request with this id is still running");
        self.waiting.add(request.id()).ok_or_else(in_use)
    }

    /// Hands on a message from a stream that belongs to no request.
    pub(super) async fn deliver(self: &Rc<Self>, message: Message) {
        if let Some(question) = self.deliver_during(None, message).await {
            question.detach();
        }
    }

    /// Hands a message to whom it concerns. A response that nobody waits for is dropped. A request
    /// to the host stays open for as long as the task that is returned.
    pub(super) async fn deliver_during(
        self: &Rc<Self>,
        call: Option<&Message>,
        message: Message,
    ) -> Option<Task> {
        let host = &self.links.host;
        if message.is_response() {
            self.waiting.settle(&message.id().clone(), message);
        } else if !message.is_request() {
            host.notify(&self.with_id_at_host(call, message)?).await;
        } else if host.open_questions() >= MAX_QUESTIONS {
            let error = message::error(INTERNAL_ERROR, "too many requests are waiting");
            let _ = self.tell(&message.refuse(error), Cause::Background).await;
        } else {
            return Some(Box::pin(self.clone().ask_host(call, message)).await);
        }
        None
    }

    pub(super) fn has_session(&self) -> bool {
        self.endpoint.is_some() || self.headers.borrow().contains_key(SESSION_ID)
    }

    /// Asks for a new session in the background, so that the host goes on hearing of changes.
    pub(super) fn lose(&self) {
        self.lost.set(true);
        self.links.outage.request_catch_up();
    }

    pub(super) fn abandon_requests(&self) {
        self.waiting.dismiss_all();
    }

    pub(super) fn classify(&self, mut fault: Fault) -> Fault {
        let is_forgotten = match fault.status {
            Some(StatusCode::NOT_FOUND) => fault.code() != Some(METHOD_NOT_FOUND),
            Some(StatusCode::BAD_REQUEST) => blames_session(&fault),
            _ => false,
        };
        if is_forgotten && self.has_session() {
            fault.kind = Kind::SessionLost;
        }
        fault
    }

    async fn ask_host(self: Rc<Self>, call: Option<&Message>, request: Message) -> Task {
        let id = request.id().clone();
        let question = self.links.host.ask(request).await;
        let asked = Rc::new(Asked { id, id_at_host: question.sent.raw_id(), call: call.cloned() });
        self.asked.borrow_mut().retain(|asked| asked.strong_count() > 0);
        self.asked.borrow_mut().push(Rc::downgrade(&asked));
        Task::spawn(async move {
            let Some(response) = question.answer().await else { return };
            let Err(fault) = self.tell(&response, Cause::Background).await else { return };
            let lost = format!("the host's answer to the server's request was lost: {fault}");
            note(&lost);
            if fault.kind == Kind::SessionLost {
                self.lose();
            }
            if let Some(call) = &asked.call
                && self.waiting.settle(call.id(), Fault::unknown(lost).into_reply(call))
            {
                self.cancel(call);
            }
        })
    }

    /// Makes a cancellation name its request as the host knows it. `None` when that is not open.
    fn with_id_at_host(&self, call: Option<&Message>, notification: Message) -> Option<Message> {
        let Some(id) = notification.cancelled_id() else { return Some(notification) };
        let asked = self.asked.borrow();
        let open = asked.iter().filter_map(Weak::upgrade).filter(|asked| asked.id == id);
        // A server without sessions uses the same ids on each call's stream.
        let is_on_this_stream =
            |asked: &Rc<Asked>| asked.call.as_ref().map(Message::id) == call.map(Message::id);
        let id_at_host = open.max_by_key(is_on_this_stream)?.id_at_host.clone();
        if Id::of(id_at_host.as_ref()) == id {
            return Some(notification);
        }
        let params = notification.params().with_optional("requestId", id_at_host);
        Some(notification.with("params", params))
    }
}

/// Whether a 400 is about the MCP session, and not about an argument with such a name.
pub(super) fn blames_session(fault: &Fault) -> bool {
    let said = fault.message.to_ascii_lowercase();
    if fault.code() == Some(INVALID_PARAMS) {
        return said.contains("session id");
    }
    let mut words = said.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.any(|word| matches!(word, "session" | "sessionid" | "session_id"))
        || said.contains("not initialized")
}
