//! `initialize` and `server/discover`, which are answered even when the server is away.

use serde_json::json;

use super::Front;
use super::memory::Topic;
use crate::fault::{Fault, Kind};
use crate::host::note;
use crate::json::{Json, Object};
use crate::message::Message;
use crate::server::{agree_on_revision, bridge_info, offers_only_handshakes};

const LISTS: [&str; 3] = ["tools", "prompts", "resources"];

impl Front {
    pub(super) async fn initialize(&self, request: &Message) -> Result<Message, Fault> {
        let reply = match self.forward_promptly(request, Topic::Welcome).await {
            Ok(reply) => {
                self.remember_session();
                announcing_tools(reply)
            }
            Err(fault) if fault.is_outage() => {
                let known =
                    self.recall(Topic::Welcome).await.map_or_else(stranger, |known| known.fields());
                let revision = agree_on_revision(request, known.text("protocolVersion"));
                self.server.promise_revision(revision);
                request.reply(self.stand_in(known, &fault).await.with("protocolVersion", revision))
            }
            Err(fault) => return Err(fault),
        };
        self.promised.replace(reply.result().map(|result| result.fields().object("capabilities")));
        Ok(reply)
    }

    /// The stand-in answers only for a server that is known to speak 2026-07-28. For any other, the
    /// error sends the host on to `initialize`, which suits whatever the server turns out to be.
    pub(super) async fn discover(&self, request: &Message) -> Result<Message, Fault> {
        match self.forward_promptly(request, Topic::Discovery).await {
            Err(fault) if fault.is_outage() => match self.recall(Topic::Discovery).await {
                Some(known) => {
                    Ok(self.own_list(request, self.stand_in(known.fields(), &fault).await))
                }
                None => Err(fault),
            },
            Err(fault) if offers_only_handshakes(fault.error.as_ref()) => {
                self.memory.remember(Topic::Discovery, None);
                // A host that saw the server's own code would not go on with `initialize`.
                Err(Fault::new(Kind::Refused, "the server speaks only revisions with `initialize`"))
            }
            outcome => {
                let result = outcome.as_ref().ok().and_then(Message::result);
                self.memory.remember(Topic::Discovery, result.cloned());
                outcome.map(announcing_tools)
            }
        }
    }

    pub(super) fn remember_session(&self) {
        if let Some(session) = self.server.current() {
            self.memory.remember(Topic::Welcome, Some(session.welcome().into()));
            if let Some(discovery) = session.discovery() {
                self.memory.remember(Topic::Discovery, Some(discovery.clone()));
            }
        }
    }

    /// Every list may change once the server is back, and there are tools for `sign_in` to be
    /// among.
    async fn stand_in(&self, known: Object, fault: &Fault) -> Object {
        note(format_args!("standing in for the server: {fault}"));
        let tools = self.recall(Topic::Tools).await;
        self.tools.borrow_mut().record_told(&tools.unwrap_or_else(|| Json::array([])));
        self.stood_in.set(true);
        self.owes_lists.set(true);
        self.outage.request_catch_up();
        let had = known.object("capabilities");
        let lists = LISTS.into_iter().filter(|list| *list == "tools" || had.has(list));
        known.with("capabilities", lists.fold(had.clone(), with_list_changed))
    }
}

/// A server that has never been reached may turn out to have any of the lists.
fn stranger() -> Object {
    let capabilities = LISTS.into_iter().fold(Object::default(), with_list_changed);
    Object::default().with("capabilities", capabilities).with("serverInfo", bridge_info())
}

/// `sign_in` comes and goes, even when the server's own tools never change.
fn announcing_tools(reply: Message) -> Message {
    let result = reply.result().map(Json::fields).unwrap_or_default();
    let capabilities = result.object("capabilities");
    if !capabilities.has("tools") || capabilities.object("tools").is_true("listChanged") {
        return reply;
    }
    reply.with("result", result.with("capabilities", with_list_changed(capabilities, "tools")))
}

fn with_list_changed(capabilities: Object, list: &str) -> Object {
    let features = capabilities.object(list).with("listChanged", json!(true));
    capabilities.with(list, features)
}
