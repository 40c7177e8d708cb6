//! JSON-RPC messages.

use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use serde_json::{Value, json};

use crate::json::{Json, Object};

pub(crate) const INVALID_REQUEST: i64 = -32600;
pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
pub(crate) const INVALID_PARAMS: i64 = -32602;
pub(crate) const INTERNAL_ERROR: i64 = -32603;
pub(crate) const HEADER_MISMATCH: i64 = -32020;
pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;

pub(crate) const CANCELLED: &str = "notifications/cancelled";

/// A request, a notification or a response.
#[derive(Clone, Debug)]
pub(crate) struct Message {
    raw: Json,
    fields: Object,
    id: Id,
    method: Option<String>,
}

/// An id by its value, however it was spelled. A notification has the default one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Id(String);

impl Id {
    pub(crate) fn of(id: Option<&Json>) -> Self {
        Self(match id.and_then(Json::read) {
            Some(Value::String(text)) => format!("\"{text}"),
            Some(Value::Number(number)) => number.to_string().trim_end_matches(".0").to_owned(),
            _ => String::new(),
        })
    }

    pub(crate) fn is_usable(&self) -> bool {
        !self.0.is_empty()
    }
}

impl Message {
    pub(crate) fn parse(bytes: Bytes) -> Option<Self> {
        let (raw, fields) = Json::parse_object(bytes)?;
        let message = Self::new(raw, fields);
        let has = |key| message.fields.has(key);
        let is_valid = match message.method {
            Some(_) => message.id.is_usable() || !has("id"),
            None => !has("method") && (has("result") || has("error")),
        };
        is_valid.then_some(message)
    }

    /// A request of the bridge's own.
    pub(crate) fn request(method: &str, params: Object) -> Self {
        Self::notification(method, params).with_private_id()
    }

    pub(crate) fn notification(method: &str, params: Object) -> Self {
        let params = (params != Object::default()).then(|| params.into());
        envelope().with("method", method).with_optional("params", params).into()
    }

    fn new(raw: Json, fields: Object) -> Self {
        Self { id: Id::of(fields.get("id")), method: fields.text("method"), raw, fields }
    }

    pub(crate) fn raw(&self) -> Json {
        self.raw.clone()
    }

    pub(crate) fn fields(&self) -> &Object {
        &self.fields
    }

    pub(crate) fn is_versioned(&self) -> bool {
        self.fields.get("jsonrpc").is_some_and(|version| version.is_written(r#""2.0""#))
    }

    pub(crate) fn id(&self) -> &Id {
        &self.id
    }

    pub(crate) fn raw_id(&self) -> Option<Json> {
        self.fields.get("id").cloned()
    }

    /// Empty for a response.
    pub(crate) fn method(&self) -> &str {
        self.method.as_deref().unwrap_or_default()
    }

    pub(crate) fn is_request(&self) -> bool {
        self.method.is_some() && self.id.is_usable()
    }

    pub(crate) fn is_response(&self) -> bool {
        self.method.is_none()
    }

    pub(crate) fn params(&self) -> Object {
        self.fields.object("params")
    }

    pub(crate) fn result(&self) -> Option<&Json> {
        self.fields.get("result").filter(|_| self.error().is_none())
    }

    pub(crate) fn error(&self) -> Option<&Json> {
        self.fields.get("error").filter(|error| error.is_object())
    }

    /// The request that a `notifications/cancelled` names.
    pub(crate) fn cancelled_id(&self) -> Option<Id> {
        (self.method() == CANCELLED).then(|| Id::of(self.params().get("requestId")))
    }

    pub(crate) fn cancellation(&self) -> Self {
        Self::notification(CANCELLED, Object::default().with_optional("requestId", self.raw_id()))
    }

    #[must_use]
    pub(crate) fn with(&self, key: &str, value: impl Into<Json>) -> Self {
        self.fields.clone().with(key, value).into()
    }

    #[must_use]
    pub(crate) fn with_private_id(&self) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        self.with("id", format!("oauth-broker-{}", NEXT.fetch_add(1, Ordering::Relaxed)).as_str())
    }

    /// This response, under exactly the id that `request` used.
    #[must_use]
    pub(crate) fn answering(self, request: &Self) -> Self {
        match request.raw_id() {
            Some(id) if self.fields.get("id") != Some(&id) => self.with("id", id),
            _ => self,
        }
    }

    pub(crate) fn reply(&self, result: impl Into<Json>) -> Self {
        response(self.raw_id(), "result", result.into())
    }

    pub(crate) fn refuse(&self, error: Json) -> Self {
        response(self.raw_id(), "error", error)
    }
}

impl From<Object> for Message {
    fn from(fields: Object) -> Self {
        Self::new(Json::from(&fields), fields)
    }
}

pub(crate) fn response(id: Option<Json>, outcome: &str, value: Json) -> Message {
    envelope().with_optional("id", id).with(outcome, value).into()
}

pub(crate) fn error(code: i64, message: &str) -> Json {
    json!({ "code": code, "message": message }).into()
}

pub(crate) fn error_code(error: Option<&Json>) -> Option<i64> {
    error?.fields().get("code")?.read()
}

pub(crate) fn is_valid_error(error: &Json) -> bool {
    error_code(Some(error)).is_some() && error.fields().get("message").is_some_and(Json::is_string)
}

fn envelope() -> Object {
    Object::default().with("jsonrpc", "2.0")
}
