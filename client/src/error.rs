use std::io;
use std::path::PathBuf;

use broker_proto::{ApiError, ErrorCode, NoHome};

/// Why a call failed. After [`Client::send`](crate::Client::send), ask
/// [`outcome_unknown`](Self::outcome_unknown) before trying again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The daemon's answer, or an argument that it would refuse.
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    NoHome(#[from] NoHome),
    /// No daemon is there, and this call may not start one.
    #[error("no daemon is listening at {}", .0.display())]
    NotRunning(PathBuf),
    #[error("cannot connect to {}: {cause}", socket.display())]
    Connect { socket: PathBuf, cause: io::Error },
    #[error("{} is served by another user, so nothing was sent to it", .0.display())]
    ForeignOwner(PathBuf),
    #[error("cannot start brokerd: {0}")]
    Start(String),
    /// The time ran out before the request left.
    #[error("the daemon did not become ready in time")]
    NotReady,
    /// The daemon has the request, and has not answered in time.
    #[error("the daemon did not answer in time")]
    TimedOut,
    /// The connection broke after the request left, or in the middle of the answer.
    #[error("the connection to the daemon broke before the answer was complete")]
    Interrupted,
    #[error("the daemon's answer cannot be read: {0}")]
    Protocol(String),
    #[error("cannot start a runtime: {0}")]
    Runtime(io::Error),
}

impl Error {
    /// The daemon's code for this error, when it has one.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Api(error) => Some(error.code),
            _ => None,
        }
    }

    /// What to do next, usually a command.
    pub fn hint(&self) -> Option<&str> {
        match self {
            Self::Api(error) => error.hint.as_deref(),
            Self::NotRunning(_) => Some("run `brokerctl daemon start` where the daemon should be"),
            Self::ForeignOwner(_) => Some("set BROKER_HOME to a folder of your own"),
            Self::NotReady | Self::TimedOut | Self::Interrupted => {
                Some("try again, or run `brokerctl doctor`")
            }
            _ => None,
        }
    }

    /// Whether a person has to log in.
    pub fn is_login_required(&self) -> bool {
        self.code() == Some(ErrorCode::LoginRequired)
    }

    /// Whether the same call may work later with nothing changed.
    pub fn is_temporary(&self) -> bool {
        use ErrorCode::{Stopping, Unavailable, VaultLocked};
        matches!(self.code(), Some(Unavailable | VaultLocked | Stopping))
            || matches!(self, Self::NotRunning(_) | Self::NotReady | Self::TimedOut)
    }

    /// Whether the server may have acted on a request that was sent through the daemon. After any
    /// other error it has not: the request never left, or was refused with 401 or 403.
    pub fn outcome_unknown(&self) -> bool {
        self.code() == Some(ErrorCode::OutcomeUnknown)
            || matches!(self, Self::Interrupted | Self::TimedOut | Self::Protocol(_))
    }

    /// For trouble with the daemon once a server may have acted, which must not invite a resend.
    pub(crate) fn after_sending(self) -> Self {
        let message = format!("the request's outcome is unknown: {self}");
        ApiError::new(ErrorCode::OutcomeUnknown, message)
            .with_hint(ApiError::CHECK_BEFORE_RESENDING)
            .into()
    }

    pub(crate) fn bad_request(message: impl std::fmt::Display) -> Self {
        ApiError::new(ErrorCode::BadRequest, message).into()
    }
}
