//! What a login will ask the server for, and whether the server allows that.

use std::collections::BTreeMap;

use broker_proto::{ApiError, ErrorCode, Flow, LoginOptions};
use url::Url;

use crate::oauth::scope::OFFLINE_ACCESS;
use crate::oauth::{
    Authority, Challenge, Credential, Failure, Obstacle, Registration, ServerMetadata,
};

pub(super) struct Plan {
    pub(super) options: LoginOptions,
    pub(super) server: ServerMetadata,
    /// Without a client, where one has yet to be registered.
    pub(super) authority: Authority,
    /// The last login's, if the server still knows it.
    pub(super) registration: Option<Registration>,
    /// The last login ended against the user's will, perhaps because the server lost its clients.
    pub(super) was_refused: bool,
    pub(super) scopes: Vec<String>,
    pub(super) widened_scopes: Vec<String>,
    pub(super) overheard: Option<Challenge>,
    pub(super) notes: Vec<String>,
}

impl Plan {
    pub(super) fn flow(&self) -> Flow {
        self.options.flow.clone().unwrap_or_default()
    }

    /// Whether the server and the options allow this flow, before anything is registered.
    pub(super) fn check(&self, flow: &Flow) -> Result<(), Obstacle> {
        match flow {
            Flow::Browser => self.check_browser()?,
            Flow::Device => self.check_device()?,
            _ => {}
        }
        self.check_client(flow)
    }

    fn check_browser(&self) -> Result<(), Obstacle> {
        let server = &self.server;
        if self.options.flow.is_none() && server.has_only_client_credentials() {
            let cause = "the server lists no grant type but client credentials";
            let hint = "add --client-credentials, or --browser to try that all the same";
            return Err(
                Obstacle::at("discovery", cause, hint).passed_by("--client-credentials", None)
            );
        }
        if server.authorization_endpoint.is_none() {
            let cause = "the server has no authorization endpoint";
            let hint = "give it with --authorization-endpoint URL, or use --device or \
                        --client-credentials";
            let flag = match server.device_endpoint {
                Some(_) => "--device",
                None => "--client-credentials",
            };
            return Err(Obstacle::at("discovery", cause, hint).passed_by(flag, None));
        }
        if !(server.has_s256 || self.options.assume_pkce || server.vendor().has_pkce) {
            let cause = "the server does not advertise PKCE with S256";
            let hint = "if you know that it supports S256, add --assume-pkce";
            return Err(Obstacle::at("discovery", cause, hint).passed_by("--assume-pkce", None));
        }
        Ok(())
    }

    fn check_device(&self) -> Result<(), Obstacle> {
        if self.server.device_endpoint.is_some() {
            return Ok(());
        }
        let hint = "use --no-browser and paste the redirect, or give the endpoint with \
                    --device-endpoint URL";
        Err(Obstacle::at("discovery", "the server does not offer the device flow", hint))
    }

    fn check_client(&self, flow: &Flow) -> Result<(), Obstacle> {
        if self.authority.client.is_some() || matches!(flow, Flow::Assertion { .. }) {
            return Ok(());
        }
        if flow.has_user() {
            self.registration_endpoint()?;
            return Ok(());
        }
        let error = ApiError::new(ErrorCode::BadRequest, "this flow needs a registered client")
            .with_hint("add --client-id ID, with --client-secret-file F or --private-key-file F");
        Err(Obstacle::from(error).passed_by("--client-id", Some("ID")))
    }

    pub(super) fn use_registration(&mut self, registration: Registration) {
        self.authority.client = Some(registration.client.clone());
        self.registration = Some(registration);
    }

    pub(super) fn registration_endpoint(&self) -> Result<&Url, Obstacle> {
        let endpoint = self.server.registration_endpoint.as_ref();
        endpoint.ok_or_else(|| self.needs_client("the server offers no dynamic registration"))
    }

    pub(super) fn needs_client(&self, cause: impl std::fmt::Display) -> Obstacle {
        let redirect_uri =
            self.options.redirect_uri.as_deref().unwrap_or(super::callback::USUAL_URI);
        let document = if self.server.takes_metadata_documents {
            "; or host a client ID metadata document and add --client-metadata-url URL"
        } else {
            ""
        };
        let hint = format!(
            "register an app at the server with the redirect URI {redirect_uri}, then add \
             --client-id ID (and --client-secret-file F, if it has a secret){document}"
        );
        Obstacle::at("registration", cause, hint).passed_by("--client-id", Some("ID"))
    }

    /// A server that lists no methods should take Basic, but some take the body alone. Returns
    /// whether that may be why it refused, and if so moves the secret there for another try.
    pub(super) fn move_secret_to_body(&mut self, failure: Option<&Failure>) -> bool {
        let blames_client = failure.is_some_and(Failure::may_blame_client);
        let was_guess = self.server.auth_methods.is_empty() && self.registration.is_none();
        if !blames_client || !was_guess {
            return false;
        }
        let Some(client) = &mut self.authority.client else { return false };
        let Credential::Basic(secret) = &client.credential else { return false };
        client.credential = Credential::Post(secret.clone());
        true
    }

    /// The parameters of an authorization request beyond OAuth's own.
    pub(super) fn extra_params(&self) -> Vec<(String, String)> {
        let vendor = self.server.vendor();
        let mut params: BTreeMap<&str, &str> = vendor.params.iter().copied().collect();
        // OpenID Connect has a server drop `offline_access` without this.
        if self.scopes.iter().any(|scope| scope == OFFLINE_ACCESS) && !vendor.rejects_consent_prompt
        {
            params.insert("prompt", "consent");
        }
        params.extend(
            self.options.params.iter().map(|(name, value)| (name.as_str(), value.as_str())),
        );
        params
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }
}
