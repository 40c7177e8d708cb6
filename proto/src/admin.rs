use serde::{Deserialize, Serialize};

use crate::{ApiError, KeyPlace, LoginOptions, ShellNetwork, Target, Timestamp};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct StopRequest {
    /// Stop even if that loses a refresh token that is not on disk yet.
    #[serde(default)]
    pub force: bool,
    /// Stop only a daemon that is older than this version, and not one that has just replaced it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub older_than: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct VaultMove {
    pub to: KeyPlace,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct VaultReset {
    /// Where the vault that could not be opened is now.
    pub moved_to: String,
}

/// One line of the audit log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct LogEntry {
    /// Unix seconds.
    pub time: Timestamp,
    /// `login`, `refresh`, `logout`, `revoke`, `share`, `vault` or `daemon`.
    pub event: String,
    pub outcome: String,
    pub name: Option<String>,
    pub resource: Option<String>,
    /// The process that asked. Null when the daemon acted by itself.
    pub pid: Option<u32>,
    pub program: Option<String>,
    pub detail: Option<String>,
}

/// Opens a second socket that can send requests with some grants, and do nothing else.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ShareRequest {
    /// An absolute path.
    pub socket: String,
    pub targets: Vec<Target>,
    /// Who may connect besides the owner.
    #[serde(default)]
    pub uids: Vec<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Share {
    pub socket: String,
    /// The grants' names.
    pub grants: Vec<String>,
    pub uids: Vec<u32>,
    /// Why the socket is not open.
    pub problem: Option<String>,
}

/// Asks for a walk through discovery that neither registers nor logs in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct DiagnosisRequest {
    /// A URL, or a grant's name.
    pub target: String,
    #[serde(default)]
    pub account: Option<String>,
    #[serde(default)]
    pub options: LoginOptions,
    #[serde(default)]
    pub shell: Option<ShellNetwork>,
}

/// What discovery found. It holds no secret and no query string.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Diagnosis {
    /// Each request and each conclusion, in order.
    pub steps: Vec<String>,
    /// What stops a login that no flag can get past.
    pub problem: Option<ApiError>,
    /// The flags that `brokerctl login` needs here, quoted for a shell.
    pub flags: Vec<String>,
    /// How many seconds this machine's clock is ahead of the server's.
    pub clock_skew: Option<i64>,
}
