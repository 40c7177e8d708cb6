//! The authorization endpoint.

use axum::response::Redirect;

use super::ledger::{KNOWN_SCOPES, Ledger, Refusal, require};
use super::resource::split_connection;
use crate::mock::Seen;

/// What an authorization code stands for.
pub(super) struct Code {
    pub(super) client_id: String,
    pub(super) redirect_uri: String,
    pub(super) resource: String,
    pub(super) challenge: String,
    pub(super) scopes: Vec<String>,
}

impl Ledger {
    /// An unknown client or callback gets an error page. Any other mistake goes to the callback.
    pub(super) fn authorize(&mut self, request: &Seen) -> Result<Redirect, Refusal> {
        let param = |name| request.param(name).unwrap_or_default();
        self.secrets
            .extend(["state", "code_challenge"].iter().filter_map(|name| request.param(name)));
        let code = Code {
            client_id: param("client_id"),
            redirect_uri: param("redirect_uri"),
            resource: param("resource"),
            challenge: param("code_challenge"),
            scopes: param("scope").split_whitespace().map(str::to_owned).collect(),
        };
        self.check_client(&code.client_id, &code.redirect_uri)?;
        if let Err(Refusal(error, description)) = self.consent(request, &code) {
            let params =
                [("error", error), ("error_description", description), ("iss", &self.issuer)];
            return Ok(request.redirect_back(&params));
        }
        self.counts.authorizations += 1;
        let name = self.mint("code", 0);
        self.codes.insert(name.clone(), code);
        Ok(request.redirect_back(&[("code", &name), ("iss", &self.issuer)]))
    }

    fn consent(&self, request: &Seen, code: &Code) -> Result<(), Refusal> {
        let is = |name, value| request.param(name).as_deref() == Some(value);
        require(
            is("response_type", "code"),
            "unsupported_response_type",
            "only code is supported",
        )?;
        let has_pkce = is("code_challenge_method", "S256") && code.challenge.len() == 43;
        require(has_pkce, "invalid_request", "PKCE with S256 is required")?;
        let connection = code.resource.strip_prefix(&self.issuer).and_then(split_connection);
        let is_connection = connection.is_some_and(|(_, below)| below.is_empty());
        require(is_connection, "invalid_target", "resource must name a connection")?;
        let are_known = code.scopes.iter().all(|scope| KNOWN_SCOPES.contains(&scope.as_str()));
        require(are_known, "invalid_scope", "unknown scope")?;
        require(!self.knobs.deny_consent, "access_denied", "the person said no")
    }
}
