//! Telling the host of changes. One of 2026-07-28 hears them only on a `subscriptions/listen`,
//! which the bridge therefore keeps open through outages.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use serde_json::json;
use tokio::sync::watch;

use super::Front;
use crate::fault::Fault;
use crate::json::Object;
use crate::message::{METHOD_NOT_FOUND, Message};
use crate::server::{ACKNOWLEDGED, Cause, subscription_tag};

const TOOLS_CHANGED: &str = "toolsListChanged";

#[derive(Default)]
pub(super) struct Subscriptions {
    open: RefCell<Vec<Weak<Subscription>>>,
    is_ending: watch::Sender<bool>,
}

struct Subscription {
    filter: Object,
    /// The `_meta` that names it.
    tag: Object,
    is_acknowledged: Cell<bool>,
}

impl Front {
    pub(super) async fn listen(&self, request: &Message) -> Result<Message, Fault> {
        let subscription = Rc::new(Subscription {
            filter: request.params().object("notifications"),
            tag: subscription_tag(request),
            is_acknowledged: Cell::new(false),
        });
        self.subscriptions.open.borrow_mut().retain(|open| open.strong_count() > 0);
        self.subscriptions.open.borrow_mut().push(Rc::downgrade(&subscription));
        let mut is_ending = self.subscriptions.is_ending.subscribe();
        tokio::select! {
            outcome = self.keep_open(request, &subscription) => outcome,
            _ = is_ending.wait_for(|ending| *ending) => Ok(self.own_reply(request, subscription.tag.clone())),
        }
    }

    pub(crate) fn end_subscriptions(&self) {
        self.subscriptions.is_ending.send_replace(true);
    }

    /// `list` is `tools`, `prompts` or `resources`.
    pub(super) async fn announce(&self, list: &str) {
        let is_promised =
            self.promised.borrow().as_ref().is_some_and(|promised| promised.has(list));
        let wanted = format!("{list}ListChanged");
        let open: Vec<_> =
            self.subscriptions.open.borrow().iter().filter_map(Weak::upgrade).collect();
        let listeners =
            open.iter().filter(|open| open.is_acknowledged.get() && open.filter.is_true(&wanted));
        let params =
            listeners.map(|open| open.tag.clone()).chain(is_promised.then(Object::default));
        for params in params {
            let change =
                Message::notification(&format!("notifications/{list}/list_changed"), params);
            self.host.notify(&change).await;
        }
    }

    async fn keep_open(
        &self,
        request: &Message,
        subscription: &Subscription,
    ) -> Result<Message, Fault> {
        let outage = &self.outage;
        let (mut backoff, mut cause) = (outage.backoff(), Cause::Host);
        let acknowledged = async |message: Message| {
            // Changes may have been missed between two streams.
            if subscription.is_acknowledged.get() {
                outage.request_catch_up();
            }
            self.acknowledge(subscription, message.params()).await;
        };
        loop {
            let outcome = self.server.listen(request, cause, &acknowledged).await;
            match outcome.and_then(|reply| Fault::unless_error(&reply).map(drop).and(Ok(reply))) {
                Err(fault) if fault.is_outage() => {
                    let params =
                        subscription.tag.clone().with("notifications", &subscription.filter);
                    self.acknowledge(subscription, params).await;
                    backoff.hold_after(&fault).await;
                }
                // The host listens because the bridge said that the tools may change.
                Err(fault)
                    if fault.code() == Some(METHOD_NOT_FOUND)
                        && subscription.filter.is_true(TOOLS_CHANGED) =>
                {
                    self.acknowledge(subscription, subscription.tag.clone()).await;
                    return std::future::pending().await;
                }
                outcome => return outcome,
            }
            cause = Cause::Background;
            backoff.wait().await;
        }
    }

    /// Only the first acknowledgement reaches the host.
    async fn acknowledge(&self, subscription: &Subscription, params: Object) {
        if subscription.is_acknowledged.replace(true) {
            return;
        }
        let mut agreed = params.object("notifications");
        if subscription.filter.is_true(TOOLS_CHANGED) {
            agreed = agreed.with(TOOLS_CHANGED, json!(true));
        }
        self.host
            .notify(&Message::notification(ACKNOWLEDGED, params.with("notifications", agreed)))
            .await;
    }
}
