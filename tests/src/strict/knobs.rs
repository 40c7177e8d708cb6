use std::time::Duration;

use rmcp::model::ProtocolVersion;

/// How the strict server behaves.
#[derive(Clone, Debug)]
pub struct Knobs {
    /// An access token's life in seconds.
    pub lifetime: u64,
    /// How long the token endpoint waits between acting and answering.
    pub delay: Duration,
    /// How long the last spent refresh token still fetches the answer that it got.
    pub grace: Duration,
    /// The least length of a refresh token.
    pub refresh_token_bytes: usize,
    pub issue_refresh_tokens: bool,
    /// The token and revocation endpoints answer this status in plain text, and spend nothing.
    pub fail_status: Option<u16>,
    /// The token endpoint acts on this many more requests, and hangs up without answering them.
    pub drop_answers: u32,
    pub deny_consent: bool,
    /// The resource answers 401 even to a fresh token.
    pub reject_all_tokens: bool,
    /// The resource answers 403 `insufficient_scope` to a token without this scope.
    pub required_scope: Option<String>,
    /// What the resource's metadata lists. The server knows `mcp:read`, `mcp:write` and `mcp:admin`.
    pub published_scopes: Vec<String>,
    pub registration: Registration,
    /// Refuse loopback callbacks.
    pub production: bool,
    /// A minute allows 5 registrations, 20 authorizations, and 30 token or revocation calls.
    pub rate_limits: bool,
    /// Answer 403 to a request without a `User-Agent`.
    pub require_user_agent: bool,
    /// Refuse callbacks that name `localhost`.
    pub refuse_localhost: bool,
    pub ignore_callback_port: bool,
    /// The MCP revisions that it speaks.
    pub revisions: Vec<ProtocolVersion>,
}

/// Who may register dynamically.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Registration {
    Open,
    Off,
    /// Only clients with exactly this callback.
    Only(String),
}

/// What the strict server has seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Requests of any kind.
    pub requests: u64,
    pub registrations: u64,
    /// Codes issued.
    pub authorizations: u64,
    /// Codes exchanged for tokens.
    pub logins: u64,
    /// Requests to the token endpoint, whatever became of them.
    pub token_requests: u64,
    /// Rotations.
    pub refreshes: u64,
    /// Spent refresh tokens that came again, within the grace window or not.
    pub replays: u64,
    /// Token families revoked for a replay.
    pub logins_lost: u64,
    /// Token families ended at the revocation endpoint.
    pub revocations: u64,
    pub rate_limited: u64,
    /// Requests to a resource with a good token.
    pub calls_accepted: u64,
    /// Requests to a resource with a bad token. Those with none are not counted.
    pub calls_rejected: u64,
}

impl Knobs {
    /// The habits of a second production server.
    pub fn second_server() -> Self {
        Self {
            published_scopes: Vec::new(),
            require_user_agent: true,
            refuse_localhost: true,
            ignore_callback_port: true,
            ..Self::default()
        }
    }
}

impl Default for Knobs {
    fn default() -> Self {
        Self {
            lifetime: 3600,
            delay: Duration::ZERO,
            grace: Duration::ZERO,
            refresh_token_bytes: 0,
            issue_refresh_tokens: true,
            fail_status: None,
            drop_answers: 0,
            deny_consent: false,
            reject_all_tokens: false,
            required_scope: None,
            published_scopes: vec!["mcp:read".into(), "mcp:write".into()],
            registration: Registration::Open,
            production: false,
            rate_limits: false,
            require_user_agent: false,
            refuse_localhost: false,
            ignore_callback_port: false,
            revisions: vec![
                ProtocolVersion::V_2026_07_28,
                ProtocolVersion::V_2025_11_25,
                ProtocolVersion::V_2025_06_18,
            ],
        }
    }
}
