//! The one `subscriptions/listen` stream that brings a translated host its notifications.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use http::StatusCode;
use serde_json::json;
use tokio::sync::{Mutex, oneshot};
use tokio::time::timeout;

use super::stateless::{LISTEN, Stateless};
use super::wire::Cause;
use crate::fault::{Fault, Kind};
use crate::json::{Json, Object};
use crate::message::Message;
use crate::tasks::Task;

const RESOURCES: &str = "resourceSubscriptions";
const ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Listener {
    stateless: Rc<Stateless>,
    meta: Object,
    /// The server's.
    capabilities: Object,
    stream: RefCell<Option<Task>>,
    /// The resources that the stream follows.
    uris: RefCell<BTreeSet<String>>,
    changing: Mutex<()>,
}

/// Takes the server's first word on a stream: its acknowledgement or its refusal. It is dropped
/// when an outage prevents one.
type Verdict = oneshot::Sender<Result<Message, Fault>>;

impl Listener {
    pub(super) fn new(stateless: Rc<Stateless>, meta: Object, capabilities: Object) -> Self {
        let (stream, uris, changing) = Default::default();
        Self { stateless, meta, capabilities, stream, uris, changing }
    }

    pub(super) fn start(&self) {
        self.stream.replace(self.listen(&self.uris.borrow(), oneshot::channel().0));
    }

    pub(super) async fn subscribe(&self, uri: &str) -> Result<(), Fault> {
        self.change(|uris| uris.insert(uri.to_owned())).await
    }

    pub(super) async fn unsubscribe(&self, uri: &str) -> Result<(), Fault> {
        self.change(|uris| uris.remove(uri)).await
    }

    pub(super) fn is_offered(&self, capability: &str, feature: &str) -> bool {
        self.capabilities.object(capability).is_true(feature)
    }

    /// A filter cannot change, so a new stream opens, and the old one closes once that is in force.
    /// `edit` returns whether it changed anything.
    async fn change(&self, edit: impl FnOnce(&mut BTreeSet<String>) -> bool) -> Result<(), Fault> {
        let _alone = self.changing.lock().await;
        let mut uris = self.uris.borrow().clone();
        if edit(&mut uris) {
            let (verdict, heard) = oneshot::channel();
            let stream = self.listen(&uris, verdict);
            if let Ok(Ok(verdict)) = timeout(ACKNOWLEDGEMENT_TIMEOUT, heard).await {
                let acknowledgement = verdict?;
                if uris.difference(&self.uris.borrow()).any(|new| declines(&acknowledgement, new)) {
                    return Err(Fault::new(Kind::Refused, "the server declined the subscription"));
                }
            }
            self.stream.replace(stream);
            self.uris.replace(uris);
        }
        Ok(())
    }

    fn listen(&self, uris: &BTreeSet<String>, verdict: Verdict) -> Option<Task> {
        let mut filter = Object::default();
        for list in ["tools", "prompts", "resources"] {
            if self.is_offered(list, "listChanged") {
                filter = filter.with(&format!("{list}ListChanged"), json!(true));
            }
        }
        if !uris.is_empty() {
            filter = filter.with(RESOURCES, json!(uris));
        }
        (filter != Object::default()).then(|| {
            let params = Object::default().with("_meta", &self.meta).with("notifications", filter);
            Task::spawn(keep_listening(self.stateless.clone(), params, verdict))
        })
    }
}

async fn keep_listening(stateless: Rc<Stateless>, params: Object, first: Verdict) {
    let outage = &stateless.links.outage;
    let (mut backoff, first) = (outage.backoff(), Cell::new(Some(first)));
    let acknowledged = async |acknowledgement| match first.take() {
        Some(first) => drop(first.send(Ok(acknowledgement))),
        // Changes may have been missed between two streams.
        None => outage.request_catch_up(),
    };
    loop {
        let request = Message::request(LISTEN, params.clone());
        let outcome = stateless.listen(&request, Cause::Background, &acknowledged).await;
        match (outcome.and_then(|reply| Fault::unless_error(&reply).map(drop)), first.take()) {
            // Another filter may be accepted, and the stream before this one still works.
            (Err(fault), Some(first)) if is_refusal(&fault) && !first.is_closed() => {
                return drop(first.send(Err(fault)));
            }
            (Err(fault), _) if !fault.is_outage() => return,
            (Err(fault), first) => {
                drop(first);
                backoff.hold_after(&fault).await;
            }
            (Ok(()), _) => {}
        }
        backoff.wait().await;
    }
}

/// An acknowledgement repeats the part of the filter that the server will honour.
fn declines(acknowledgement: &Message, uri: &str) -> bool {
    let is_it = |agreed: &Json| agreed.read::<String>().as_deref() == Some(uri);
    let params = acknowledgement.params();
    params
        .get("notifications")
        .is_some_and(|agreed| !agreed.fields().list(RESOURCES).iter().any(is_it))
}

fn is_refusal(fault: &Fault) -> bool {
    matches!(fault.kind, Kind::Refused | Kind::TokenRejected)
        || fault.status == Some(StatusCode::INTERNAL_SERVER_ERROR)
}
