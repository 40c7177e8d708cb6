//! What a resource (RFC 9728) and an authorization server (RFC 8414, OIDC) publish, and where.

use broker_proto::{Resource, parse_web_url};
use url::{Position, Url};

use super::document::Document;
use super::scope;
use super::vendor::Vendor;

/// More than any real resource lists, and few enough to try in turn.
const MAX_SERVERS: usize = 8;

#[derive(Debug, Default)]
pub(super) struct ResourceMetadata {
    /// A list, because some servers publish one.
    pub(super) identifiers: Vec<String>,
    pub(super) servers: Vec<String>,
    pub(super) scopes: Vec<String>,
    pub(super) requires_dpop: bool,
}

impl ResourceMetadata {
    /// With the path and query, with the path alone, and at the root.
    pub(super) fn locations(url: &Url) -> Vec<Url> {
        let canonical = Resource::from(url);
        let path = url.path().trim_end_matches('/');
        let whole = &canonical.as_str()[url[..Position::BeforePath].len()..];
        let suffixes = [whole, path, if path.is_empty() { "" } else { url.path() }, ""];
        distinct(
            url,
            suffixes.map(|suffix| format!("/.well-known/oauth-protected-resource{suffix}")),
        )
    }

    pub(super) fn read(document: &Document) -> Option<Self> {
        let list = |name| document.list(name).unwrap_or_default();
        let owned = |name| {
            list(name)
                .into_iter()
                .filter(|text| !text.is_empty())
                .take(MAX_SERVERS)
                .map(str::to_owned)
                .collect()
        };
        (document.has("resource") || document.has("authorization_servers")).then(|| Self {
            identifiers: owned("resource"),
            servers: owned("authorization_servers"),
            scopes: scope::from_server(list("scopes_supported")),
            requires_dpop: document.flag("dpop_bound_access_tokens_required") == Some(true),
        })
    }

    /// The published string, untouched, if it covers `url`.
    pub(super) fn identifier_for(&self, url: &Url) -> Option<&String> {
        let covering = self
            .identifiers
            .iter()
            .filter(|text| text.parse::<Resource>().is_ok_and(|resource| resource.covers(url)));
        covering.max_by_key(|text| text.len())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ServerMetadata {
    pub(crate) issuer: Option<String>,
    pub(crate) token_endpoint: Url,
    pub(crate) authorization_endpoint: Option<Url>,
    pub(crate) registration_endpoint: Option<Url>,
    pub(crate) revocation_endpoint: Option<Url>,
    pub(crate) device_endpoint: Option<Url>,
    pub(crate) has_s256: bool,
    pub(crate) sends_iss: bool,
    pub(crate) takes_metadata_documents: bool,
    pub(crate) lists_offline_access: bool,
    /// Why optional endpoints that it lists were left out.
    pub(super) flaws: Vec<String>,
    pub(crate) auth_methods: Vec<String>,
    pub(super) grant_types: Vec<String>,
}

impl ServerMetadata {
    /// In the order that the MCP specification gives, then one that servers mounted under a path
    /// use.
    pub(super) fn locations(issuer: &Url) -> Vec<Url> {
        let path = issuer.path().trim_end_matches('/');
        let inserted = |name| format!("/.well-known/{name}{path}");
        distinct(
            issuer,
            [
                inserted("oauth-authorization-server"),
                inserted("openid-configuration"),
                format!("{path}/.well-known/openid-configuration"),
                format!("{path}/.well-known/oauth-authorization-server"),
            ],
        )
    }

    /// For a server that was given by its endpoints, which implies PKCE.
    pub(super) fn bare(token_endpoint: Url) -> Self {
        Self {
            issuer: None,
            token_endpoint,
            authorization_endpoint: None,
            registration_endpoint: None,
            revocation_endpoint: None,
            device_endpoint: None,
            has_s256: true,
            sends_iss: false,
            takes_metadata_documents: false,
            lists_offline_access: false,
            flaws: Vec::new(),
            auth_methods: Vec::new(),
            grant_types: Vec::new(),
        }
    }

    /// `None` when this is some other JSON. An error names an endpoint that must not be called.
    pub(super) fn read(document: &Document) -> Option<Result<Self, String>> {
        let token_endpoint = endpoint(document, "token_endpoint").transpose()?;
        Some(token_endpoint.and_then(|token_endpoint| Self::read_rest(document, token_endpoint)))
    }

    fn read_rest(document: &Document, token_endpoint: Url) -> Result<Self, String> {
        let mut flaws = Vec::new();
        let mut optional = |name| {
            endpoint(document, name).unwrap_or_else(|flaw| {
                flaws.push(flaw);
                None
            })
        };
        let is_set = |name| document.flag(name) == Some(true);
        let pkce_methods = words(document, "code_challenge_methods_supported");
        let scopes = words(document, "scopes_supported");
        Ok(Self {
            issuer: document.text("issuer").map(str::to_owned),
            token_endpoint,
            authorization_endpoint: endpoint(document, "authorization_endpoint")?,
            registration_endpoint: optional("registration_endpoint"),
            revocation_endpoint: optional("revocation_endpoint"),
            device_endpoint: optional("device_authorization_endpoint"),
            flaws,
            has_s256: pkce_methods.iter().any(|method| method.eq_ignore_ascii_case("S256")),
            sends_iss: is_set("authorization_response_iss_parameter_supported"),
            takes_metadata_documents: is_set("client_id_metadata_document_supported"),
            lists_offline_access: scopes.iter().any(|scope| scope == scope::OFFLINE_ACCESS),
            auth_methods: words(document, "token_endpoint_auth_methods_supported"),
            grant_types: words(document, "grant_types_supported"),
        })
    }

    /// Whether the metadata is that of the issuer that was asked for. The tolerances hold here
    /// only, and never for the `iss` of a redirect.
    pub(super) fn is_issued_by(&self, asked: &str) -> bool {
        let Some(published) = self.issuer.as_deref() else { return false };
        fn without_root_slash(issuer: &str) -> &str {
            issuer.strip_suffix('/').filter(|rest| rest.matches('/').count() == 2).unwrap_or(issuer)
        }
        // Entra's metadata for all tenants has a placeholder for a segment of the path.
        let (published, asked) =
            (without_root_slash(published).split('/'), without_root_slash(asked).split('/'));
        let fits = |(at, (published, asked)): (usize, (&str, &str))| {
            published == asked || (at > 2 && published == "{tenantid}")
        };
        published.clone().count() == asked.clone().count()
            && published.zip(asked).enumerate().all(fits)
    }

    /// Whether this is the server that a client's secret was made for. The issuer alone would not
    /// do for a server with no metadata.
    pub(crate) fn is_same_as(&self, issuer: Option<&str>, token_endpoint: &Url) -> bool {
        self.issuer.as_deref() == issuer && self.token_endpoint.origin() == token_endpoint.origin()
    }

    pub(crate) fn vendor(&self) -> Vendor {
        let issuer = self.issuer.as_deref().and_then(|issuer| issuer.parse().ok());
        Vendor::of(issuer.iter().chain(&self.authorization_endpoint).chain([&self.token_endpoint]))
    }

    pub(crate) fn has_only_client_credentials(&self) -> bool {
        self.grant_types == ["client_credentials"]
    }

    pub(super) fn offers_auth_method(&self, method: &str) -> bool {
        self.auth_methods.iter().any(|offered| offered == method)
    }
}

/// The issuer that `text` names. Providers' consoles show the address of the metadata, and people
/// paste that.
pub(crate) fn issuer_in(text: &str) -> String {
    text.replacen("/.well-known/openid-configuration", "", 1).replacen(
        "/.well-known/oauth-authorization-server",
        "",
        1,
    )
}

fn endpoint(document: &Document, name: &str) -> Result<Option<Url>, String> {
    let Some(text) = document.text(name) else { return Ok(None) };
    parse_web_url(text).map(Some).map_err(|error| format!("its {name} cannot be used: {error}"))
}

fn words(document: &Document, name: &str) -> Vec<String> {
    let items = document.list(name).unwrap_or_default();
    items.into_iter().flat_map(str::split_whitespace).map(str::to_owned).collect()
}

fn distinct(base: &Url, paths: impl IntoIterator<Item = String>) -> Vec<Url> {
    let mut urls: Vec<Url> = Vec::new();
    for url in paths
        .into_iter()
        .filter_map(|path| format!("{}{path}", &base[..Position::BeforePath]).parse().ok())
    {
        if !urls.contains(&url) {
            urls.push(url);
        }
    }
    urls
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(urls: Vec<Url>) -> Vec<String> {
        urls.iter().map(|url| url[Position::BeforePath..].replace("/.well-known/", "/~")).collect()
    }

    #[test]
    fn locations_follow_the_specified_order() {
        let issuer = "https://a.example/realms/x/".parse().unwrap();
        assert_eq!(
            paths(ServerMetadata::locations(&issuer)),
            [
                "/~oauth-authorization-server/realms/x",
                "/~openid-configuration/realms/x",
                "/realms/x/~openid-configuration",
                "/realms/x/~oauth-authorization-server",
            ]
        );
        assert_eq!(
            paths(ServerMetadata::locations(&"https://a.example".parse().unwrap())),
            ["/~oauth-authorization-server", "/~openid-configuration"]
        );
        assert_eq!(
            paths(ResourceMetadata::locations(&"https://a.example/mcp".parse().unwrap())),
            ["/~oauth-protected-resource/mcp", "/~oauth-protected-resource"]
        );
    }

    #[test]
    fn an_issuer_may_differ_only_by_a_root_slash_or_a_tenant() {
        let fits = |published: &str, asked| {
            ServerMetadata {
                issuer: Some(published.into()),
                ..ServerMetadata::bare("https://a.example/t".parse().unwrap())
            }
            .is_issued_by(asked)
        };
        assert!(fits("https://a.example/", "https://a.example"));
        assert!(fits("https://a.example/{tenantid}/v2.0", "https://a.example/common/v2.0"));
        assert!(!fits("https://a.example/x/", "https://a.example/x"));
        assert!(!fits("https://a.example/x", "https://a.example"));
        assert!(!fits("https://{tenantid}/v2.0", "https://a.example/v2.0"));
        assert!(!fits("https://b.example/{tenantid}", "https://a.example/common"));
    }
}
