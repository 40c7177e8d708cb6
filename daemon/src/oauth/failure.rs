//! How a call to an authorization server failed, and whether it may have spent a refresh token.

use std::fmt;
use std::time::{Duration, SystemTime};

use broker_proto::ApiError;
use broker_proto::text::excerpt;
use http::{StatusCode, header};

use super::document::Document;
use crate::net::{Answer, NetError, server_time};

/// The grant is over. The later ones are vendors' spellings of `invalid_grant`.
const REFUSALS: &[&str] = &[
    "invalid_grant",
    "invalid_target",
    "invalid_scope",
    "interaction_required",
    "login_required",
    "consent_required",
    "unauthorized_client",
    "unsupported_grant_type",
    "bad_refresh_token",
    "invalid_refresh_token",
    "refresh_token_expired",
    "refresh_token_reused",
    "refresh_token_invalidated",
    "refresh_token_not_found",
    "refresh_token_already_used",
    "token_revoked",
    "token_expired",
];
const UNKNOWN_CLIENT: &[&str] =
    &["invalid_client", "invalid_client_id", "incorrect_client_credentials", "bad_client_secret"];
/// What a redirect, or a server that answers 200 to everything, says in place of a 5xx.
const OUTAGES: &[&str] = &[
    "server_error",
    "temporarily_unavailable",
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
];
const OF_DEVICE_FLOW: &[&str] =
    &["authorization_pending", "slow_down", "expired_token", "access_denied"];
const CODE_FIELDS: [&str; 3] = ["error", "error_code", "code"];
const DESCRIPTION_FIELDS: [&str; 4] = ["error_description", "message", "msg", "detail"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum FailureKind {
    Refused {
        client_unknown: bool,
    },
    NotSpent,
    /// No answer, a 5xx, or an unreadable 2xx.
    Unknown,
    /// Another grant, which this one depends on, failed with this error.
    Blocked(Box<ApiError>),
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) kind: FailureKind,
    /// In our own words and the server's error code, so it may be logged.
    pub(crate) summary: String,
    /// The server's `error`, in lower case.
    pub(crate) code: Option<Box<str>>,
    /// The server's own words, with whatever could be a secret taken out. Never logged.
    quote: Option<Box<str>>,
    status: Option<StatusCode>,
    is_offline: bool,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) hint: Option<&'static str>,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, summary: impl Into<String>) -> Self {
        Self {
            kind,
            summary: summary.into(),
            code: None,
            quote: None,
            status: None,
            is_offline: false,
            retry_after: None,
            hint: None,
        }
    }

    pub(crate) fn not_spent(summary: impl Into<String>) -> Self {
        Self::new(FailureKind::NotSpent, summary)
    }

    /// What an answer says went wrong, if anything. `sent` lists the secrets in the request, which
    /// the server may have echoed.
    pub(super) fn of_answer(answer: &Answer, document: &Document, sent: &[&str]) -> Option<Self> {
        let status = answer.status;
        if status.is_success() && !says_error(document) {
            return None;
        }
        let nested = nested_error(document);
        let fields = nested.as_ref().unwrap_or(document);
        let said = fields.first_text(&CODE_FIELDS);
        let described = fields.first_text(&DESCRIPTION_FIELDS);
        let (code, quote) = match (said, described) {
            (Some(said), _) if may_be_code(said, sent) => (Some(said), described),
            (_, Some(described)) if is_known_code(described) => (Some(described), None),
            _ => (None, described.or(said)),
        };
        let code = code.map(|code| code.to_ascii_lowercase().into_boxed_str());
        Some(Self {
            kind: classify(status, code.as_deref().unwrap_or_default()),
            summary: summarize(status, code.as_deref()),
            quote: quote.map(|text| excerpt(&redact(text, sent)).into()),
            code,
            status: Some(status),
            is_offline: false,
            retry_after: retry_after(answer),
            hint: None,
        })
    }

    #[cfg(test)]
    pub(crate) fn with_status(kind: FailureKind, status: u16) -> Self {
        Self { status: status.try_into().ok(), ..Self::new(kind, "an error") }
    }

    /// Whether the server answered with an error, as opposed to not at all or unreadably.
    pub(crate) fn has_status(&self) -> bool {
        self.status.is_some()
    }

    pub(crate) fn is_client_unknown(&self) -> bool {
        self.kind == FailureKind::Refused { client_unknown: true }
    }

    /// Whether the way that the client proved itself may be at fault, and not what it asked for.
    pub(crate) fn may_blame_client(&self) -> bool {
        let code = self.code.as_deref().unwrap_or_default();
        // Keycloak answers `unauthorized_client` to a wrong secret.
        let is_about_grant = code != "unauthorized_client"
            && (REFUSALS.contains(&code) || OF_DEVICE_FLOW.contains(&code));
        self.is_verdict() && self.mentions("client") && !is_about_grant
    }

    pub(super) fn is_unauthorized(&self) -> bool {
        self.status == Some(StatusCode::UNAUTHORIZED)
    }

    pub(crate) fn has_code(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }

    /// Whether the server considered the request and said no, as opposed to failing or being busy.
    pub(crate) fn is_verdict(&self) -> bool {
        !self.is_temporary() && self.status.is_some_and(|status| !status.is_redirection())
    }

    /// Whether trying again later could help.
    pub(crate) fn is_temporary(&self) -> bool {
        self.kind == FailureKind::Unknown
            || self.status.is_some_and(|status| matches!(status.as_u16(), 408 | 429))
            || self.is_offline
    }

    /// Whether the server's own words have this one in them.
    pub(crate) fn mentions(&self, word: &str) -> bool {
        self.code.iter().chain(&self.quote).any(|text| text.to_ascii_lowercase().contains(word))
    }

    /// For the `error` and `error_description` of a redirect.
    pub(crate) fn of_redirect(code: &str, description: Option<&str>, sent: &[&str]) -> Self {
        let code = excerpt(&redact(code, sent));
        let quote = description.map(|text| excerpt(&redact(text, sent)).into());
        let lower = code.to_ascii_lowercase();
        let is_outage = OUTAGES.contains(&lower.as_str());
        let kind = if is_outage { FailureKind::Unknown } else { FailureKind::NotSpent };
        Self {
            quote,
            code: Some(lower.into()),
            ..Self::new(kind, format!("the server answered {code}"))
        }
    }
}

impl From<NetError> for Failure {
    fn from(error: NetError) -> Self {
        let kind =
            if error.may_have_arrived() { FailureKind::Unknown } else { FailureKind::NotSpent };
        let hint =
            matches!(error, NetError::OutOfReach(_) | NetError::Untrusted(_)).then(|| error.hint());
        Self {
            hint,
            is_offline: matches!(error, NetError::NotSent(_)),
            ..Self::new(kind, error.to_string())
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        match &self.quote {
            Some(quote) => write!(f, ", saying \"{quote}\""),
            None => Ok(()),
        }
    }
}

fn says_error(document: &Document) -> bool {
    document.object("error").is_some()
        || document.text("error").is_some()
        || document.flag("ok") == Some(false)
}

fn nested_error(document: &Document) -> Option<Document> {
    if let Some(error) = document.object("error") {
        return Some(error);
    }
    // FastAPI wraps whatever its handlers raise.
    document.object("detail").filter(|_| document.first_text(&CODE_FIELDS).is_none())
}

fn may_be_code(text: &str, sent: &[&str]) -> bool {
    text.len() <= 48
        && text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
        && redact(text, sent) == text
}

fn is_known_code(text: &str) -> bool {
    [REFUSALS, UNKNOWN_CLIENT, OUTAGES, OF_DEVICE_FLOW].iter().any(|codes| codes.contains(&text))
}

fn summarize(status: StatusCode, code: Option<&str>) -> String {
    match code {
        Some(code) => format!("the server answered {code} (HTTP {})", status.as_u16()),
        None if status.is_redirection() => {
            format!("the server answered {status}, and such a call follows no redirect")
        }
        None if status.is_success() => "the server answered with an error".into(),
        None => format!("the server answered {status}"),
    }
}

fn classify(status: StatusCode, code: &str) -> FailureKind {
    match status.as_u16() {
        500.. => FailureKind::Unknown,
        300..400 | 408 | 429 => FailureKind::NotSpent,
        _ if REFUSALS.contains(&code) => FailureKind::Refused { client_unknown: false },
        _ if UNKNOWN_CLIENT.contains(&code) => FailureKind::Refused { client_unknown: true },
        _ if OUTAGES.contains(&code) => FailureKind::Unknown,
        _ => FailureKind::NotSpent,
    }
}

fn retry_after(answer: &Answer) -> Option<Duration> {
    let text = answer.headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let now = server_time(&answer.headers).unwrap_or_else(SystemTime::now);
    httpdate::parse_http_date(text).ok()?.duration_since(now).ok()
}

/// Takes out what was sent, and any other long word with a digit in it, which may be an older
/// token.
fn redact(text: &str, sent: &[&str]) -> String {
    let mut text = text.to_owned();
    for secret in sent.iter().filter(|secret| secret.len() >= 4) {
        let encoded: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        text = text.replace(secret, "…").replace(&encoded, "…");
    }
    let may_be_secret = |word: &str| {
        let is_plain_address = word.contains("://") && !word.contains(['?', '#', '@']);
        word.len() >= 20 && word.contains(|c: char| c.is_ascii_digit()) && !is_plain_address
    };
    text.split_whitespace()
        .map(|word| if may_be_secret(word) { "…" } else { word })
        .collect::<Vec<_>>()
        .join(" ")
}
