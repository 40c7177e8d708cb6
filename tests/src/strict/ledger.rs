//! All that the strict server remembers. One lock guards it, so each request acts atomically.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::json;

use super::authorize::Code;
use super::clients::Client;
use super::gate::Gates;
use super::{Counts, Knobs, Step};

pub(super) const KNOWN_SCOPES: [&str; 3] = ["mcp:read", "mcp:write", "mcp:admin"];
const RATE_WINDOW: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) issuer: String,
    pub(super) knobs: Knobs,
    pub(super) counts: Counts,
    pub(super) gates: Gates,
    pub(super) secrets: Vec<String>,
    pub(super) clients: HashMap<String, Client>,
    pub(super) codes: HashMap<String, Code>,
    pub(super) families: Vec<Family>,
    /// Each refresh token ever issued, and the index of its family.
    pub(super) refresh_tokens: HashMap<String, usize>,
    pub(super) access_tokens: HashMap<String, Access>,
    /// When each rate limit was drawn on.
    pub(super) admitted: [Vec<Instant>; 3],
}

/// The tokens that descend from one login.
#[derive(Default)]
pub(super) struct Family {
    pub(super) client_id: String,
    pub(super) resource: String,
    pub(super) scopes: Vec<String>,
    pub(super) refresh_token: Option<String>,
    pub(super) access_token: String,
    pub(super) last_spent: Option<(String, Instant)>,
    pub(super) revoked: bool,
}

pub(super) struct Access {
    pub(super) family: usize,
    pub(super) scopes: Vec<String>,
    pub(super) ends: Instant,
}

/// An OAuth error code and its description.
pub(super) struct Refusal(pub(super) &'static str, pub(super) &'static str);

impl Ledger {
    /// A new secret, which is put on record.
    pub(super) fn mint(&mut self, kind: &str, least_bytes: usize) -> String {
        let random = std::iter::repeat_with(fastrand::alphanumeric).take(least_bytes.max(32));
        let secret = format!("{kind}_{}", random.collect::<String>());
        self.secrets.push(secret.clone());
        secret
    }

    pub(super) fn live(&self) -> impl Iterator<Item = &Family> {
        self.families.iter().filter(|family| !family.revoked)
    }

    /// What an access token allows at `resource` now.
    pub(super) fn bearer(&self, resource: &str, token: &str) -> Option<&Access> {
        self.access_tokens.get(token).filter(|access| {
            let family = &self.families[access.family];
            let alive = !family.revoked && Instant::now() < access.ends;
            alive && family.resource == resource && !self.knobs.reject_all_tokens
        })
    }

    /// Draws on the step's rate limit, or says in how many seconds it has room again.
    pub(super) fn admit(&mut self, step: Step) -> Result<(), u64> {
        let (admitted, limit) = match step {
            _ if !self.knobs.rate_limits => return Ok(()),
            Step::Discover | Step::Call => return Ok(()),
            Step::Register => (&mut self.admitted[0], 5),
            Step::Authorize => (&mut self.admitted[1], 20),
            Step::Exchange | Step::Refresh | Step::Revoke => (&mut self.admitted[2], 30),
        };
        admitted.retain(|time| time.elapsed() < RATE_WINDOW);
        if admitted.len() >= limit {
            self.counts.rate_limited += 1;
            return Err(RATE_WINDOW.saturating_sub(admitted[0].elapsed()).as_secs() + 1);
        }
        admitted.push(Instant::now());
        Ok(())
    }
}

pub(super) fn require(
    holds: bool,
    code: &'static str,
    description: &'static str,
) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal(code, description)) }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(code, description) = self;
        let status = if code == "invalid_client" {
            StatusCode::UNAUTHORIZED
        } else {
            StatusCode::BAD_REQUEST
        };
        (status, Json(json!({ "error": code, "error_description": description }))).into_response()
    }
}
