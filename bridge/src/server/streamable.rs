//! Streamable HTTP with a handshake: 2025-03-26 to 2025-11-25.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use broker_client::proto::sse::Cursor;
use http::{HeaderValue, StatusCode};
use tokio::time::{Instant, sleep};

use super::answer::Answer;
use super::channel::{Channel, Lost};
use super::links::Links;
use super::wire::Cause;
use crate::fault::{Fault, Kind};
use crate::message::Message;
use crate::tasks::Task;

/// The pause before resuming a stream whose server named none.
const DEFAULT_RETRY: Duration = Duration::from_millis(500);
/// For each stream in a row that brings no message, up to [`DEFAULT_RETRY`].
const POLL_SLOWS_BY: Duration = Duration::from_millis(25);
/// How often in a row resuming may bring nothing before the request is given up.
const MAX_FRUITLESS: u32 = 5;
/// A stream that stayed open this long was cut for being quiet, and has not failed.
const QUIET_STREAM: Duration = Duration::from_secs(10);

pub(super) async fn open(
    links: &Rc<Links>,
    lost: &Lost,
    initialize: &Message,
    cause: Cause,
) -> Result<(Rc<Channel>, Message), Fault> {
    let channel = Channel::new(links, lost, None);
    let reply = ask(&channel, initialize, cause).await?;
    channel.accept(&reply)?;
    Ok((channel, reply))
}

pub(super) async fn ask(
    channel: &Rc<Channel>,
    request: &Message,
    cause: Cause,
) -> Result<Message, Fault> {
    let mut elsewhere = channel.expect(request)?;
    // What the server asks of the host meanwhile is cancelled, unless the request succeeds.
    let questions = RefCell::new(Vec::new());
    let deliver = async |other| {
        let question = channel.deliver_during(Some(request), other).await;
        questions.borrow_mut().extend(question);
    };
    let reply = tokio::select! {
        biased;
        Some(reply) = elsewhere.settled() => reply,
        reply = follow(channel, request, cause, &deliver) => reply?,
    };
    questions.take().into_iter().filter(|_| reply.result().is_some()).for_each(Task::detach);
    Ok(reply.answering(request))
}

/// Reads the request's own stream, across the cuts that the server lets it resume from.
async fn follow(
    channel: &Rc<Channel>,
    request: &Message,
    cause: Cause,
    deliver: &impl AsyncFn(Message),
) -> Result<Message, Fault> {
    let mut answer = channel.post(request, cause).await?;
    let (mut fruitless, empty, mut pause) = (0, Cell::new(0), DEFAULT_RETRY);
    let deliver = async |message| {
        empty.set(0);
        deliver(message).await;
    };
    loop {
        let (before, opened) = (answer.cursor().last_id, Instant::now());
        let cut = match answer.reply_to(request, &deliver).await {
            Ok(reply) => {
                answer.discard();
                return Ok(reply);
            }
            Err(fault) => fault,
        };
        let Cursor { last_id, retry } = answer.cursor();
        pause = retry.unwrap_or(pause);
        if last_id != before || answer.asks_to_be_polled() || opened.elapsed() > QUIET_STREAM {
            fruitless = 0;
        }
        // A server that has had nothing to say for a while is not polled in a tight loop.
        let pause = pause.max(DEFAULT_RETRY.min(POLL_SLOWS_BY * empty.replace(empty.get() + 1)));
        let resumed = match last_id.filter(|_| !answer.is_past_limit()) {
            Some(id) => Box::pin(resume(channel, id, pause, &mut fruitless, cause)).await,
            None => None,
        };
        // Whatever stops the resumption, the request itself was sent.
        let Some(resumed) = resumed else {
            channel.cancel(request);
            return Err(cut);
        };
        answer = resumed.continuing(&answer);
    }
}

/// Opens the stream that goes on after an event. Each try counts as fruitless.
async fn resume(
    channel: &Channel,
    after: HeaderValue,
    pause: Duration,
    fruitless: &mut u32,
    cause: Cause,
) -> Option<Answer> {
    while *fruitless < MAX_FRUITLESS {
        *fruitless += 1;
        sleep(pause).await;
        // A 404 may only mean that there is no GET. The cancellation that follows will tell.
        let fault = match channel.get(Some(after.clone()), cause).await {
            Ok(resumed) => return Some(resumed),
            Err(fault) => fault,
        };
        match fault.kind {
            // Noticing can take far longer than the pause that the server named.
            _ if has_not_noticed_cut(&fault) => sleep(DEFAULT_RETRY * *fruitless).await,
            Kind::Unavailable | Kind::OutcomeUnknown => {}
            _ => break,
        }
    }
    None
}

/// Keeps the GET stream open for as long as the server offers one.
pub(super) async fn listen(channel: Rc<Channel>) {
    let mut backoff = channel.links.outage.backoff();
    let (mut cursor, mut has_worked, mut has_gap) = (Cursor::default(), false, false);
    loop {
        match channel.get(cursor.last_id.clone(), Cause::Background).await {
            Ok(answer) => {
                has_worked = true;
                if has_gap {
                    channel.links.outage.request_catch_up();
                }
                let mut answer = answer.starting_at(cursor);
                while let Ok(Some(message)) = answer.next().await {
                    backoff.reset();
                    channel.deliver(message).await;
                }
                // Resuming before an oversized event would only bring it again.
                cursor = if answer.is_past_limit() { Cursor::default() } else { answer.cursor() };
                has_gap = cursor.last_id.is_none();
                if let Some(retry) = cursor.retry {
                    sleep(retry).await;
                    continue;
                }
            }
            Err(fault) if has_not_noticed_cut(&fault) || fault.is_outage() => {
                has_gap = true;
                backoff.hold_after(&fault).await;
            }
            Err(fault) => match channel.classify(fault).kind {
                Kind::SessionLost if has_worked => return channel.lose(),
                _ if cursor.last_id.take().is_some() => has_gap = true,
                _ => return,
            },
        }
        backoff.wait().await;
    }
}

pub(super) async fn close(channel: &Channel) {
    if channel.has_session() {
        let _ = channel.delete().await;
    }
}

/// Whether the server still takes the last stream to be open.
fn has_not_noticed_cut(fault: &Fault) -> bool {
    fault.status == Some(StatusCode::CONFLICT)
}
