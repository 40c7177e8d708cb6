use serde::{Deserialize, Serialize};

use crate::{ApiError, PendingLogin, Share, Timestamp};

/// What the daemon knows, without asking any server.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Status {
    pub daemon: DaemonStatus,
    pub vault: VaultStatus,
    /// In order of name.
    pub grants: Vec<GrantStatus>,
    pub logins: Vec<PendingLogin>,
    pub shares: Vec<Share>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct DaemonStatus {
    pub pid: u32,
    pub version: String,
    /// The folder that holds the vault, the log and `config.toml`.
    pub home: String,
    pub socket: String,
    /// The service manager that started the daemon. Null when a client did.
    pub service: Option<String>,
    /// A mistake in `config.toml`.
    pub config_problem: Option<ApiError>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct VaultStatus {
    /// Null until the first login makes a key.
    pub key: Option<KeyPlace>,
    /// The file that holds the key, when one does.
    pub key_file: Option<String>,
    /// Why the vault cannot be opened. No grant is listed then.
    pub problem: Option<ApiError>,
    pub unreadable: Vec<UnreadableGrant>,
}

/// Where the vault key is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum KeyPlace {
    Keyring,
    File,
}

/// A vault file that is damaged or comes from a newer version.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct UnreadableGrant {
    pub name: String,
    pub file: String,
    pub reason: String,
}

/// One resource and account. Times are Unix seconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct GrantStatus {
    pub name: String,
    /// The canonical form of `url`.
    pub resource: String,
    /// As it was given at login. A server may need its trailing slash.
    pub url: String,
    pub account: String,
    pub state: GrantState,
    /// Why a login is required.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub scopes: Vec<String>,
    /// Scopes that callers lack. The next login asks for them too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wanted_scopes: Vec<String>,
    /// When the access token in hand ends. Null when there is none, or it has no known end.
    pub expires_at: Option<Timestamp>,
    /// The daemon can get the next access token without a person.
    pub renewable: bool,
    pub refreshed_at: Option<Timestamp>,
    pub logged_in_at: Timestamp,
    /// Who logged in, as far as the tokens tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// Why the last refresh failed, although the login stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// The newest state is only in memory, because the vault could not be written.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unsaved: bool,
    /// Tokens are bound to a key in the vault, so they work only through `/v1/send`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dpop: bool,
    /// Who has used the grant since the daemon started. Listed when status is asked for one target.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub programs: Vec<Program>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum GrantState {
    Authorized,
    /// A person has to log in.
    Required,
}

/// A program that used a grant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Program {
    /// Its executable, and for `brokerctl` that of the program that ran it.
    pub program: String,
    /// The process that asked last.
    pub pid: Option<u32>,
    pub requests: u64,
    pub last_used_at: Timestamp,
}

/// A change of state.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    /// Read the status now. It opens every stream, and comes again when events were missed.
    Sync,
    /// A grant was stored, refreshed, refused or logged out.
    Grant {
        grant: Box<GrantStatus>,
    },
    /// A grant was forgotten, or no longer has this name.
    Forgotten {
        name: String,
    },
    LoginStarted {
        login: Box<PendingLogin>,
    },
    /// A login was stored, or failed with `error`.
    LoginEnded {
        id: String,
        name: String,
        error: Option<ApiError>,
    },
    /// An event from a newer daemon.
    #[serde(other)]
    Other,
}
