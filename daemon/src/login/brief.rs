//! From what the user asked, what the last login left and what discovery finds, to a plan.

use broker_proto::text::{excerpt, shell_word};
use broker_proto::{ApiError, ErrorCode, Flow, LoginOptions, ShellNetwork};
use url::Url;

use super::options;
use super::plan::Plan;
use crate::config::is_proxy_url;
use crate::grant::{History, Record};
use crate::net::{Route, shown};
use crate::oauth::scope::{self, OFFLINE_ACCESS, OPENID};
use crate::oauth::{
    Authority, Challenge, Client, Credential, Discovery, DpopKey, Explorer, Obstacle,
    ServerMetadata,
};

/// What is known before any server is asked.
pub(super) struct Brief {
    pub(super) url: Url,
    pub(super) given: LoginOptions,
    pub(super) shell: Option<ShellNetwork>,
    pub(super) history: Option<History>,
    /// The challenge to a recent request that had no login.
    pub(super) overheard: Option<Challenge>,
}

impl Brief {
    pub(super) fn route(&self) -> Result<Route, ApiError> {
        let shell = match (&self.shell, self.previous()) {
            (Some(given), _) => given.clone(),
            (None, Some(record)) => record.terms.authority.route.shell.clone(),
            (None, None) => ShellNetwork::default(),
        };
        if shell.proxy.as_ref().is_some_and(|proxy| !is_proxy_url(proxy.expose())) {
            let message = "HTTPS_PROXY or ALL_PROXY is not the URL of a proxy";
            return Err(
                ApiError::new(ErrorCode::BadRequest, message).with_hint("correct or unset it")
            );
        }
        let mut named = vec![self.url.clone()];
        named.extend(options::named_urls(&self.options()?));
        Ok(Route::from_user(&named, shell))
    }

    pub(super) async fn plan(&self, explorer: &mut Explorer<'_>) -> Result<Plan, Obstacle> {
        let mut options = self.options()?;
        let old = self.previous().map(|record| &record.terms.authority);
        let known_issuer = old.and_then(|old| old.issuer.as_deref());
        let overheard =
            self.overheard.as_ref().or_else(|| self.previous()?.terms.overheard.as_ref());
        let mut found =
            Discovery::run(explorer, &self.url, &options, known_issuer, overheard).await?;
        let has_moved =
            old.is_some_and(|old| !found.server.is_same_as(known_issuer, &old.token_endpoint));
        if has_moved {
            options = self.options_for_new_server(options, &found.server)?;
            // What was found has the old server's endpoints and exceptions laid over it.
            found = Discovery::run(explorer, &self.url, &options, known_issuer, overheard).await?;
            if !self.repeats_credential() {
                let note = "The resource has moved to another authorization server, which is told \
                            nothing of the old client.";
                found.notes.push(note.into());
            }
        }

        let has_unused_document =
            options.client_metadata_url.is_some() && !found.server.takes_metadata_documents;
        if has_unused_document && options.client_id.is_none() {
            let note = "The server takes no client ID metadata document, so --client-metadata-url \
                        is not used.";
            found.notes.push(note.into());
        }

        let authority = authority(&options, &found, explorer.route.clone())?;
        let registration = self
            .previous()
            .filter(|record| !record.is_client_unknown())
            .and_then(|record| record.terms.registration.clone());
        let widened_scopes = self.widened_scopes();
        let kept_scopes = if has_moved { Vec::new() } else { self.kept_scopes(&options, &found) };
        let scopes =
            choose_scopes(&options, &found, &scope::union([&widened_scopes, &kept_scopes]));
        Ok(Plan {
            options,
            server: found.server,
            authority,
            registration,
            was_refused: self.previous().is_some_and(Record::was_refused),
            scopes,
            widened_scopes,
            overheard: overheard.cloned(),
            notes: found.notes,
        })
    }

    fn options(&self) -> Result<LoginOptions, ApiError> {
        options::merge(&self.given, self.previous().map(|record| &record.terms.options))
    }

    /// The last login's client or assertion was meant for the old server, and so were its endpoints
    /// and exceptions. A script that repeats its flags has not chosen the new server.
    fn options_for_new_server(
        &self,
        mut remembered: LoginOptions,
        server: &ServerMetadata,
    ) -> Result<LoginOptions, Obstacle> {
        let relies_on_memory = self.given.flow.is_none()
            && remembered.flow.as_ref().is_some_and(|flow| !flow.has_user());
        let names_server = self.given.issuer.is_some() || self.given.token_endpoint.is_some();
        let repeats = self.repeats_credential() || self.repeats_endpoint();
        if relies_on_memory || (repeats && !names_server) {
            return Err(credentials_of_old_server(server));
        }
        // A metadata document is public, and the same for every server.
        let document = remembered.client_metadata_url.take();
        options::forget_client(&mut remembered);
        remembered.client_metadata_url = document;
        options::forget_side_endpoints(&mut remembered);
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
        let has_proof = new.client_secret.is_some() || new.private_key.is_some();
        is_repeated(&new.client_secret, &old.client_secret)
            || is_repeated(&new.private_key, &old.private_key)
            || (!has_proof && is_repeated(&new.client_id, &old.client_id))
            || (asserts && new.flow == old.flow)
    }

    fn repeats_endpoint(&self) -> bool {
        let Some(record) = self.previous() else { return false };
        let (new, old) = (&self.given, &record.terms.options);
        is_repeated(&new.authorization_endpoint, &old.authorization_endpoint)
            || is_repeated(&new.device_endpoint, &old.device_endpoint)
            || is_repeated(&new.revocation_endpoint, &old.revocation_endpoint)
    }

    /// Step-up asks for the union of what the grant has and what callers want. `--scope` replaces
    /// both.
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

    /// What a person has granted outlasts a change of challenge, but only while the resource lists
    /// it: asking for a retired scope would fail every login.
    fn kept_scopes(&self, options: &LoginOptions, found: &Discovery) -> Vec<String> {
        let applies = options.scopes.is_none() && options.flow.as_ref().is_none_or(Flow::has_user);
        let Some(record) = self.previous().filter(|_| applies) else { return Vec::new() };
        record.scopes.iter().filter(|scope| found.listed_scopes.contains(scope)).cloned().collect()
    }

    fn previous(&self) -> Option<&Record> {
        self.history.as_ref().map(|history| &history.record)
    }
}

fn is_repeated<T: PartialEq>(new: &Option<T>, old: &Option<T>) -> bool {
    new.is_some() && new == old
}

fn credentials_of_old_server(new: &ServerMetadata) -> Obstacle {
    let cause = "the resource now names another authorization server, and the credentials or \
                 endpoints were for the old one";
    let flag = match &new.issuer {
        Some(issuer) => format!("--issuer {}", shell_word(&excerpt(issuer))),
        None => format!("--token-endpoint {}", shell_word(&shown(&new.token_endpoint))),
    };
    let hint =
        format!("if you trust the new server, give the flags that are right for it, with {flag}");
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
    let mut scopes = [options.scopes.as_deref().unwrap_or(&found.scopes), widened].concat();
    if options.id_token {
        scopes.push(OPENID.to_owned());
    }
    let has_user = options.flow.as_ref().is_none_or(Flow::has_user);
    // Alone, it would replace the server's default scopes with none.
    if has_user && found.server.lists_offline_access && !scopes.is_empty() {
        scopes.push(OFFLINE_ACCESS.to_owned());
    }
    scope::union([scopes])
}
