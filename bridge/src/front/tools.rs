//! `tools/list`: remembered as it passes, served from memory in an outage, and joined by `sign_in`.

use serde_json::json;

use super::Front;
use super::memory::Topic;
use crate::fault::Fault;
use crate::host::note;
use crate::json::{Json, Object};
use crate::message::Message;
use crate::server::{MAX_TOOLS_BYTES, next_cursor};

const SIGN_IN: &str = "sign_in";
/// For a server that has taken the usual name.
const OTHER_SIGN_IN: &str = "broker_sign_in";

#[derive(Default)]
pub(super) struct Tools {
    /// The server's tools as the host has them.
    told: Option<Json>,
    /// The server has a tool named `sign_in` of its own.
    has_own_sign_in: bool,
    /// A listing under way: the cursor of its next page, and the tools so far.
    partial: Option<(String, Vec<Json>)>,
}

impl Front {
    pub(super) async fn list_tools(&self, request: &Message) -> Result<Message, Fault> {
        let cursor = request.params().text("cursor").filter(|cursor| !cursor.is_empty());
        if let Some(cursor) = cursor {
            let reply = self.forward(request).await?;
            self.record_page(Some(cursor), &reply).await;
            return Ok(reply);
        }
        let outcome = self.forward_promptly(request, Topic::Tools).await;
        let page = match outcome {
            _ if self.was_overpromised(&outcome) => Object::default(),
            Ok(reply) => {
                self.record_page(None, &reply).await;
                match reply.result() {
                    Some(page) if self.needs_login() => page.fields(),
                    _ => return Ok(reply),
                }
            }
            Err(fault) if fault.is_outage() => {
                note(format_args!("listing the last known tools: {fault}"));
                let known = self.recall(Topic::Tools).await.unwrap_or_else(|| Json::array([]));
                self.tools.borrow_mut().record_told(&known);
                self.outage.request_catch_up();
                Object::default().with("tools", known)
            }
            Err(fault) => return Err(fault),
        };
        let tools = page.list("tools").into_iter().chain(self.sign_in_tool());
        Ok(self.own_list(request, page.with("tools", Json::array(tools))))
    }

    /// Takes the server's whole list, and returns whether the host has another.
    pub(super) async fn record_tools(&self, tools: Vec<Json>) -> bool {
        let tools = Json::array(tools);
        let told = self.tools.borrow_mut().record_told(&tools);
        let has_changed = told.is_some_and(|told| told != tools);
        self.memory
            .remember(Topic::Tools, Some(tools).filter(|tools| tools.len() <= MAX_TOOLS_BYTES));
        self.save().await;
        has_changed
    }

    pub(super) fn sign_in_name(&self) -> &'static str {
        if self.tools.borrow().has_own_sign_in { OTHER_SIGN_IN } else { SIGN_IN }
    }

    /// The description of `sign_in`, while a login is needed.
    fn sign_in_tool(&self) -> Option<Json> {
        let description = "This server needs the user to sign in. Returns a link: show it to the \
                           user, who opens it. The other tools work once that is done.";
        let tool = json!({
            "name": self.sign_in_name(),
            "description": description,
            "inputSchema": { "type": "object", "properties": {} },
        });
        self.needs_login().then(|| tool.into())
    }

    /// Before any listing, a healthy server may own the name.
    pub(super) fn is_sign_in(&self, request: &Message) -> bool {
        request.raw().mentions(SIGN_IN)
            && request.params().text("name").as_deref() == Some(self.sign_in_name())
            && (self.login.borrow().was_ever_needed || self.tools.borrow().told.is_some())
    }

    async fn record_page(&self, cursor: Option<String>, reply: &Message) {
        let Some(page) = reply.result().map(Json::fields) else { return };
        let whole = self.tools.borrow_mut().add_page(cursor, &page);
        if let Some(tools) = whole {
            self.record_tools(tools).await;
        }
    }
}

impl Tools {
    /// Returns the whole list after its last page.
    fn add_page(&mut self, cursor: Option<String>, page: &Object) -> Option<Vec<Json>> {
        let mut tools = match cursor {
            Some(cursor) => self.partial.take_if(|(expected, _)| *expected == cursor)?.1,
            None => Vec::new(),
        };
        let added = page.list("tools");
        self.has_own_sign_in |= added.iter().any(is_named_sign_in);
        tools.extend(added);
        let Some(next) = next_cursor(page) else { return Some(tools) };
        let fits = tools.iter().map(Json::len).sum::<usize>() <= MAX_TOOLS_BYTES;
        self.partial = fits.then_some((next, tools));
        None
    }

    /// Returns what the host was told before.
    pub(super) fn record_told(&mut self, tools: &Json) -> Option<Json> {
        self.has_own_sign_in = tools.items().iter().any(is_named_sign_in);
        self.told.replace(tools.clone())
    }
}

fn is_named_sign_in(tool: &Json) -> bool {
    tool.mentions(SIGN_IN) && tool.fields().text("name").as_deref() == Some(SIGN_IN)
}
