//! From a resource's URL to its authorization server: the challenge, then RFC 9728, then RFC 8414
//! or OpenID Connect. No endpoint is guessed unless the user asks for that.

use broker_proto::text::{excerpt, shell_word};
use broker_proto::{ErrorCode, LoginOptions, Resource, check_web_url, parse_web_url};
use url::{Position, Url};

use super::challenge::Challenge;
use super::explorer::{Explorer, Obstacle};
use super::metadata::{ResourceMetadata, ServerMetadata, issuer_in};
use crate::net::shown;

const STEP: &str = "discovery";

pub(crate) struct Discovery {
    pub(crate) server: ServerMetadata,
    /// The `resource` parameter, unless the options or the vendor say otherwise.
    pub(crate) resource: Option<String>,
    /// The challenge's, else all that the resource lists. Never the authorization server's.
    pub(crate) scopes: Vec<String>,
    /// All that the resource lists.
    pub(crate) listed_scopes: Vec<String>,
    pub(crate) requires_dpop: bool,
    pub(crate) notes: Vec<String>,
}

impl Discovery {
    /// `known_issuer` is preferred when the resource names several. `overheard` stands in for the
    /// challenge when no probe draws one.
    pub(crate) async fn run(
        explorer: &mut Explorer<'_>,
        url: &Url,
        options: &LoginOptions,
        known_issuer: Option<&str>,
        overheard: Option<&Challenge>,
    ) -> Result<Self, Obstacle> {
        let mut notes = Vec::new();
        let (drawn, metadata) = match examine_resource(explorer, url, overheard).await {
            // Such a resource may be one that only its own client can reach, like a cluster's API.
            Err(obstacle) if options.issuer.is_some() || options.token_endpoint.is_some() => {
                notes.push(format!(
                    "Going on without the resource's metadata, since {}.",
                    obstacle.error
                ));
                (None, None)
            }
            examined => examined?,
        };
        let challenge = drawn.or_else(|| overheard.cloned()).unwrap_or_default();
        let metadata = metadata.unwrap_or_default();
        let resource = resource_parameter(url, options, &metadata)?;

        let mut issuers: Vec<_> = metadata.servers.iter().map(|text| issuer_in(text)).collect();
        issuers.sort_by_key(|issuer| !is_known(issuer, known_issuer));
        let server = find_server(explorer, url, options, &issuers, known_issuer).await?;
        notes.extend(
            server
                .flaws
                .iter()
                .map(|flaw| format!("The server's metadata is used in part, since {flaw}.")),
        );
        let browser_url = server.authorization_endpoint.iter();
        for endpoint in browser_url.chain([&server.token_endpoint]) {
            let checked = explorer.route.check_literal(endpoint);
            checked.map_err(|error| {
                Obstacle::at(STEP, format_args!("{}: {error}", shown(endpoint)), error.hint())
            })?;
        }
        explorer.conclude(format_args!("tokens come from {}", shown(&server.token_endpoint)));
        let requires_dpop = metadata.requires_dpop || challenge.is_dpop_only();
        let listed_scopes = metadata.scopes;
        let scopes =
            if challenge.scopes.is_empty() { listed_scopes.clone() } else { challenge.scopes };
        Ok(Self { server, resource, scopes, listed_scopes, requires_dpop, notes })
    }
}

fn resource_parameter(
    url: &Url,
    options: &LoginOptions,
    metadata: &ResourceMetadata,
) -> Result<Option<String>, Obstacle> {
    if let Some(published) = metadata.identifier_for(url) {
        return Ok(Some(published.clone()));
    }
    let canonical = Resource::from(url);
    let named_issuer = options.issuer.as_ref().and_then(|issuer| issuer.parse::<Resource>().ok());
    match metadata.identifiers.first() {
        Some(foreign) if options.resource.is_none() && !options.no_resource => {
            Err(foreign_resource(url, foreign))
        }
        // This is a login to an identity provider itself, which is no resource of its own.
        None if named_issuer.as_ref() == Some(&canonical) => Ok(None),
        _ => Ok(Some(canonical.to_string())),
    }
}

async fn examine_resource(
    explorer: &mut Explorer<'_>,
    url: &Url,
    overheard: Option<&Challenge>,
) -> Result<(Option<Challenge>, Option<ResourceMetadata>), Obstacle> {
    let challenge = explorer.draw_challenge(url).await?;
    if challenge.is_none() && overheard.is_some() {
        explorer.conclude("the challenge to an earlier request is used");
    }
    let named = challenge
        .as_ref()
        .or(overheard)
        .and_then(|challenge| url.join(challenge.resource_metadata.as_deref()?).ok());
    // A server behind a TLS proxy often names its own plain http address. The usual places remain.
    let named = named.filter(|named| check_web_url(named).is_ok());
    explorer.conclude(match (challenge.as_ref().or(overheard), &named) {
        (_, Some(_)) => "the challenge names the resource's metadata",
        (Some(_), None) => "the challenge names no usable metadata; trying the usual places",
        (None, None) => "there is no challenge; trying the usual places",
    });
    let usual = ResourceMetadata::locations(url)
        .into_iter()
        .filter(|location| Some(location) != named.as_ref());
    for location in named.clone().into_iter().chain(usual) {
        if let Some(metadata) =
            explorer.document(&location).await?.as_ref().and_then(ResourceMetadata::read)
        {
            explorer.conclude(format_args!(
                "the resource names {} authorization server(s)",
                metadata.servers.len()
            ));
            return Ok((challenge, Some(metadata)));
        }
    }
    explorer.conclude("the resource publishes no metadata");
    Ok((challenge, None))
}

async fn find_server(
    explorer: &mut Explorer<'_>,
    url: &Url,
    options: &LoginOptions,
    issuers: &[String],
    known_issuer: Option<&str>,
) -> Result<ServerMetadata, Obstacle> {
    let given = |text: &Option<String>| text.as_deref().and_then(|text| parse_web_url(text).ok());
    let origin = &url[..Position::BeforePath];
    let found = match (&options.issuer, given(&options.token_endpoint)) {
        (Some(issuer), token_endpoint) => {
            let bare = token_endpoint.map(|endpoint| ServerMetadata {
                issuer: Some(issuer.clone()),
                ..ServerMetadata::bare(endpoint)
            });
            fetch_server(explorer, issuer).await?.or(bare)
        }
        (None, Some(token_endpoint)) => Some(ServerMetadata::bare(token_endpoint)),
        (None, None) if issuers.is_empty() => fetch_server(explorer, origin).await?,
        (None, None) => first_server(explorer, options, issuers, known_issuer).await?,
    };
    let asked = options.issuer.as_ref().or(issuers.first()).map(String::as_str);
    let mut server = match found {
        Some(server) => server,
        None if options.legacy_endpoints => ServerMetadata {
            issuer: asked.map(str::to_owned),
            ..legacy_server(asked.unwrap_or(origin))?
        },
        None => return Err(no_metadata(origin, asked)),
    };
    server.has_s256 |= options.authorization_endpoint.is_some();
    server.token_endpoint = given(&options.token_endpoint).unwrap_or(server.token_endpoint);
    server.authorization_endpoint =
        given(&options.authorization_endpoint).or(server.authorization_endpoint);
    server.device_endpoint = given(&options.device_endpoint).or(server.device_endpoint);
    server.revocation_endpoint = given(&options.revocation_endpoint).or(server.revocation_endpoint);
    Ok(server)
}

/// The first that works. If none does, the first one's obstacle. A server that is down is not
/// passed over if the last login was there, or the login's credentials may be meant for it.
async fn first_server(
    explorer: &mut Explorer<'_>,
    options: &LoginOptions,
    issuers: &[String],
    known_issuer: Option<&str>,
) -> Result<Option<ServerMetadata>, Obstacle> {
    let has_credentials =
        options.client_id.is_some() || options.flow.as_ref().is_some_and(|flow| !flow.has_user());
    let mut first_obstacle = None;
    for issuer in issuers {
        let is_awaited = issuers.len() > 1 && (has_credentials || is_known(issuer, known_issuer));
        match fetch_server(explorer, issuer).await {
            Ok(None) => {}
            Ok(found) => return Ok(found),
            Err(Obstacle { error, .. }) if is_awaited && error.code == ErrorCode::Unavailable => {
                let hint = "try again later, or name another of the resource's authorization \
                            servers with --issuer URL";
                return Err(error.with_hint(hint).into());
            }
            Err(obstacle) => first_obstacle = first_obstacle.or(Some(obstacle)),
        }
    }
    first_obstacle.map_or(Ok(None), Err)
}

/// A resource and its server may disagree about the last slash.
fn is_known(issuer: &str, known: Option<&str>) -> bool {
    known.is_some_and(|known| known.trim_end_matches('/') == issuer.trim_end_matches('/'))
}

async fn fetch_server(
    explorer: &mut Explorer<'_>,
    issuer: &str,
) -> Result<Option<ServerMetadata>, Obstacle> {
    let url = issuer_url(issuer)?;
    let mut mismatch = None;
    for location in ServerMetadata::locations(&url) {
        let Some(read) =
            explorer.document(&location).await?.as_ref().and_then(ServerMetadata::read)
        else {
            continue;
        };
        let server = read.map_err(|cause| {
            Obstacle::at(
                STEP,
                format_args!("{}: {cause}", shown(&location)),
                "tell the server's operator",
            )
        })?;
        if server.is_issued_by(issuer) {
            explorer.conclude(format_args!("the issuer is {}", shown(&url)));
            return Ok(Some(server));
        }
        explorer.conclude("that metadata is another issuer's");
        mismatch.get_or_insert(server.issuer);
    }
    mismatch.map_or(Ok(None), |published| Err(foreign_issuer(&url, published.as_deref())))
}

/// MCP 2025-03-26 had these at the origin of a server with no metadata.
fn legacy_server(base: &str) -> Result<ServerMetadata, Obstacle> {
    let base = issuer_url(base)?;
    let at = |path| {
        let mut url = base.clone();
        url.set_path(path);
        url
    };
    Ok(ServerMetadata {
        authorization_endpoint: Some(at("/authorize")),
        registration_endpoint: Some(at("/register")),
        ..ServerMetadata::bare(at("/token"))
    })
}

fn issuer_url(issuer: &str) -> Result<Url, Obstacle> {
    parse_web_url(issuer).map_err(|error| {
        Obstacle::at(
            STEP,
            format_args!("the resource names an authorization server that cannot be used: {error}"),
            "name the right one with --issuer URL",
        )
    })
}

fn no_metadata(origin: &str, issuer: Option<&str>) -> Obstacle {
    let cause = match issuer {
        Some(issuer) => {
            format!("the authorization server {} publishes no metadata", excerpt(issuer))
        }
        None => format!("{origin} publishes no OAuth metadata, so it may not use OAuth"),
    };
    let hint = "check the URL; or name the server with --issuer URL, or with \
                --authorization-endpoint and --token-endpoint; a server of MCP 2025-03-26 may \
                need --legacy-endpoints";
    Obstacle::at(STEP, cause, hint)
}

fn foreign_issuer(asked: &Url, published: Option<&str>) -> Obstacle {
    let Some(published) = published.filter(|published| parse_web_url(published).is_ok()) else {
        let hint = "give its endpoints with --authorization-endpoint and --token-endpoint, and \
                    leave out --issuer";
        return Obstacle::at(
            STEP,
            format_args!("the metadata of {} names no usable issuer", shown(asked)),
            hint,
        );
    };
    let published = excerpt(published);
    let cause = format!("the metadata of {} names another issuer, {published}", shown(asked));
    let hint = format!("if you trust that server, add --issuer {}", shell_word(&published));
    Obstacle::at(STEP, cause, hint).passed_by("--issuer", Some(&published))
}

/// A token asked for under another resource's name could be replayed there by this one.
fn foreign_resource(url: &Url, published: &str) -> Obstacle {
    let published = excerpt(published.split('?').next().unwrap_or_default());
    let cause = format!(
        "the metadata is for the resource {published}, which does not cover {}",
        shown(url)
    );
    let word = shell_word(&published);
    let hint = format!(
        "log in to that URL; or, if you trust this server with tokens for it, add --resource \
         {word} or --no-resource"
    );
    Obstacle::at(STEP, cause, hint).passed_by("--resource", Some(&published))
}
