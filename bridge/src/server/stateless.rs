//! Streamable HTTP from 2026-07-28: no handshake, and headers that mirror each request.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use http::{HeaderMap, HeaderName};
use tokio::sync::Notify;

use super::answer::Answer;
use super::links::Links;
use super::marks::{Marks, encode};
use super::paging::all_tools;
use super::wire::{Cause, PROTOCOL_VERSION};
use crate::fault::{Fault, Kind};
use crate::host::note;
use crate::json::{Json, Object};
use crate::message::{HEADER_MISMATCH, Message};

pub(super) const REVISION: &str = "2026-07-28";
pub(super) const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub(super) const CLIENT_KEY: &str = "io.modelcontextprotocol/clientInfo";
pub(super) const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";
pub(crate) const LISTEN: &str = "subscriptions/listen";
pub(crate) const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

pub(super) struct Stateless {
    pub(super) links: Rc<Links>,
    /// By the name of the tool, for those that have any.
    marks: RefCell<HashMap<String, Marks>>,
}

impl Stateless {
    pub(super) fn new(links: Rc<Links>) -> Self {
        Self { links, marks: RefCell::default() }
    }

    pub(super) async fn ask(&self, request: &Message, cause: Cause) -> Result<Message, Fault> {
        match self.ask_once(request, cause).await {
            Err(fault) if is_missing_marks(request, &fault) => {
                let sent = self.headers(request);
                let meta = request.params().object("_meta").with_optional("progressToken", None);
                let ask = async |list: &Message| self.ask_once(list, cause).await;
                let listed = Box::pin(all_tools(Object::default().with("_meta", meta), ask));
                if listed.await.is_err() || self.headers(request) == sent {
                    return Err(fault);
                }
                self.ask_once(request, cause).await
            }
            outcome => outcome,
        }
    }

    /// Posts a notification, which need not name the revision as a request does.
    pub(super) async fn tell(
        &self,
        notification: &Message,
        host_meta: &Object,
    ) -> Result<(), Fault> {
        let mut headers = self.headers(notification);
        if let Some(version) = host_meta.text(VERSION_KEY) {
            headers.entry(PROTOCOL_VERSION).or_insert(encode(&version));
        }
        let response = self.links.wire.post(None, headers, notification, Cause::Background).await?;
        Answer::new(response).discard();
        Ok(())
    }

    /// Follows one `subscriptions/listen` stream to its end. The acknowledgement goes to the
    /// caller, and the other notifications to the host. A cancellation counts as a graceful end.
    pub(super) async fn listen(
        &self,
        request: &Message,
        cause: Cause,
        acknowledged: impl AsyncFn(Message),
    ) -> Result<Message, Fault> {
        let mut answer = self.post(request, cause).await?.without_end();
        let cancelled = Notify::new();
        let deliver = async |message: Message| match message.method() {
            ACKNOWLEDGED => acknowledged(message).await,
            _ if message.cancelled_id().as_ref() == Some(request.id()) => {
                cancelled.notify_one();
                std::future::pending().await
            }
            _ => self.deliver(message).await,
        };
        tokio::select! {
            reply = answer.reply_to(request, deliver) => Ok(reply?.answering(request)),
            () = cancelled.notified() => {
                Ok(request.reply(subscription_tag(request).with("resultType", "complete")))
            }
        }
    }

    async fn ask_once(&self, request: &Message, cause: Cause) -> Result<Message, Fault> {
        let mut answer = self.post(request, cause).await?;
        let reply = answer.reply_to(request, async |other| self.deliver(other).await).await?;
        answer.discard();
        let reply = reply.answering(request);
        Ok(if request.method() == "tools/list" { self.learn_marks(reply) } else { reply })
    }

    async fn post(&self, request: &Message, cause: Cause) -> Result<Answer, Fault> {
        self.links.wire.post(None, self.headers(request), request, cause).await.map(Answer::new)
    }

    /// A server of this revision makes no requests, and there would be no way to answer one.
    async fn deliver(&self, message: Message) {
        if !message.is_request() && !message.is_response() {
            self.links.host.notify(&message).await;
        }
    }

    fn headers(&self, request: &Message) -> HeaderMap {
        let params = request.params();
        let name = match request.method() {
            "tools/call" | "prompts/get" => params.text("name"),
            "resources/read" => params.text("uri"),
            "tasks/get" | "tasks/update" | "tasks/cancel" => params.text("taskId"),
            _ => None,
        };
        let mut headers = HeaderMap::new();
        if request.method() == "tools/call"
            && let Some(marks) = self.marks.borrow().get(name.as_deref().unwrap_or_default())
        {
            headers.extend(marks.headers(&params.object("arguments")));
        }
        let version = params.object("_meta").text(VERSION_KEY);
        headers.extend(version.map(|version| (PROTOCOL_VERSION, encode(&version))));
        headers.extend(name.map(|name| (NAME, encode(&name))));
        headers.insert(METHOD, encode(request.method()));
        headers
    }

    /// Records each tool's `x-mcp-header` marks, and drops the tools whose marks are invalid.
    fn learn_marks(&self, reply: Message) -> Message {
        let Some(page) = reply.result().map(Json::fields) else { return reply };
        let mut known = self.marks.borrow_mut();
        let mut tools = page.list("tools");
        let listed = tools.len();
        tools.retain(|tool| {
            let tool = tool.fields();
            let name = tool.text("name").unwrap_or_default();
            known.remove(&name);
            match Marks::of(tool.get("inputSchema")) {
                Ok(marks) => known.extend(marks.map(|marks| (name, marks))),
                Err(reason) => {
                    note(format_args!("the tool {name} is left out: an x-mcp-header {reason}"));
                    return false;
                }
            }
            true
        });
        if tools.len() == listed {
            return reply;
        }
        reply.with("result", page.with("tools", Json::array(tools)))
    }
}

/// The `_meta` that names the subscription which `listen` opens.
pub(crate) fn subscription_tag(listen: &Message) -> Object {
    let meta = Object::default().with_optional(SUBSCRIPTION_KEY, listen.raw_id());
    Object::default().with("_meta", meta)
}

/// The host may call a tool that it has not listed through this bridge, or that has changed.
fn is_missing_marks(request: &Message, fault: &Fault) -> bool {
    fault.kind == Kind::Refused
        && fault.code() == Some(HEADER_MISMATCH)
        && request.method() == "tools/call"
}
