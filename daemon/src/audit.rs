//! One line for each thing that happens to a login. A line holds no token, code, client id, query
//! string or text from a server.

use broker_proto::Resource;

use crate::caller::Caller;
use crate::clock::Moment;

pub(crate) const TARGET: &str = "audit";

/// The closed set of events and outcomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    DaemonStarted,
    DaemonStopped,
    PeerRefused,
    LoginStarted,
    LoginStored,
    LoginFailed,
    LoginCancelled,
    LoginEnded,
    Refreshed,
    RefreshRefused,
    RefreshNotSpent,
    RefreshUnknown,
    LoggedOut,
    Forgotten,
    Revoked,
    RevocationFailed,
    WriteFailed,
    WriteRecovered,
    KeyMoved,
    VaultReset,
    ShareOpened,
    ShareEnded,
}

impl Outcome {
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::DaemonStarted => ("daemon", "started"),
            Self::DaemonStopped => ("daemon", "stopped"),
            Self::PeerRefused => ("daemon", "peer_refused"),
            Self::LoginStarted => ("login", "started"),
            Self::LoginStored => ("login", "ok"),
            Self::LoginFailed => ("login", "failed"),
            Self::LoginCancelled => ("login", "cancelled"),
            Self::LoginEnded => ("login", "ended"),
            Self::Refreshed => ("refresh", "ok"),
            Self::RefreshRefused => ("refresh", "refused"),
            Self::RefreshNotSpent => ("refresh", "not_spent"),
            Self::RefreshUnknown => ("refresh", "unknown"),
            Self::LoggedOut => ("logout", "ok"),
            Self::Forgotten => ("logout", "forgotten"),
            Self::Revoked => ("revoke", "ok"),
            Self::RevocationFailed => ("revoke", "failed"),
            Self::WriteFailed => ("vault", "write_failed"),
            Self::WriteRecovered => ("vault", "write_recovered"),
            Self::KeyMoved => ("vault", "key_moved"),
            Self::VaultReset => ("vault", "reset"),
            Self::ShareOpened => ("share", "opened"),
            Self::ShareEnded => ("share", "ended"),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Line<'a> {
    pub(crate) grant: Option<(&'a str, &'a Resource)>,
    /// Absent when the daemon acted by itself.
    pub(crate) caller: Option<&'a Caller>,
    pub(crate) detail: Option<&'a str>,
}

impl<'a> Line<'a> {
    pub(crate) fn by(caller: &'a Caller) -> Self {
        Self { caller: Some(caller), ..Self::default() }
    }

    pub(crate) fn detail(self, detail: &'a str) -> Self {
        Self { detail: Some(detail), ..self }
    }

    pub(crate) fn write(self, outcome: Outcome) {
        let (event, outcome) = outcome.words();
        tracing::info!(
            target: TARGET,
            time = Moment::now().timestamp(),
            event,
            outcome,
            name = self.grant.map(|(name, _)| name),
            resource = self.grant.and_then(|(_, resource)| resource.as_str().split('?').next()),
            pid = self.caller.and_then(|caller| caller.pid),
            program = self.caller.map(|caller| &*caller.program),
            detail = self.detail,
        );
    }
}
