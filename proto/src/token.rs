use serde::{Deserialize, Serialize};

use crate::{Secret, Target, Timestamp};

/// Asks for an access token. A name or a URL converts into one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TokenRequest {
    /// A grant's name, or a URL that its resource covers.
    pub target: String,
    /// The account's label; `default` when absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// Scopes that the grant must have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// Seconds of life that the token must have left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_ttl: Option<u64>,
    /// A token that the resource refused. It is never returned again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejected: Option<Secret>,
    /// For callers that are never told of a 401: have the daemon try the token at the resource,
    /// unless it did so a moment ago, and treat a 401 as a rejection.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verify: bool,
    /// Seconds to wait for a refresh: 30 when absent, 300 at most.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<u64>,
}

impl<T: Into<Target>> From<T> for TokenRequest {
    fn from(target: T) -> Self {
        let Target { target, account } = target.into();
        Self { target, account, ..Self::default() }
    }
}

/// A short-lived credential.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Token {
    /// The ID token instead, for a login made with `id_token`.
    pub access_token: Secret,
    /// Always `Bearer`.
    pub token_type: String,
    /// Unix seconds. Null for a token with no known end.
    pub expires_at: Option<Timestamp>,
    pub scopes: Vec<String>,
    /// Names this hand-out in a lease check. Not a secret.
    pub lease: String,
}

/// Asks whether a lease still holds. The check never refreshes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct LeaseCheck {
    pub lease: String,
    /// The request has been answered, so only the login has to be the same one. Otherwise the token
    /// must also still be the current one, and alive.
    #[serde(default)]
    pub answered: bool,
}
