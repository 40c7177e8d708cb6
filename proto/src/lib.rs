//! What `brokerd` and its clients agree on: wire types, error codes, the canonical form of a
//! resource, and where the socket is. Programs use it through `broker-client`.

mod admin;
pub mod challenge;
mod error;
mod home;
mod login;
pub mod platform;
mod resource;
mod secret;
pub mod send;
pub mod sse;
mod status;
mod target;
#[cfg(test)]
mod testing;
pub mod text;
mod token;

pub use admin::{
    Diagnosis, DiagnosisRequest, LogEntry, Share, ShareRequest, StopRequest, VaultMove, VaultReset,
};
pub use error::{ApiError, ErrorBody, ErrorCode};
pub use home::{Home, NoHome};
pub use login::{
    Flow, LoginOptions, LoginOutcome, LoginRequest, LoginStep, LogoutOutcome, PastedRedirect,
    PendingLogin, ShellNetwork,
};
pub use resource::{
    InvalidResource, Resource, check_web_url, host_label, is_loopback, parse_web_url,
};
pub use secret::Secret;
pub use status::{
    DaemonStatus, Event, GrantState, GrantStatus, KeyPlace, Program, Status, UnreadableGrant,
    VaultStatus,
};
pub use target::{DEFAULT_ACCOUNT, Target};
pub use token::{LeaseCheck, Token, TokenRequest};

/// Seconds since 1970, UTC.
pub type Timestamp = u64;

/// The product's version, which every crate shares.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A request header. A daemon older than its value answers `daemon_outdated` and does nothing.
pub const MIN_VERSION_HEADER: &str = "broker-min-version";

/// The exit code of a `brokerd` that found another one holding the lock.
pub const EXIT_ALREADY_RUNNING: u8 = 75;
