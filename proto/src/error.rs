use std::fmt;

use serde::{Deserialize, Serialize};

/// The body of every failed request.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ErrorBody {
    pub error: ApiError,
}

/// A failure as the daemon reports it. Both texts are safe to print on a terminal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[error("{message}")]
pub struct ApiError {
    pub code: ErrorCode,
    /// The cause.
    pub message: String,
    /// What to do next, usually a command.
    pub hint: Option<String>,
}

impl ApiError {
    /// The hint that goes with [`ErrorCode::OutcomeUnknown`].
    pub const CHECK_BEFORE_RESENDING: &str =
        "check whether the server acted on it before you send it again";

    pub fn new(code: ErrorCode, message: impl fmt::Display) -> Self {
        Self { code, message: crate::text::printable(&message.to_string()), hint: None }
    }

    #[must_use]
    pub fn with_hint(mut self, hint: impl fmt::Display) -> Self {
        self.hint = Some(crate::text::printable(&hint.to_string()));
        self
    }
}

/// Why a request failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    /// The request is malformed or asks for the impossible.
    BadRequest,
    /// The request is past a size limit.
    TooLarge,
    /// No such route, grant, login or share.
    NotFound,
    /// This socket or this grant does not allow it.
    Forbidden,
    /// A person has to log in.
    LoginRequired,
    /// The scope was asked for at login, and the server withheld it.
    ScopeDenied,
    /// A step of the login failed; the message names it.
    LoginFailed,
    /// The login was cancelled, or its time ran out.
    LoginCancelled,
    /// The lease no longer holds.
    LeaseEnded,
    /// The resource refused a token that had just been renewed.
    TokenRejected,
    /// The tokens are erased here, but the server did not confirm their revocation.
    RevocationFailed,
    /// A server is unreachable, failing or slow, or a rate limit applies. Try again later.
    Unavailable,
    /// The request may have reached the resource, and no usable answer came back.
    OutcomeUnknown,
    /// The vault key cannot be had just now, as when the keyring is locked. Try again later.
    VaultLocked,
    /// The vault cannot be read or written.
    VaultFailed,
    /// `config.toml` has a mistake.
    BadConfig,
    /// Stopping now would lose a refresh token that is not on disk yet.
    Unsaved,
    /// The daemon is stopping and did nothing. Ask the next one.
    Stopping,
    /// The daemon is older than the request's `Broker-Min-Version` and did nothing.
    DaemonOutdated,
    /// A code from a newer daemon.
    #[serde(other)]
    Other,
}

impl ErrorCode {
    /// The HTTP status that carries this code.
    pub fn status(self) -> u16 {
        match self {
            Self::BadRequest => 400,
            Self::LoginRequired => 401,
            Self::Forbidden | Self::ScopeDenied => 403,
            Self::NotFound => 404,
            Self::LoginCancelled | Self::LeaseEnded | Self::Unsaved | Self::DaemonOutdated => 409,
            Self::TooLarge => 413,
            Self::VaultFailed | Self::BadConfig | Self::Other => 500,
            Self::LoginFailed
            | Self::TokenRejected
            | Self::RevocationFailed
            | Self::OutcomeUnknown => 502,
            Self::Unavailable | Self::VaultLocked | Self::Stopping => 503,
        }
    }
}
