//! The protected resources, and the metadata that leads from them to the authorization server.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::WWW_AUTHENTICATE;
use serde_json::json;

use super::Registration;
use super::ledger::{KNOWN_SCOPES, Ledger};
use crate::mock::Seen;

const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";
const SERVER_METADATA: &str = "/.well-known/oauth-authorization-server";
const CONNECTIONS: &str = "/mcp/connections/";
const UUID_LENGTH: usize = 36;

/// Splits a path into a connection's path and what lies below it.
pub(super) fn split_connection(path: &str) -> Option<(&str, &str)> {
    let (connection, below) = path.split_at_checked(CONNECTIONS.len() + UUID_LENGTH)?;
    let is_uuid =
        connection.strip_prefix(CONNECTIONS)?.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    (is_uuid && (below.is_empty() || below.starts_with('/'))).then_some((connection, below))
}

impl Ledger {
    pub(super) fn metadata(&self, path: &str) -> Response {
        let issuer = &self.issuer;
        if let Some((connection, "")) =
            path.strip_prefix(RESOURCE_METADATA).and_then(split_connection)
        {
            let mut metadata = json!({
                "resource": format!("{issuer}{connection}"),
                "authorization_servers": [issuer],
                "bearer_methods_supported": ["header"],
            });
            if !self.knobs.published_scopes.is_empty() {
                metadata["scopes_supported"] = json!(self.knobs.published_scopes);
            }
            return Json(metadata).into_response();
        }
        if path != SERVER_METADATA {
            return StatusCode::NOT_FOUND.into_response();
        }
        let mut metadata = json!({
            "issuer": issuer,
            "authorization_endpoint": format!("{issuer}/oauth/authorize"),
            "token_endpoint": format!("{issuer}/oauth/token"),
            "revocation_endpoint": format!("{issuer}/oauth/revoke"),
            "scopes_supported": KNOWN_SCOPES,
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none", "client_secret_basic"],
            "authorization_response_iss_parameter_supported": true,
            "client_id_metadata_document_supported": true,
        });
        if self.knobs.registration != Registration::Off {
            metadata["registration_endpoint"] = json!(format!("{issuer}/oauth/register"));
        }
        Json(metadata).into_response()
    }

    /// The refusal of a request to a connection, unless its `Authorization` header lets it in.
    pub(super) fn challenge(&mut self, connection: &str, request: &Seen) -> Option<Response> {
        let resource = format!("{}{connection}", self.issuer);
        let header = request.header("authorization");
        let access =
            header.and_then(|header| self.bearer(&resource, header.strip_prefix("Bearer ")?));
        let (status, error) = match (access, &self.knobs.required_scope) {
            _ if header.is_none() => (StatusCode::UNAUTHORIZED, String::new()),
            (None, _) => (StatusCode::UNAUTHORIZED, "error=\"invalid_token\", ".into()),
            (Some(access), Some(scope)) if !access.scopes.contains(scope) => (
                StatusCode::FORBIDDEN,
                format!("error=\"insufficient_scope\", scope=\"{scope}\", "),
            ),
            (Some(_), _) => {
                self.counts.calls_accepted += 1;
                return None;
            }
        };
        self.counts.calls_rejected += u64::from(header.is_some());
        let challenge = format!(
            "Bearer {error}resource_metadata=\"{}{RESOURCE_METADATA}{connection}\"",
            self.issuer
        );
        Some((status, [(WWW_AUTHENTICATE, challenge)]).into_response())
    }
}
