//! Why a request has no answer from the server, and how the host is told.

use std::fmt::Display;

use broker_client::ErrorCode;
use broker_client::proto::text::{excerpt, printable};
use http::StatusCode;
use serde_json::json;

use crate::json::Json;
use crate::message::{INTERNAL_ERROR, Message, error_code, is_valid_error};

/// Why a request has no answer. The text names the cause and the next step, and is safe to print.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub(crate) kind: Kind,
    pub(crate) message: String,
    pub(crate) status: Option<StatusCode>,
    /// The server's own JSON-RPC error.
    pub(crate) error: Option<Json>,
    /// The server has run an earlier round of the request, whatever became of this one.
    pub(crate) was_begun: bool,
}

/// The server has not acted on the request, except perhaps after `OutcomeUnknown`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    LoginRequired,
    /// The same request may work later.
    Unavailable,
    /// The server refused a fresh token. Each further try would rotate the shared login.
    TokenRejected,
    /// Trying again will not help.
    Refused,
    /// The request may work after a new handshake.
    SessionLost,
    OutcomeUnknown,
}

impl Fault {
    /// Whether a person has to log in.
    pub fn is_login_required(&self) -> bool {
        self.kind == Kind::LoginRequired
    }

    pub(crate) fn new(kind: Kind, message: impl Display) -> Self {
        let message = printable(&message.to_string());
        Self { kind, message, status: None, error: None, was_begun: false }
    }

    pub(crate) fn unknown(message: impl Display) -> Self {
        Self::new(Kind::OutcomeUnknown, message)
    }

    pub(crate) fn unanswered() -> Self {
        Self::unknown("the server's answer ended without a result")
    }

    /// An answer that is not a success, from its status and the start of its body.
    pub(crate) fn of_status(status: StatusCode, body: bytes::Bytes) -> Self {
        let error = Message::parse(body.clone()).and_then(|reply| reply.error().cloned());
        let error = error.filter(is_valid_error);
        let said = error.as_ref().and_then(|error| error.fields().text("message"));
        let said = excerpt(said.unwrap_or_else(|| String::from_utf8_lossy(&body).into()).trim());
        let kind = match status.as_u16() {
            408 | 429 => Kind::Unavailable,
            500.. => Kind::OutcomeUnknown,
            _ => Kind::Refused,
        };
        let colon = if said.is_empty() { "" } else { ": " };
        let message = format!("the server answered {status}{colon}{said}");
        Self { kind, message, status: Some(status), error, was_begun: false }
    }

    /// The result of a response to a request of the bridge's own.
    pub(crate) fn unless_error(reply: &Message) -> Result<&Json, Self> {
        reply.result().ok_or_else(|| {
            let error = reply.error().cloned();
            let said = error.as_ref().and_then(|error| error.fields().text("message"));
            let message = format!("the server refused: {}", excerpt(&said.unwrap_or_default()));
            Self { error, ..Self::new(Kind::Refused, message) }
        })
    }

    /// Whether it is anything but a refusal, so that a later request may work. This one may have
    /// been carried out, and is not safe to repeat on that ground.
    pub(crate) fn is_outage(&self) -> bool {
        self.kind != Kind::Refused
    }

    pub(crate) fn code(&self) -> Option<i64> {
        error_code(self.error.as_ref())
    }

    /// A failed handshake, as it concerns the request that waited for it and never left.
    #[must_use]
    pub(crate) fn before_sending(mut self) -> Self {
        if self.kind == Kind::OutcomeUnknown {
            self.kind = Kind::Unavailable;
        }
        self
    }

    pub(crate) fn into_reply(self, request: &Message) -> Message {
        const NOT_CARRIED_OUT: &str = "The request was not carried out";
        let (reason, advice) = match (self.kind, self.error) {
            (Kind::Refused | Kind::SessionLost, Some(error)) => return request.refuse(error),
            (Kind::LoginRequired, _) if !self.was_begun => ("login_required", NOT_CARRIED_OUT),
            (Kind::Refused, _) if !self.was_begun => ("refused", NOT_CARRIED_OUT),
            (Kind::Unavailable | Kind::TokenRejected | Kind::SessionLost, _) if !self.was_begun => {
                ("unavailable", "The request was not carried out; try again later")
            }
            _ => (
                "outcome_unknown",
                "The outcome is unknown; check whether the request took effect before repeating it",
            ),
        };
        let message = format!("oauth-broker: {}. {advice}.", self.message.trim_end_matches('.'));
        let error =
            json!({ "code": INTERNAL_ERROR, "message": message, "data": { "reason": reason } });
        request.refuse(error.into())
    }
}

impl From<broker_client::Error> for Fault {
    fn from(error: broker_client::Error) -> Self {
        use ErrorCode::{BadRequest, Forbidden, LoginRequired, NotFound, ScopeDenied, TooLarge};
        let kind = match error.code() {
            _ if error.outcome_unknown() => Kind::OutcomeUnknown,
            Some(LoginRequired) => Kind::LoginRequired,
            Some(ErrorCode::TokenRejected) => Kind::TokenRejected,
            Some(BadRequest | Forbidden | NotFound | ScopeDenied | TooLarge) => Kind::Refused,
            _ => Kind::Unavailable,
        };
        // The library's own hint is to try again, which is not safe when the outcome is unknown.
        match error.hint().filter(|_| kind != Kind::OutcomeUnknown) {
            Some(hint) => Self::new(kind, format_args!("{error}; {hint}")),
            None => Self::new(kind, error),
        }
    }
}
