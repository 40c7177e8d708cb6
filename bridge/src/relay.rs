//! Takes the host's lines, and gives each request exactly one reply.
//!
//! A request is one future that yields one message, so none is answered twice or not at all. The
//! exception is MCP's own: a request that the host cancels gets no reply.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use broker_client::Client;
use broker_client::proto::send::MAX_BODY_BYTES;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::fault::{Fault, Kind};
use crate::front::Front;
use crate::host::{Host, note};
use crate::json::{Json, Object, Outline, split_array};
use crate::message::{self, INVALID_REQUEST, Id, Message};
use crate::outage::Outage;
use crate::server::{LISTEN, Server};
use crate::stdio::{self, Input, Reader};
use crate::tasks::{Task, Wait, Waiters};
use crate::{Options, platform};

/// Each takes a socket here and two in the daemon. Further requests wait their turn.
const MAX_AT_ONCE: usize = 128;
/// The room for messages that are not done with, in bytes. Past it they are refused.
const ROOM: u32 = 256 * 1024 * 1024;
/// The least that one message takes of that room.
const LEAST_ROOM: usize = 16 * 1024;
const MAX_BATCH: usize = ROOM as usize / LEAST_ROOM;
const NOTIFICATION_TIMEOUT: Duration = Duration::from_secs(10);
/// How long requests may run on after stdin has ended, as it does at once in a shell pipeline.
const GRACE: Duration = Duration::from_secs(5);
/// How long the host then has to read the last replies.
const LAST_REPLIES: Duration = Duration::from_secs(10);

/// Yields the reply to one message, if it gets one.
type Work = LocalBoxFuture<'static, Option<Json>>;

struct Relay {
    host: Rc<Host>,
    server: Rc<Server>,
    front: Rc<Front>,
    timeout: Duration,
    /// Settled by a cancellation, dismissed when the bridge exits.
    running: Waiters<()>,
    turns: Semaphore,
    room: std::sync::Arc<Semaphore>,
    /// Keeps notifications in order.
    notifying: Mutex<()>,
}

pub(crate) async fn run(broker: &Client, options: Options) -> io::Result<()> {
    let (stdin, stdout, _modes) = platform::stdio()?;
    let (host, lines) = Host::new();
    let (host, outage) = (Rc::new(host), Rc::new(Outage::default()));
    let Options { target, headers, .. } = &options;
    let server = Rc::new(Server::new(broker, target, headers, host.clone(), outage.clone()));
    let front = Front::new(broker, &options, server.clone(), host.clone(), outage);
    let front = Rc::new(front.map_err(io::Error::other)?);
    let relay = Rc::new(Relay {
        host,
        server,
        front,
        timeout: options.timeout,
        running: Waiters::new(),
        turns: Semaphore::new(MAX_AT_ONCE),
        room: Semaphore::new(ROOM as usize).into(),
        notifying: Mutex::default(),
    });
    let watch = Task::spawn(relay.front.clone().watch());
    let ended = tokio::select! {
        biased;
        written = stdio::write_lines(stdout, lines) => written,
        read = relay.serve(Reader::new(stdin)) => read,
        () = platform::told_to_stop() => Ok(()),
    };
    drop(watch);
    tokio::join!(relay.front.save(), relay.server.close());
    ended.or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => Ok(()),
        _ => Err(error),
    })
}

impl Relay {
    async fn serve(self: &Rc<Self>, mut stdin: Reader<platform::Stdin>) -> io::Result<()> {
        while let Some(input) = stdin.next().await? {
            match input {
                Input::Line(line) if line.is_empty() => {}
                Input::Line(line) => self.take_line(line).await,
                Input::TooLarge(outline) => {
                    let cause = format!("is larger than {} MiB", MAX_BODY_BYTES >> 20);
                    self.send(self.reject(&outline, &cause)).await;
                }
            }
        }
        tokio::select! {
            () = self.finish() => {}
            () = platform::stdout_closed() => {}
        }
        Ok(())
    }

    async fn finish(&self) {
        self.front.end_subscriptions();
        let idle = || self.room.acquire_many(ROOM).map(drop);
        let _ = timeout(GRACE, idle()).await;
        self.running.dismiss_all();
        let drained = async {
            idle().await;
            self.host.close().await;
            // The writer's end ends the relay.
            std::future::pending::<()>().await;
        };
        let _ = timeout(LAST_REPLIES, drained).await;
    }

    /// A batch is taken apart, since only one revision's servers know batches.
    async fn take_line(self: &Rc<Self>, line: Bytes) {
        let batch = split_array(&line).filter(|batch| !batch.is_empty());
        let size = line.len().max(LEAST_ROOM * batch.as_ref().map_or(1, Vec::len));
        let room = u32::try_from(size).map(|size| self.room.clone().try_acquire_many_owned(size));
        let Ok(Ok(room)) = room else {
            let reply = match batch {
                None => self.turn_away(line, 1),
                Some(batch) => {
                    as_batch(batch.iter().map(|part| self.turn_away(part.clone(), batch.len())))
                }
            };
            return self.send(reply).await;
        };
        let work = match batch {
            None => self.start(line),
            Some(batch) => {
                join_all(batch.into_iter().map(|part| self.start(part))).map(as_batch).boxed_local()
            }
        };
        spawn_local(self.clone().complete(work, room));
    }

    async fn complete(self: Rc<Self>, work: Work, _room: OwnedSemaphorePermit) {
        self.send(work.await).await;
    }

    async fn send(&self, reply: Option<Json>) {
        if let Some(reply) = reply {
            self.host.send(reply).await;
        }
    }

    /// Does at once what has to happen in the order of the lines, and returns the rest.
    fn start(self: &Rc<Self>, text: Bytes) -> Work {
        let done = |reply| std::future::ready(reply).boxed_local();
        let Some(message) = Message::parse(text.clone()) else {
            return done(
                self.reject(&Outline::of(&text), "is not valid JSON-RPC on one line of UTF-8"),
            );
        };
        if message.is_response() {
            self.host.answered(message);
            return done(None);
        }
        if !message.is_request() {
            if message.cancelled_id().is_some_and(|id| !self.running.settle(&id, ())) {
                return done(None);
            }
            return self.clone().notify(message).map(|()| None).boxed_local();
        }
        match self.running.add(message.id()) {
            Some(stop) => self.clone().answer(message, stop).boxed_local(),
            None => {
                let error = "oauth-broker: a request with this id is still running.";
                done(Some(message.refuse(message::error(INVALID_REQUEST, error)).raw()))
            }
        }
    }

    async fn answer(self: Rc<Self>, request: Message, mut stop: Wait<()>) -> Option<Json> {
        let outcome = tokio::select! {
            biased;
            stop = stop.settled() => match stop {
                Some(()) => return None,
                None => Err(Fault::unknown("stdin ended before the server answered")),
            },
            outcome = self.answer_in_time(&request) => outcome,
        };
        Some(outcome.unwrap_or_else(|fault| fault.into_reply(&request)).raw())
    }

    async fn answer_in_time(&self, request: &Message) -> Result<Message, Fault> {
        if request.method() == LISTEN {
            return self.front.answer(request).await;
        }
        // A ping asks whether the bridge lives, and must not wait behind slow calls.
        if self.turns.available_permits() == 0 && request.method() == "ping" {
            return Ok(self.front.own_reply(request, Object::default()));
        }
        let mut deadline = std::pin::pin!(sleep(self.timeout));
        let late = |kind, cause| {
            let seconds = self.timeout.as_secs();
            Fault::new(
                kind,
                format_args!("{cause} within {seconds} s, which `--timeout` can raise"),
            )
        };
        let _turn = tokio::select! {
            biased;
            () = &mut deadline => return Err(late(Kind::Unavailable, "earlier requests left no turn")),
            turn = self.turns.acquire() => turn,
        };
        tokio::select! {
            biased;
            outcome = self.front.answer(request) => outcome,
            () = deadline => {
                self.server.cancel(request);
                Err(late(Kind::OutcomeUnknown, "the server gave no result"))
            }
        }
    }

    async fn notify(self: Rc<Self>, notification: Message) {
        let _order = self.notifying.lock().await;
        let _ = timeout(NOTIFICATION_TIMEOUT, self.server.tell(&notification)).await;
    }

    /// Responses and cancellations still count when there is no room, because they make room.
    fn turn_away(&self, text: Bytes, batch_size: usize) -> Option<Json> {
        let message = Message::parse(text)?;
        if message.is_request() {
            let fault = match batch_size {
                ..=MAX_BATCH => Fault::new(Kind::Unavailable, "too many requests are waiting"),
                _ => Fault::new(
                    Kind::Refused,
                    format_args!("a batch holds {MAX_BATCH} messages at most"),
                ),
            };
            return Some(fault.into_reply(&message).raw());
        }
        if let Some(id) = message.cancelled_id() {
            self.running.settle(&id, ());
        } else if message.is_response() {
            self.host.answered(message);
        }
        None
    }

    /// Tells whoever waits on an unusable message. Without an id there is only the note, because
    /// some hosts drop the connection over an error whose id is null.
    fn reject(&self, outline: &Object, cause: &str) -> Option<Json> {
        note(format_args!("a message on stdin {cause}, and was not relayed"));
        let id = outline.get("id").filter(|id| Id::of(Some(id)).is_usable())?;
        let text = format!("oauth-broker: the host's message {cause}, and was not relayed.");
        let error = message::error(INVALID_REQUEST, &text);
        let reply = message::response(Some(id.clone()), "error", error);
        if !outline.has("method") && (outline.has("result") || outline.has("error")) {
            self.host.answered(reply);
            return None;
        }
        Some(reply.raw())
    }
}

fn as_batch(replies: impl IntoIterator<Item = Option<Json>>) -> Option<Json> {
    let mut replies = replies.into_iter().flatten().peekable();
    replies.peek().is_some().then(|| Json::array(replies))
}
