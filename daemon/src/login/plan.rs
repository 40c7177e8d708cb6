//! From what the user asked and what discovery found, to what a login will ask the server for.

use std::collections::BTreeMap;

use broker_proto::text::{excerpt, shell_word};
use broker_proto::{ApiError, ErrorCode, Flow, LoginOptions, ShellNetwork};
use url::Url;

use super::options;
use crate::grant::{History, Record};
use crate::net::{Route, is_proxy_url, shown};
use crate::oauth::scope::{self, OFFLINE_ACCESS, OPENID};
use crate::oauth::{
    Authority, Client, Credential, Discovery, DpopKey, Explorer, Failure, Obstacle, Registration,
    ServerMetadata,
};

/// What is known before any server is asked.
#[derive(Clone)]
pub(super) struct Brief {
    pub(super) url: Url,
    pub(super) given: LoginOptions,
    pub(super) shell: Option<ShellNetwork>,
    pub(super) history: Option<History>,
}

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
    pub(super) notes: Vec<String>,
}

impl Brief {
    pub(super) async fn route(&self) -> Result<Route, ApiError> {
        let remembered =
            || self.previous().map(|record| record.terms.authority.route.shell.clone());
        let shell = self.shell.clone().or_else(remembered).unwrap_or_default();
        if shell.proxy.as_ref().is_some_and(|proxy| !is_proxy_url(proxy.expose())) {
            return Err(ApiError::new(
                ErrorCode::BadRequest,
                "HTTPS_PROXY or ALL_PROXY is not the URL of a proxy",
            )
            .with_hint("correct or unset it"));
        }
        let named: Vec<_> =
            [self.url.clone()].into_iter().chain(options::named_urls(&self.options()?)).collect();
        Ok(Route::from_user(&named, shell).await)
    }

    pub(super) async fn plan(&self, explorer: &mut Explorer<'_>) -> Result<Plan, Obstacle> {
        let mut options = self.options()?;
        let old = self.previous().map(|record| &record.terms.authority);
        let known_issuer = old.and_then(|old| old.issuer.as_deref());
        let mut found = Discovery::run(explorer, &self.url, &options, known_issuer).await?;
        if let Some(old) = old
            && !found.server.is_same_as(known_issuer, &old.token_endpoint)
        {
            options = self.options_for_new_server(options, &found.server)?;
            if !self.repeats_credential() {
                found.notes.push("The resource has moved to another authorization server, which is told nothing of the old client.".into());
            }
        }

        let has_unused_document =
            options.client_metadata_url.is_some() && !found.server.takes_metadata_documents;
        if has_unused_document && options.client_id.is_none() {
            found.notes.push("The server takes no client ID metadata document, so --client-metadata-url is not used.".into());
        }

        let authority = authority(&options, &found, explorer.route.clone())?;
        let registration = self
            .previous()
            .filter(|record| !record.is_client_unknown())
            .and_then(|record| record.terms.registration.clone());
        let widened_scopes = self.widened_scopes();
        let scopes = choose_scopes(&options, &found, &widened_scopes);
        Ok(Plan {
            options,
            server: found.server,
            authority,
            registration,
            was_refused: self.previous().is_some_and(Record::was_refused),
            scopes,
            widened_scopes,
            notes: found.notes,
        })
    }

    fn options(&self) -> Result<LoginOptions, ApiError> {
        options::merge(&self.given, self.previous().map(|record| &record.terms.options))
    }

    /// The last login's secret or assertion was meant for the old server, and so were its
    /// exceptions. A script that repeats its flags has not chosen the new server.
    fn options_for_new_server(
        &self,
        mut remembered: LoginOptions,
        server: &ServerMetadata,
    ) -> Result<LoginOptions, Obstacle> {
        let relies_on_memory = self.given.flow.is_none()
            && remembered.flow.as_ref().is_some_and(|flow| !flow.has_user());
        let names_server = self.given.issuer.is_some() || self.given.token_endpoint.is_some();
        if relies_on_memory || (self.repeats_credential() && !names_server) {
            return Err(credentials_of_old_server(server));
        }
        // A metadata document is public, and the same for every server.
        let document = remembered.client_metadata_url.take();
        options::forget_client(&mut remembered);
        remembered.client_metadata_url = document;
        remembered.assume_pkce = false;
        remembered.no_resource = false;
        Ok(options::merge(&self.given, Some(&remembered))?)
    }

    fn repeats_credential(&self) -> bool {
        let Some(record) = self.previous() else { return false };
        let (new, old) = (&self.given, &record.terms.options);
        let asserts = matches!(
            new.flow,
            Some(Flow::Assertion { .. } | Flow::Idp { .. } | Flow::IdpToken { .. })
        );
        (new.client_secret.is_some() && new.client_secret == old.client_secret)
            || (new.private_key.is_some() && new.private_key == old.private_key)
            || (asserts && new.flow == old.flow)
    }

    /// Step-up asks for the union of what the grant has and what callers want. `--scope` replaces both.
    fn widened_scopes(&self) -> Vec<String> {
        let Some(History { record, wanted_scopes }) = &self.history else { return Vec::new() };
        if self.given.scopes.is_some() {
            return Vec::new();
        }
        if wanted_scopes.is_empty() {
            return record.terms.widened_scopes.clone();
        }
        scope::union([&record.scopes, &record.terms.widened_scopes, wanted_scopes])
    }

    fn previous(&self) -> Option<&Record> {
        self.history.as_ref().map(|history| &history.record)
    }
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
            let hint = "give it with --authorization-endpoint URL, or use --device or --client-credentials";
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
        let hint = "use --no-browser and paste the redirect, or give the endpoint with --device-endpoint URL";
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
            "register an app at the server with the redirect URI {redirect_uri}, then add --client-id ID (and --client-secret-file F, if it has a secret){document}"
        );
        Obstacle::at("registration", cause, hint).passed_by("--client-id", Some("ID"))
    }

    /// A server that lists no methods should take Basic, but some take the body alone. Returns
    /// whether that may be why it refused, and if so moves the secret there for another try.
    pub(super) fn move_secret_to_body(&mut self, failure: Option<&Failure>) -> bool {
        let blames_client =
            failure.is_some_and(|failure| failure.is_verdict() && failure.mentions("client"));
        let was_guess = self.server.auth_methods.is_empty() && self.registration.is_none();
        let client = self.authority.client.as_mut().filter(|_| blames_client && was_guess);
        let Some(client) = client else { return false };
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

fn credentials_of_old_server(new: &ServerMetadata) -> Obstacle {
    let cause = "the resource now names another authorization server, and the credentials were for the old one";
    let flag = match &new.issuer {
        Some(issuer) => format!("--issuer {}", shell_word(&excerpt(issuer))),
        None => format!("--token-endpoint {}", shell_word(&shown(&new.token_endpoint))),
    };
    let hint = format!("if you trust the new server, give the login's flags again, with {flag}");
    Obstacle::at("discovery", cause, hint)
}

fn authority(
    options: &LoginOptions,
    found: &Discovery,
    route: Route,
) -> Result<Authority, Obstacle> {
    let server = &found.server;
    let vendor = server.vendor();
    let uses_dpop = options.dpop || found.requires_dpop;
    let dpop = uses_dpop
        .then(DpopKey::generate)
        .transpose()
        .map_err(|error| Obstacle::at("making a DPoP key", error, "try again"))?;
    let resource = match &options.resource {
        Some(given) => Some(given.clone()),
        None if options.no_resource || vendor.rejects_resource => None,
        None => found.resource.clone(),
    };
    Ok(Authority {
        issuer: server.issuer.clone(),
        token_endpoint: server.token_endpoint.clone(),
        revocation_endpoint: server.revocation_endpoint.clone(),
        client: configured_client(options, server),
        resource,
        needs_scope_on_refresh: vendor.needs_scope_on_refresh,
        dpop,
        route,
    })
}

fn configured_client(options: &LoginOptions, server: &ServerMetadata) -> Option<Client> {
    let document = options.client_metadata_url.as_ref().filter(|_| server.takes_metadata_documents);
    let credential = match (&options.private_key, &options.client_secret) {
        (Some(pem), _) => Credential::PrivateKey(pem.clone()),
        (None, Some(secret)) => Credential::for_secret(secret.clone(), server),
        (None, None) => Credential::None,
    };
    Some(Client { id: options.client_id.as_ref().or(document)?.clone(), credential })
}

fn choose_scopes(options: &LoginOptions, found: &Discovery, widened: &[String]) -> Vec<String> {
    let openid = Vec::from_iter(options.id_token.then(|| OPENID.to_owned()));
    let scopes =
        scope::union([options.scopes.as_deref().unwrap_or(&found.scopes), widened, &openid]);
    // Alone, it would replace the server's default scopes with none.
    let wants_offline = !scopes.is_empty()
        && found.server.lists_offline_access
        && options.flow.as_ref().is_none_or(Flow::has_user);
    scope::union([scopes, Vec::from_iter(wants_offline.then(|| OFFLINE_ACCESS.to_owned()))])
}
