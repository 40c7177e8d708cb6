//! Which URLs are the same resource, and which URLs a resource's credential may go to.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode;
use serde::{Deserialize, Serialize};
use url::{Host, Position, Url};

/// Longer than any URL that servers accept.
const MAX_URL_BYTES: usize = 16 * 1024;

/// A protected URL in canonical form: lower-case scheme and host, and no default port, fragment or
/// trailing `/`. The query stays.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Resource(String);

/// Why a text is not a URL that a credential may be sent to.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidResource {
    #[error("it does not start with https://")]
    Scheme,
    #[error("{0}")]
    Syntax(url::ParseError),
    #[error("plain http is allowed only on loopback; use https")]
    PlainHttp,
    #[error("it holds a user name or password")]
    Credentials,
    #[error("it is longer than {MAX_URL_BYTES} bytes")]
    TooLong,
}

impl Resource {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this resource's credential may be sent to `url`.
    pub fn covers(&self, url: &Url) -> bool {
        let (base, query) = self.split_query();
        let Some(below) = url[..Position::AfterPath].strip_prefix(base) else {
            return false;
        };
        let is_whole_origin = base.len() == url[..Position::BeforePath].len();
        (below.is_empty() || below.starts_with('/'))
            && (query.is_none() || query == url.query())
            && (is_whole_origin || !may_climb(below))
    }

    /// Each resource that could cover `url`, longest first.
    pub fn candidates(url: &Url) -> impl Iterator<Item = Self> + '_ {
        let origin = &url[..Position::BeforePath];
        let query = url.query().filter(|query| !query.is_empty());
        let paths = std::iter::successors(Some(url.path().trim_end_matches('/')), |path| {
            path.rsplit_once('/').map(|(parent, _)| parent)
        });
        paths.flat_map(move |path| {
            let with_query = query.map(|query| Self(format!("{origin}{path}?{query}")));
            with_query.into_iter().chain([Self(format!("{origin}{path}"))])
        })
    }

    fn split_query(&self) -> (&str, Option<&str>) {
        match self.0.split_once('?') {
            Some((base, query)) => (base, Some(query)),
            None => (&self.0, None),
        }
    }
}

impl From<&Url> for Resource {
    fn from(url: &Url) -> Self {
        let base = url[..Position::AfterPath].trim_end_matches('/');
        match url.query() {
            Some(query) if !query.is_empty() => Self(format!("{base}?{query}")),
            _ => Self(base.to_owned()),
        }
    }
}

impl FromStr for Resource {
    type Err = InvalidResource;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse_web_url(text).map(|url| Self::from(&url))
    }
}

impl TryFrom<String> for Resource {
    type Error = InvalidResource;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Parses a URL that the daemon may call: https, or http on loopback, with no user name or
/// password.
pub fn parse_web_url(text: &str) -> Result<Url, InvalidResource> {
    if text.len() > MAX_URL_BYTES {
        return Err(InvalidResource::TooLong);
    }
    let url = Url::parse(text.trim()).map_err(|error| match error {
        url::ParseError::RelativeUrlWithoutBase => InvalidResource::Scheme,
        error => InvalidResource::Syntax(error),
    })?;
    check_web_url(&url).map(|()| url)
}

/// The rules of [`parse_web_url`], for a URL that is already parsed.
pub fn check_web_url(url: &Url) -> Result<(), InvalidResource> {
    match url.scheme() {
        _ if url.as_str().len() > MAX_URL_BYTES => Err(InvalidResource::TooLong),
        "http" if !is_loopback(url) => Err(InvalidResource::PlainHttp),
        "http" | "https" if url.username().is_empty() && url.password().is_none() => Ok(()),
        "http" | "https" => Err(InvalidResource::Credentials),
        _ => Err(InvalidResource::Scheme),
    }
}

/// Whether the URL names this machine. `localhost` counts.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether some server could read a `..` into this path, which `Url` has already normalized.
/// Proxies decode `%2f` and `%5c`, some more than once, and Java servers drop `;parameters`.
fn may_climb(path: &str) -> bool {
    let mut path = path.as_bytes().to_vec();
    for _ in 0..4 {
        let decoded: Vec<u8> = percent_decode(&path).collect();
        if decoded == path {
            return path
                .split(|byte| b"/\\;?#\0".contains(byte))
                .any(|part| part.trim_ascii() == b"..");
        }
        path = decoded;
    }
    true
}

/// The part of a URL's host that says whose it is: `mcp.linear.app` gives `linear`.
pub fn host_label(url: &Url) -> &str {
    const GENERIC: [&str; 4] = ["mcp", "api", "www", "app"];
    let host = url.host_str().unwrap_or_default();
    match url.host() {
        _ if is_loopback(url) => "localhost",
        Some(Host::Domain(_)) => {
            let before_suffix = host.rsplit_once('.').map_or(host, |(labels, _)| labels);
            before_suffix.split('.').find(|label| !GENERIC.contains(label)).unwrap_or(before_suffix)
        }
        _ => host,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn covers(resource: &str, url: &str) -> bool {
        resource.parse::<Resource>().unwrap().covers(&url.parse().unwrap())
    }

    #[test]
    fn spellings_of_one_resource_agree() {
        for text in [
            "https://a.example/mcp",
            " HTTPS://A.Example:443/mcp/#top\r\n",
            "https://a.example/x/../mcp?",
        ] {
            assert_eq!(text.parse::<Resource>().unwrap().as_str(), "https://a.example/mcp");
        }
        assert_eq!(
            "https://a.example/?t=1".parse::<Resource>().unwrap().as_str(),
            "https://a.example?t=1"
        );
    }

    #[test]
    fn only_safe_web_urls_are_resources() {
        let error = |text: &str| text.parse::<Resource>().unwrap_err();
        assert_eq!(error("a.example/mcp"), InvalidResource::Scheme);
        assert_eq!(error("javascript:alert(1)"), InvalidResource::Scheme);
        assert_eq!(error("http://a.example"), InvalidResource::PlainHttp);
        assert_eq!(error("http://localhost.a.example"), InvalidResource::PlainHttp);
        assert_eq!(error("https://me:pw@a.example"), InvalidResource::Credentials);
    }

    #[test]
    fn a_resource_covers_whole_segments_of_its_origin() {
        assert!(covers("https://a.example/c/A", "https://a.example/c/A/"));
        assert!(covers("https://a.example/c/A", "https://a.example/c/A/group%2Fproject?x=1"));
        assert!(covers("https://a.example", "https://a.example/anything"));
        assert!(!covers("https://a.example/c/A", "https://a.example/c/AB"));
        assert!(!covers("https://a.example/c/A", "https://a.example/c"));
        assert!(!covers("https://a.example", "https://a.example:8443/"));
        assert!(!covers("https://a.example", "https://a.example.org/"));
        assert!(!covers("https://a.example", "https://a.example@b.example/"));
    }

    #[test]
    fn a_query_must_match_when_the_resource_has_one() {
        assert!(covers("https://a.example/m?t=1", "https://a.example/m/x?t=1"));
        assert!(!covers("https://a.example/m?t=1", "https://a.example/m?t=2"));
        assert!(!covers("https://a.example/m?t=1", "https://a.example/m"));
    }

    #[test]
    fn no_spelling_of_dot_dot_leaves_the_resource() {
        for trick in [
            "../B",
            "%2e%2e/B",
            "..%2fB",
            "..%5cB",
            "..;x/B",
            "%252e%252e%252fB",
            "..%20/B",
            "..\\B",
        ] {
            assert!(
                !covers("https://a.example/c/A", &format!("https://a.example/c/A/{trick}")),
                "{trick}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_canonical_form_is_stable_and_covers_its_url(tail in "[a-cA/.%2ef;?=# é]{0,24}") {
            let url = parse_web_url(&format!("https://a.example/{tail}")).unwrap();
            let resource = Resource::from(&url);
            prop_assert_eq!(&resource.as_str().parse::<Resource>().unwrap(), &resource);
            prop_assert!(resource.covers(&url));
            prop_assert_eq!(Resource::candidates(&url).next(), Some(resource));
        }
    }
}
