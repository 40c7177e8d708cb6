//! Checks a login's options, and lays them over those of the last login.

use std::path::Path;

use broker_proto::{ApiError, ErrorCode, Flow, LoginOptions, Secret, parse_web_url};
use url::Url;

use crate::grant::check_name;
use crate::oauth::{SigningKey, issuer_in, scope};

/// The flow's safety rests on these, so `params` cannot set them.
const RESERVED_PARAMS: [&str; 15] = [
    "response_type",
    "response_mode",
    "client_id",
    "client_secret",
    "redirect_uri",
    "state",
    "code_challenge",
    "code_challenge_method",
    "scope",
    "resource",
    "dpop_jkt",
    "grant_type",
    "assertion",
    "client_assertion",
    "client_assertion_type",
];

/// The options without stray white space, or their first mistake.
pub(super) fn check(mut options: LoginOptions) -> Result<LoginOptions, ApiError> {
    let urls = [
        ("--issuer", &mut options.issuer),
        ("--authorization-endpoint", &mut options.authorization_endpoint),
        ("--token-endpoint", &mut options.token_endpoint),
        ("--device-endpoint", &mut options.device_endpoint),
        ("--revocation-endpoint", &mut options.revocation_endpoint),
        ("--client-metadata-url", &mut options.client_metadata_url),
    ];
    for (flag, url) in urls {
        trim(url)
            .map(parse_web_url)
            .transpose()
            .map_err(|error| bad(format_args!("{flag} cannot be used: {error}")))?;
    }
    options.issuer = options.issuer.as_deref().map(issuer_in);
    if let Some(url) = &options.client_metadata_url {
        check_document_url(url)?;
    }
    trim(&mut options.client_id);
    trim(&mut options.resource);
    trim(&mut options.redirect_uri).map(check_redirect_uri).transpose()?;
    options.scopes = options.scopes.as_deref().map(scope::from_caller).transpose()?;
    options.client_secret.take_if(|secret| secret.expose().is_empty());
    check_credentials(&options)?;
    if let Some(name) = options
        .params
        .keys()
        .find(|name| name.is_empty() || RESERVED_PARAMS.contains(&name.as_str()))
    {
        return Err(bad(format_args!("--param cannot set `{name}`"))
            .with_hint("see `brokerctl login --help` for its own flag"));
    }
    match &mut options.flow {
        Some(Flow::Idp { grant }) => *grant = check_name(grant)?,
        Some(Flow::Assertion { file } | Flow::IdpToken { id_token_file: file, .. })
            if !Path::new(file).is_absolute() =>
        {
            return Err(bad(format_args!("{file} is not an absolute path")));
        }
        _ => {}
    }
    Ok(options)
}

fn check_credentials(options: &LoginOptions) -> Result<(), ApiError> {
    // Checked so that a wrong path does not send a key or a whole file of settings to the server.
    if let Some(secret) = options.client_secret.as_ref().map(Secret::expose)
        && (secret.contains(['\n', '\r']) || secret.starts_with("{\""))
    {
        return Err(bad("the client's secret has several lines, or is JSON")
            .with_hint("put the secret alone in the file; a key goes with --private-key-file"));
    }
    if let Some(pem) = &options.private_key {
        SigningKey::from_pem(pem)
            .map_err(|error| bad(format_args!("the private key cannot be used: {error}")))?;
    }
    Ok(())
}

/// What is given wins, and takes with it whatever only made sense beside the old value.
pub(super) fn merge(
    given: &LoginOptions,
    remembered: Option<&LoginOptions>,
) -> Result<LoginOptions, ApiError> {
    let new = given.clone();
    let mut old = remembered.cloned().unwrap_or_default();
    forget_superseded(&mut old, &new);
    old.params.extend(new.params);
    let merged = LoginOptions {
        flow: new.flow.or(old.flow),
        scopes: new.scopes.or(old.scopes),
        client_id: new.client_id.or(old.client_id),
        client_secret: new.client_secret.or(old.client_secret),
        private_key: new.private_key.or(old.private_key),
        client_metadata_url: new.client_metadata_url.or(old.client_metadata_url),
        issuer: new.issuer.or(old.issuer),
        authorization_endpoint: new.authorization_endpoint.or(old.authorization_endpoint),
        token_endpoint: new.token_endpoint.or(old.token_endpoint),
        device_endpoint: new.device_endpoint.or(old.device_endpoint),
        revocation_endpoint: new.revocation_endpoint.or(old.revocation_endpoint),
        legacy_endpoints: new.legacy_endpoints || old.legacy_endpoints,
        assume_pkce: new.assume_pkce || old.assume_pkce,
        no_resource: new.no_resource || (old.no_resource && new.resource.is_none()),
        resource: new.resource.or(old.resource).filter(|_| !new.no_resource),
        params: old.params,
        redirect_uri: new.redirect_uri.or(old.redirect_uri),
        id_token: new.id_token || (old.id_token && !new.dpop),
        dpop: new.dpop || (old.dpop && !new.id_token),
    };
    if merged.client_id.is_none()
        && (merged.client_secret.is_some()
            || (merged.private_key.is_some() && merged.client_metadata_url.is_none()))
    {
        return Err(bad("a client's secret or key needs --client-id"));
    }
    Ok(merged)
}

fn forget_superseded(old: &mut LoginOptions, new: &LoginOptions) {
    let changes = |new: &Option<String>, old: &Option<String>| new.is_some() && new != old;
    if changes(&new.client_id, &old.client_id)
        || changes(&new.client_metadata_url, &old.client_metadata_url)
    {
        forget_client(old);
    }
    if new.client_secret.is_some() || new.private_key.is_some() {
        old.client_secret = None;
        old.private_key = None;
    }
    let origin = |url: &Option<String>| {
        Some(parse_web_url(url.as_deref()?).ok()?.origin().ascii_serialization())
    };
    let has_moved = old.token_endpoint.is_some()
        && changes(&origin(&new.token_endpoint), &origin(&old.token_endpoint));
    if has_moved || changes(&new.issuer, &old.issuer) {
        old.token_endpoint = None;
        forget_side_endpoints(old);
    }
}

/// All but the token endpoint, which says which server it is.
pub(super) fn forget_side_endpoints(options: &mut LoginOptions) {
    options.authorization_endpoint = None;
    options.device_endpoint = None;
    options.revocation_endpoint = None;
}

pub(super) fn forget_client(options: &mut LoginOptions) {
    options.client_id = None;
    options.client_secret = None;
    options.private_key = None;
    options.client_metadata_url = None;
}

/// The servers that the user named, which may therefore be at private addresses.
pub(super) fn named_urls(options: &LoginOptions) -> impl Iterator<Item = Url> {
    let idp = match &options.flow {
        Some(Flow::IdpToken { token_endpoint, .. }) => Some(token_endpoint),
        _ => None,
    };
    let named = [
        &options.issuer,
        &options.authorization_endpoint,
        &options.token_endpoint,
        &options.device_endpoint,
        &options.revocation_endpoint,
    ];
    named.into_iter().flatten().chain(idp).filter_map(|text| parse_web_url(text).ok())
}

fn check_document_url(text: &str) -> Result<(), ApiError> {
    if Url::parse(text).is_ok_and(|url| url.scheme() == "https" && url.path() != "/") {
        return Ok(());
    }
    Err(bad("--client-metadata-url must be an https address with a path")
        .with_hint("give the document's own address, such as https://example.com/client.json"))
}

/// Any scheme may be registered, since the person can paste the redirect, but not plain http to
/// another machine.
fn check_redirect_uri(text: &str) -> Result<(), ApiError> {
    let unusable =
        |cause: &dyn std::fmt::Display| bad(format_args!("--redirect-uri cannot be used: {cause}"));
    match Url::parse(text).map_err(|error| unusable(&error))? {
        url if url.fragment().is_some() => Err(unusable(&"it has a fragment")),
        url if url.scheme() == "localhost" => Err(unusable(&"it does not start with http://")),
        url if url.scheme() == "http" => {
            parse_web_url(text).map(drop).map_err(|error| unusable(&error))
        }
        _ => Ok(()),
    }
}

fn trim(text: &mut Option<String>) -> Option<&str> {
    *text = text.take().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
    text.as_deref()
}

fn bad(message: impl std::fmt::Display) -> ApiError {
    ApiError::new(ErrorCode::BadRequest, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(id: Option<&str>, secret: Option<&str>) -> LoginOptions {
        LoginOptions {
            client_id: id.map(Into::into),
            client_secret: secret.map(Into::into),
            ..LoginOptions::default()
        }
    }

    #[test]
    fn a_secret_stays_with_its_client_and_no_other() {
        let old = client(Some("a"), Some("secret of a"));
        assert_eq!(merge(&client(None, None), Some(&old)).unwrap(), old);
        assert_eq!(merge(&client(Some("a"), None), Some(&old)).unwrap(), old);
        assert_eq!(
            merge(&client(None, Some("new")), Some(&old)).unwrap(),
            client(Some("a"), Some("new"))
        );
        assert_eq!(merge(&client(Some("b"), None), Some(&old)).unwrap(), client(Some("b"), None));
    }

    #[test]
    fn params_cannot_weaken_the_flow() {
        let options = LoginOptions {
            params: [("code_challenge_method".into(), "plain".into())].into(),
            ..LoginOptions::default()
        };
        assert_eq!(check(options).unwrap_err().code, ErrorCode::BadRequest);
    }
}
