//! Which proxy a request goes through: `config.toml`'s, else the login shell's, else the system's.

use broker_proto::{Secret, ShellNetwork, is_loopback};
use http::HeaderValue;
use hyper_util::client::proxy::matcher::Matcher;
use url::Url;

use crate::config::NetworkConfig;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Proxy {
    /// It may hold a password.
    url: Secret,
    authorization: Option<HeaderValue>,
    /// Where the setting comes from, for messages.
    pub(super) source: &'static str,
}

impl Proxy {
    pub(super) fn choose(url: &Url, config: &NetworkConfig, shell: &ShellNetwork) -> Option<Self> {
        // Plain http goes only to this machine, and a proxy would read the credential.
        if url.scheme() == "http" {
            return None;
        }
        let destination = url.origin().ascii_serialization().parse().ok()?;
        let configured = config.no_proxy.iter().flat_map(|hosts| hosts.as_slice());
        let exceptions =
            configured.chain(&shell.no_proxy).map(String::as_str).collect::<Vec<_>>().join(",");
        // The matcher takes `*` to mean every name, and no address.
        if exceptions.split(',').any(|host| host.trim() == "*") {
            return None;
        }
        let proxy = match (&config.proxy, &shell.proxy) {
            (Some(url), _) => Self::named(url, "config.toml"),
            (None, Some(url)) => Self::named(url, "the login's shell"),
            (None, None) => Self::of_system(&destination)?,
        };
        let found = Matcher::builder()
            .all(proxy.url.expose())
            .no(exceptions)
            .build_lossy()
            .intercept(&destination)?;
        // Loopback means something else to a proxy on another machine.
        let is_local = found.uri().to_string().parse().is_ok_and(|proxy| is_loopback(&proxy));
        (is_local || !is_loopback(url)).then_some(proxy)
    }

    pub(super) fn to_reqwest(&self) -> reqwest::Result<reqwest::Proxy> {
        let proxy = reqwest::Proxy::all(self.url.expose())?;
        Ok(match &self.authorization {
            Some(header) => proxy.custom_http_auth(header.clone()),
            None => proxy,
        })
    }

    fn named(url: &Secret, source: &'static str) -> Self {
        Self { url: url.expose().trim().into(), authorization: None, source }
    }

    fn of_system(destination: &http::Uri) -> Option<Self> {
        let found = Matcher::from_system().intercept(destination)?;
        Some(Self {
            url: found.uri().to_string().into(),
            authorization: found.basic_auth().cloned(),
            source: "the system",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::OneOrMany;

    fn chosen(url: &str, config: Option<&str>, shell: Option<&str>) -> Option<String> {
        let no_proxy = Some(OneOrMany::One("inside.example".into()));
        let config = NetworkConfig { proxy: config.map(Secret::from), no_proxy, ca_files: None };
        let shell = ShellNetwork { proxy: shell.map(Secret::from), ..ShellNetwork::default() };
        Proxy::choose(&url.parse().unwrap(), &config, &shell)
            .map(|proxy| proxy.url.expose().to_owned())
    }

    #[test]
    fn the_file_outranks_the_shell() {
        assert_eq!(
            chosen("https://a.example", None, Some("http://shell:1")).unwrap(),
            "http://shell:1"
        );
        assert_eq!(
            chosen("https://a.example", Some("http://file:1"), Some("http://shell:1")).unwrap(),
            "http://file:1"
        );
        assert_eq!(chosen("https://a.example", Some(""), Some("http://shell:1")), None);
    }

    #[test]
    fn exceptions_and_loopback_go_direct() {
        assert_eq!(chosen("https://api.inside.example", Some("http://proxy:1"), None), None);
        assert_eq!(chosen("https://localhost", Some("http://proxy:1"), None), None);
        assert_eq!(chosen("http://localhost", Some("http://127.0.0.1:1"), None), None);
        assert!(chosen("https://localhost", Some("http://127.0.0.1:1"), None).is_some());
    }
}
