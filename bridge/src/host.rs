//! The way to the host: messages for stdout, requests that it has to answer, and notes for stderr.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use broker_client::proto::text::excerpt;
use tokio::sync::mpsc;

use crate::json::Json;
use crate::message::Message;
use crate::tasks::{Wait, Waiters};

/// Short, so that a host that reads slowly slows the server and fills no memory.
const QUEUED_LINES: usize = 2;
/// Few enough to fit a pipe that nobody reads, where one more would block the relay.
const MAX_NOTES: usize = 50;

/// A line for stdout. `None` is the last.
pub(crate) type Line = Option<Json>;

pub(crate) struct Host {
    lines: mpsc::Sender<Line>,
    questions: Waiters<Message>,
}

/// A request that the host has been sent. Dropped while open, it is cancelled.
pub(crate) struct Question {
    request: Message,
    /// The request, under the id that the host knows it by.
    pub(crate) sent: Message,
    wait: Wait<Message>,
    lines: mpsc::Sender<Line>,
}

impl Host {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Line>) {
        let (lines, receiver) = mpsc::channel(QUEUED_LINES);
        (Self { lines, questions: Waiters::new() }, receiver)
    }

    /// What is sent after the host has gone is dropped.
    pub(crate) async fn send(&self, line: Json) {
        let _ = self.lines.send(Some(line)).await;
    }

    /// Passes on a server's notification.
    pub(crate) async fn notify(&self, notification: &Message) {
        if let Some(id) = notification.cancelled_id() {
            self.questions.dismiss(&id);
        }
        self.send(notification.raw()).await;
    }

    /// Sends a request. It keeps its id unless that is in use, as it can be after a new session.
    pub(crate) async fn ask(&self, request: Message) -> Question {
        let mut sent = request.clone();
        let wait = loop {
            match self.questions.add(sent.id()) {
                Some(wait) => break wait,
                None => sent = sent.with_private_id(),
            }
        };
        self.send(sent.raw()).await;
        Question { request, sent, wait, lines: self.lines.clone() }
    }

    pub(crate) fn open_questions(&self) -> usize {
        self.questions.len()
    }

    /// Takes the host's response to a [`Question`].
    pub(crate) fn answered(&self, response: Message) {
        self.questions.settle(&response.id().clone(), response);
    }

    pub(crate) async fn close(&self) {
        let _ = self.lines.send(None).await;
    }
}

impl Question {
    /// `None` when the server has cancelled the request.
    pub(crate) async fn answer(mut self) -> Option<Message> {
        Some(self.wait.settled().await?.answering(&self.request))
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        if self.wait.is_open() {
            let (lines, cancellation) = (self.lines.clone(), self.sent.cancellation().raw());
            tokio::spawn(async move { lines.send(Some(cancellation)).await });
        }
    }
}

/// Writes a line for the host's log.
pub(crate) fn note(text: impl Display) {
    static WRITTEN: AtomicUsize = AtomicUsize::new(0);
    let text = match WRITTEN.fetch_add(1, Ordering::Relaxed) {
        ..MAX_NOTES => excerpt(&text.to_string()),
        MAX_NOTES => "further notes are left out".to_owned(),
        _ => return,
    };
    let _ = io::stderr().write_all(format!("oauth-broker: {text}\n").as_bytes());
}
