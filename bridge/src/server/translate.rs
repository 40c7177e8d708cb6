//! Lets a host that opens with `initialize` use a server that speaks only 2026-07-28.

use std::rc::Rc;
use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::listener::Listener;
use super::revision::{agree_on_revision, bridge_info};
use super::stateless::{CAPABILITIES_KEY, CLIENT_KEY, REVISION, Stateless, VERSION_KEY};
use super::wire::Cause;
use super::wishes::{SET_LEVEL, SUBSCRIBE, UNSUBSCRIBE, Wishes};
use crate::fault::{Fault, Kind};
use crate::json::{Json, Object};
use crate::message::{self, INVALID_PARAMS, METHOD_NOT_FOUND, Message, UNSUPPORTED_VERSION};

const LEVEL_KEY: &str = "io.modelcontextprotocol/logLevel";
const SERVER_KEY: &str = "io.modelcontextprotocol/serverInfo";
/// The `input_required` answers that one request may get.
const MAX_ROUNDS: u32 = 32;
/// Grows with each round in which the server asks for nothing but another try.
const POLL_PAUSE: Duration = Duration::from_millis(25);

pub(super) struct Translator {
    pub(super) discovery: Json,
    stateless: Rc<Stateless>,
    wishes: Rc<Wishes>,
    /// What the host said of itself in `initialize`, as each request has to repeat it.
    meta: Object,
    pub(super) listener: Listener,
}

impl Translator {
    /// Answers `initialize` from `server/discover`.
    pub(super) async fn open(
        stateless: &Rc<Stateless>,
        wishes: &Rc<Wishes>,
        initialize: &Message,
        cause: Cause,
    ) -> Result<(Self, Message), Fault> {
        let host = initialize.params();
        let meta = Object::default()
            .with(VERSION_KEY, REVISION)
            .with(CAPABILITIES_KEY, host.object("capabilities"))
            .with_optional(CLIENT_KEY, host.get("clientInfo").cloned());
        let discovery = discover(stateless, &meta, cause).await?;
        let server = discovery.fields();
        let about = server.object("_meta").get(SERVER_KEY).cloned();
        let welcome = Object::default()
            .with("protocolVersion", agree_on_revision(initialize, None))
            .with("capabilities", server.object("capabilities"))
            .with("serverInfo", about.unwrap_or_else(bridge_info))
            .with_optional("instructions", server.get("instructions").cloned());
        let (stateless, wishes) = (stateless.clone(), wishes.clone());
        let listener =
            Listener::new(stateless.clone(), meta.clone(), server.object("capabilities"));
        let translator = Self { discovery, stateless, wishes, meta, listener };
        Ok((translator, initialize.reply(welcome)))
    }

    pub(super) async fn ask(&self, request: &Message, cause: Cause) -> Result<Message, Fault> {
        let refuse = |code, text| Ok(request.refuse(message::error(code, text)));
        match request.method() {
            SUBSCRIBE | UNSUBSCRIBE if !self.listener.is_offered("resources", "subscribe") => {
                return refuse(METHOD_NOT_FOUND, "The server offers no subscriptions");
            }
            SET_LEVEL if !self.wishes.record(request) => {
                return refuse(INVALID_PARAMS, "Invalid params");
            }
            SUBSCRIBE | UNSUBSCRIBE => match request.params().text("uri") {
                Some(uri) if request.method() == SUBSCRIBE => self.listener.subscribe(&uri).await?,
                Some(uri) => self.listener.unsubscribe(&uri).await?,
                None => return refuse(INVALID_PARAMS, "Invalid params"),
            },
            SET_LEVEL | "ping" => {}
            _ => return Ok(in_older_shape(request, self.ask_in_rounds(request, cause).await?)),
        }
        Ok(request.reply(Object::default()))
    }

    /// Turns each `input_required` into requests to the host, and asks again with the answers.
    async fn ask_in_rounds(&self, request: &Message, cause: Cause) -> Result<Message, Fault> {
        let params = request.params();
        let meta = params.object("_meta").overlaid(self.meta.clone());
        let params = params.with("_meta", meta.with_optional(LEVEL_KEY, self.wishes.level()));
        let mut next = request.with("params", &params);
        for round in 0..MAX_ROUNDS {
            let reply = self.stateless.ask(&next, cause).await;
            let reply = reply.map_err(|fault| Fault { was_begun: round > 0, ..fault })?;
            let Some(needs) = input_required(&reply) else { return Ok(reply.answering(request)) };
            let responses = self.gather(&needs.object("inputRequests")).await;
            let responses = responses.map_err(|fault| Fault { was_begun: true, ..fault })?;
            if responses.is_none() {
                sleep(POLL_PAUSE * round).await;
            }
            let params = (params.clone().with_optional("inputResponses", responses))
                .with_optional("requestState", needs.get("requestState").cloned());
            next = request.with("params", params).with_private_id();
        }
        let message = format!("the server still asked for input after {MAX_ROUNDS} rounds");
        Err(Fault::unknown(message))
    }

    async fn gather(&self, requests: &Object) -> Result<Option<Json>, Fault> {
        let mut responses = None::<Object>;
        for (key, request) in requests.entries() {
            let request = as_request_to_host(&request.fields())?;
            let response = self.stateless.links.host.ask(request.clone()).await.answer().await;
            let Some(result) = response.as_ref().and_then(Message::result) else {
                let said = response.and_then(|response| response.error()?.fields().text("message"));
                let (method, said) = (request.method(), said.unwrap_or_default());
                let message = format!("the server needs {method}, which the host refused: {said}");
                return Err(Fault::new(Kind::Refused, message));
            };
            responses = Some(responses.unwrap_or_default().with(key, result.clone()));
        }
        Ok(responses.map(Json::from))
    }
}

async fn discover(stateless: &Stateless, meta: &Object, cause: Cause) -> Result<Json, Fault> {
    let request = Message::request("server/discover", Object::default().with("_meta", meta));
    let reply = stateless.ask(&request, cause).await?;
    let discovery = Fault::unless_error(&reply)?;
    if !discovery.fields().list("supportedVersions").contains(&REVISION.into()) {
        let error = Some(message::error(UNSUPPORTED_VERSION, "Unsupported protocol version"));
        return Err(Fault { error, ..Fault::new(Kind::Refused, "no revision is shared") });
    }
    Ok(discovery.clone())
}

fn input_required(reply: &Message) -> Option<Object> {
    let result = reply.result().filter(|result| result.mentions("input_required"))?.fields();
    (result.text("resultType")? == "input_required").then_some(result)
}

fn as_request_to_host(input: &Object) -> Result<Message, Fault> {
    let method = input.text("method").unwrap_or_default();
    if !matches!(&*method, "elicitation/create" | "sampling/createMessage" | "roots/list") {
        return Err(Fault::new(Kind::Refused, "the server asked for an unknown kind of input"));
    }
    let params = input.object("params");
    let request = Message::request(&method, params.clone());
    // 2025-11-25 requires an id here, and 2026-07-28 has none.
    if params.text("mode").as_deref() == Some("url") && !params.has("elicitationId") {
        return Ok(request.with("params", params.with_optional("elicitationId", request.raw_id())));
    }
    Ok(request)
}

/// Structured output used to be an object. Older hosts reject a whole list or result over any
/// other, so they get only the text that comes with it.
fn in_older_shape(request: &Message, reply: Message) -> Message {
    let without_other_schema = |tool: Json| {
        let fields = tool.fields();
        match fields.object("outputSchema").text("type").as_deref() {
            Some("object") => tool,
            _ => fields.with_optional("outputSchema", None).into(),
        }
    };
    let result = match (request.method(), reply.result()) {
        ("tools/list", Some(result)) if result.mentions("outputSchema") => {
            let page = result.fields();
            let tools = page.list("tools").into_iter().map(without_other_schema);
            page.with("tools", Json::array(tools))
        }
        ("tools/call", Some(result)) if result.mentions("structuredContent") => {
            let result = result.fields();
            let Some(value) = result.get("structuredContent").filter(|value| !value.is_object())
            else {
                return reply;
            };
            let text = String::from_utf8_lossy(&value.clone().into_bytes()).into_owned();
            let content = result.get("content").filter(|content| !content.items().is_empty());
            let content = content
                .cloned()
                .unwrap_or_else(|| json!([{ "type": "text", "text": text }]).into());
            result.with("content", content).with_optional("structuredContent", None)
        }
        _ => return reply,
    };
    reply.with("result", result)
}
