//! One handshake, and what follows from it.

use std::rc::Rc;
use std::time::Duration;

use http::StatusCode;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::channel::{Channel, Lost, blames_session};
use super::stateless::{self, Stateless};
use super::translate::Translator;
use super::validity::CHECK_URL;
use super::wire::Cause;
use super::wishes::Wishes;
use super::{http_sse, streamable};
use crate::fault::{Fault, Kind};
use crate::host::note;
use crate::json::{Json, Object};
use crate::message::{HEADER_MISMATCH, METHOD_NOT_FOUND, Message, UNSUPPORTED_VERSION};
use crate::tasks::Task;

const RESTORE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Session {
    /// The successful response to `initialize`.
    pub(super) reply: Message,
    transport: Transport,
    wishes: Rc<Wishes>,
    /// Set once the server has had `notifications/initialized`. Holds the GET stream.
    ready: OnceCell<Option<Task>>,
    lost: Lost,
}

enum Transport {
    Streamable(Rc<Channel>),
    HttpSse { channel: Rc<Channel>, _stream: Task },
    Translated(Box<Translator>),
}

impl Session {
    /// Tries Streamable HTTP, then 2026-07-28, then HTTP+SSE.
    pub(super) async fn open(
        stateless: &Rc<Stateless>,
        wishes: &Rc<Wishes>,
        initialize: &Message,
        cause: Cause,
    ) -> Result<Self, Fault> {
        let (links, lost) = (&stateless.links, Lost::default());
        let new = |transport, reply| {
            let (wishes, lost) = (wishes.clone(), lost.clone());
            Ok(Self { reply, transport, wishes, ready: OnceCell::new(), lost })
        };
        let refusal = match streamable::open(links, &lost, initialize, cause).await {
            Ok((channel, reply)) => return new(Transport::Streamable(channel), reply),
            Err(fault) if suggests_another_transport(&fault) => fault,
            Err(fault) => return Err(fault),
        };
        let second = match Translator::open(stateless, wishes, initialize, cause).await {
            Ok((translator, reply)) => return new(Transport::Translated(translator.into()), reply),
            Err(fault) if fault.is_outage() && fault.kind != Kind::OutcomeUnknown => {
                return Err(fault);
            }
            Err(fault) => fault,
        };
        match http_sse::open(links, &lost, initialize, cause).await? {
            Some((channel, _stream, reply)) => new(Transport::HttpSse { channel, _stream }, reply),
            None if second.is_outage() => Err(second),
            None if refusal.error.is_some() => Err(refusal),
            None => {
                let message = format!("{refusal}{CHECK_URL}");
                Err(Fault { message, ..refusal })
            }
        }
    }

    /// Finishes the handshake, once, and starts listening.
    pub(super) async fn make_ready(&self, cause: Cause) -> Result<(), Fault> {
        self.ready.get_or_try_init(|| self.finish_handshake(cause)).await.map(drop)
    }

    pub(super) async fn ask(&self, request: &Message, cause: Cause) -> Result<Message, Fault> {
        let outcome = self.exchange(request, cause).await;
        if outcome.as_ref().is_ok_and(|reply| reply.result().is_some()) {
            self.wishes.record(request);
        }
        self.mark_if_lost(outcome)
    }

    /// 2026-07-28 has none of an older host's notifications: closing a request's stream cancels it.
    pub(super) async fn tell(&self, notification: &Message, cause: Cause) -> Result<(), Fault> {
        match self.channel() {
            Some(channel) => self.mark_if_lost(channel.tell(notification, cause).await),
            None => Ok(()),
        }
    }

    pub(super) fn cancel(&self, request: &Message) {
        if let Some(channel) = self.channel() {
            channel.cancel(request);
        }
    }

    pub(super) async fn close(&self) {
        if let Transport::Streamable(channel) = &self.transport {
            streamable::close(channel).await;
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.ready.initialized()
    }

    pub(super) fn is_lost(&self) -> bool {
        self.lost.get()
    }

    /// The result of `initialize`.
    pub(crate) fn welcome(&self) -> Object {
        self.reply.result().map(Json::fields).unwrap_or_default()
    }

    /// The result of `server/discover`, from a server that is being translated.
    pub(crate) fn discovery(&self) -> Option<&Json> {
        match &self.transport {
            Transport::Translated(translator) => Some(&translator.discovery),
            _ => None,
        }
    }

    /// What is spoken with the server.
    pub(crate) fn revision(&self) -> String {
        match self.transport {
            Transport::Translated(_) => stateless::REVISION.to_owned(),
            _ => self.welcome().text("protocolVersion").unwrap_or_default(),
        }
    }

    fn channel(&self) -> Option<&Rc<Channel>> {
        match &self.transport {
            Transport::Streamable(channel) | Transport::HttpSse { channel, .. } => Some(channel),
            Transport::Translated(_) => None,
        }
    }

    async fn exchange(&self, request: &Message, cause: Cause) -> Result<Message, Fault> {
        match &self.transport {
            Transport::Streamable(channel) => streamable::ask(channel, request, cause).await,
            Transport::HttpSse { channel, .. } => http_sse::ask(channel, request, cause).await,
            Transport::Translated(translator) => Box::pin(translator.ask(request, cause)).await,
        }
    }

    async fn finish_handshake(&self, cause: Cause) -> Result<Option<Task>, Fault> {
        // A server that only dislikes this message can still serve the host.
        let unless_outage = |fault: Fault| if fault.is_outage() { Err(fault) } else { Ok(()) };
        self.tell(&self.wishes.initialized(), cause).await.or_else(unless_outage)?;
        let stream = match &self.transport {
            Transport::Streamable(channel) => {
                Some(Task::spawn(streamable::listen(channel.clone())))
            }
            Transport::HttpSse { .. } => None,
            Transport::Translated(translator) => {
                translator.listener.start();
                None
            }
        };
        for request in self.wishes.requests() {
            self.restore(&request, cause).await?;
        }
        Ok(stream)
    }

    /// Repeats a wish of the host's. One that the server fails is dropped, or it would fail each
    /// new session. Its 404 says nothing of this session either.
    async fn restore(&self, wish: &Message, cause: Cause) -> Result<(), Fault> {
        let outcome = timeout(RESTORE_TIMEOUT, self.exchange(wish, cause)).await;
        let outcome = outcome.unwrap_or_else(|_| {
            self.cancel(wish);
            Err(Fault::unanswered())
        });
        match outcome.and_then(|reply| Fault::unless_error(&reply).map(drop)) {
            Err(fault) if fault.kind != Kind::Unavailable => {
                let (method, uri) = (wish.method(), wish.params().text("uri").unwrap_or_default());
                note(format_args!("dropped the host's earlier {method} {uri}: {fault}"));
                self.wishes.forget(wish);
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// The session is lost when the server has forgotten it, or no longer speaks its revision.
    fn mark_if_lost<T>(&self, outcome: Result<T, Fault>) -> Result<T, Fault> {
        outcome.map_err(|mut fault| {
            if fault.kind == Kind::Refused && self.shows_other_revision(&fault) {
                fault.kind = Kind::SessionLost;
            }
            self.lost.set(self.lost.get() || fault.kind == Kind::SessionLost);
            fault
        })
    }

    /// A server of the other era refuses a request for whatever it misses first.
    fn shows_other_revision(&self, refusal: &Fault) -> bool {
        match (refusal.code(), self.channel()) {
            (Some(UNSUPPORTED_VERSION), _) => true,
            (code, Some(_)) => code == Some(HEADER_MISMATCH),
            (_, None) => {
                let said = refusal.message.to_ascii_lowercase();
                refusal.status == Some(StatusCode::BAD_REQUEST)
                    && (blames_session(refusal) || said.contains("unsupported protocol version"))
            }
        }
    }
}

fn suggests_another_transport(fault: &Fault) -> bool {
    fault.kind == Kind::Refused
        && (fault.status.is_some_and(|status| matches!(status.as_u16(), 400 | 404 | 405))
            || matches!(fault.code(), Some(METHOD_NOT_FOUND | UNSUPPORTED_VERSION)))
}
