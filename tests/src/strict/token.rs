//! The token and revocation endpoints.

use std::time::{Duration, Instant};

use axum::Json;
use base64::prelude::*;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::ledger::{Access, Family, Ledger, Refusal, require};
use crate::mock::Seen;

impl Ledger {
    pub(super) fn exchange(&mut self, request: &Seen) -> Result<Json<Value>, Refusal> {
        let param = |name| request.param(name).unwrap_or_default();
        require(
            param("grant_type") == "authorization_code",
            "unsupported_grant_type",
            "unknown grant type",
        )?;
        let client_id = self.authenticate(request)?;
        self.secrets.extend(request.param("code_verifier"));
        let code = self
            .codes
            .remove(&param("code"))
            .ok_or(Refusal("invalid_grant", "unknown or used code"))?;
        require(code.client_id == client_id, "invalid_grant", "the code is another client's")?;
        require(
            code.redirect_uri == param("redirect_uri"),
            "invalid_grant",
            "redirect_uri differs",
        )?;
        let challenge =
            BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, param("code_verifier").as_bytes()));
        require(code.challenge == challenge, "invalid_grant", "code_verifier is wrong")?;
        require(
            code.resource == param("resource"),
            "invalid_target",
            "resource is missing or differs",
        )?;

        self.counts.logins += 1;
        let scopes = code.scopes.clone();
        self.families.push(Family {
            client_id,
            resource: code.resource,
            scopes: code.scopes,
            ..Family::default()
        });
        Ok(self.issue(self.families.len() - 1, scopes))
    }

    pub(super) fn refresh(&mut self, request: &Seen) -> Result<Json<Value>, Refusal> {
        let param = |name| request.param(name).unwrap_or_default();
        let (client_id, token) = (self.authenticate(request)?, param("refresh_token"));
        let index = *self
            .refresh_tokens
            .get(&token)
            .ok_or(Refusal("invalid_grant", "unknown refresh token"))?;
        let family = &mut self.families[index];
        require(family.client_id == client_id, "invalid_grant", "the token is another client's")?;
        require(
            family.resource == param("resource"),
            "invalid_target",
            "resource is missing or differs",
        )?;
        let is_spent = family.refresh_token.as_ref() != Some(&token);
        self.counts.replays += u64::from(is_spent);
        require(!family.revoked, "invalid_grant", "the grant is revoked")?;
        let scopes: Vec<String> = match request.param("scope") {
            Some(scope) => scope.split_whitespace().map(str::to_owned).collect(),
            None => family.scopes.clone(),
        };
        require(
            scopes.iter().all(|scope| family.scopes.contains(scope)),
            "invalid_scope",
            "a refresh cannot widen",
        )?;

        if !is_spent {
            self.counts.refreshes += 1;
            family.last_spent = Some((token, Instant::now()));
            return Ok(self.issue(index, scopes));
        }
        let last_spent = family.last_spent.as_ref();
        if last_spent
            .is_some_and(|(last, time)| *last == token && time.elapsed() < self.knobs.grace)
        {
            return Ok(self.issue_access_token(index, scopes));
        }
        family.revoked = true;
        self.counts.logins_lost += 1;
        Err(Refusal("invalid_grant", "the refresh token was used twice, so the grant is revoked"))
    }

    /// A current token ends its family. A spent or unknown one is no error (RFC 7009, section 2.2).
    pub(super) fn revoke(&mut self, request: &Seen) -> Result<(), Refusal> {
        let client_id = self.authenticate(request)?;
        let token =
            request.param("token").ok_or(Refusal("invalid_request", "token is required"))?;
        let by_access = self.access_tokens.get(&token).map(|access| access.family);
        let is_current =
            |index: &usize| self.families[*index].refresh_token.as_ref() == Some(&token);
        let Some(index) = self.refresh_tokens.get(&token).copied().filter(is_current).or(by_access)
        else {
            return Ok(());
        };
        let family = &mut self.families[index];
        require(family.client_id == client_id, "invalid_grant", "the token is another client's")?;
        self.counts.revocations += u64::from(!family.revoked);
        family.revoked = true;
        Ok(())
    }

    fn issue(&mut self, index: usize, scopes: Vec<String>) -> Json<Value> {
        if self.knobs.issue_refresh_tokens {
            let token = self.mint("rt", self.knobs.refresh_token_bytes);
            self.refresh_tokens.insert(token.clone(), index);
            self.families[index].refresh_token = Some(token);
        }
        self.issue_access_token(index, scopes)
    }

    fn issue_access_token(&mut self, index: usize, scopes: Vec<String>) -> Json<Value> {
        let (token, lifetime) = (self.mint("at", 0), self.knobs.lifetime);
        let family = &mut self.families[index];
        self.access_tokens.remove(&std::mem::replace(&mut family.access_token, token.clone()));
        let mut answer =
            json!({ "access_token": token, "token_type": "Bearer", "expires_in": lifetime });
        if let Some(refresh_token) = &family.refresh_token {
            answer["refresh_token"] = json!(refresh_token);
        }
        if !scopes.is_empty() {
            answer["scope"] = json!(scopes.join(" "));
        }
        let ends = Instant::now() + Duration::from_secs(lifetime);
        self.access_tokens.insert(token, Access { family: index, scopes, ends });
        Json(answer)
    }
}
