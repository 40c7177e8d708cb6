//! Every request that leaves the daemon gets its client from [`Net`]: https or loopback
//! only, no further inward than the user pointed, and never redirected behind the caller's back.

mod clients;
mod proxy;
mod reach;
mod tls;

use std::error::Error;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use broker_proto::text::excerpt;
use broker_proto::{ShellNetwork, check_web_url};
use http::{HeaderMap, StatusCode, header};
use reqwest::{Request, Response};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};
use url::{Position, Url};
use zeroize::Zeroizing;

use self::clients::{Clients, Recipe};
use self::proxy::Proxy;
use self::reach::{OutOfReach, Reach, literal_address};
use self::tls::Trust;
use crate::config::ConfigFile;

const USER_AGENT: &str = concat!("oauth-broker/", env!("CARGO_PKG_VERSION"));
/// Metadata and token answers. The largest real ones are a few tens of kilobytes.
const MAX_ANSWER_BYTES: usize = 1024 * 1024;

/// Where one grant's requests may go, and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Route {
    /// The hosts of the URLs that the user gave. They may be at any address that is not forbidden.
    named_hosts: Vec<String>,
    /// How private any other host may be: as private as the most private of those.
    reach: Reach,
    pub(crate) shell: ShellNetwork,
}

impl Route {
    pub(crate) fn from_user(urls: &[Url], shell: ShellNetwork) -> Self {
        let named_hosts = urls.iter().filter_map(Url::host_str).map(str::to_owned).collect();
        let reach = urls.iter().filter_map(literal_address).filter_map(Reach::of).max();
        Self { named_hosts, reach: reach.unwrap_or(Reach::Public), shell }
    }

    /// A name counts as private once its server has answered from such an address, which TLS
    /// proves. A DNS answer proves nothing, since the name's owner can give any.
    pub(crate) fn note_answer(&mut self, url: &Url, from: IpAddr) {
        if self.is_named(url) {
            self.reach = self.reach.max(Reach::of(from).unwrap_or(Reach::Public));
        }
    }

    /// For requests to this one host, which the user named.
    pub(crate) fn only_to(url: &Url) -> Self {
        Self {
            named_hosts: url.host_str().map(str::to_owned).into_iter().collect(),
            reach: Reach::Public,
            shell: ShellNetwork::default(),
        }
    }

    fn reach_for(&self, url: &Url) -> Reach {
        if self.is_named(url) { Reach::Loopback } else { self.reach }
    }

    fn is_named(&self, url: &Url) -> bool {
        self.named_hosts.iter().any(|host| Some(host.as_str()) == url.host_str())
    }

    /// Checks what can be checked without DNS, as for a URL that a browser will be sent to.
    pub(crate) fn check_literal(&self, url: &Url) -> Result<(), NetError> {
        literal_address(url)
            .map_or(Ok(()), |address| self.reach_for(url).check(address))
            .map_err(NetError::OutOfReach)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Connection {
    Pooled,
    /// For token calls. A pooled connection that has died turns "not sent" into "unknown".
    Fresh,
}

/// Why there is no answer. The text holds no URL.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NetError {
    #[error(transparent)]
    OutOfReach(OutOfReach),
    #[error("{0}")]
    Untrusted(String),
    #[error("{0}")]
    NotSent(String),
    /// The server may have acted.
    #[error("{0}")]
    NoAnswer(String),
}

impl NetError {
    pub(crate) fn may_have_arrived(&self) -> bool {
        matches!(self, Self::NoAnswer(_))
    }

    pub(crate) fn hint(&self) -> &'static str {
        match self {
            Self::OutOfReach(OutOfReach::MorePrivate) => {
                "if you trust that server, name it with `brokerctl login --issuer URL`"
            }
            Self::OutOfReach(OutOfReach::Forbidden) => {
                "check the URL, or tell the server's operator"
            }
            Self::Untrusted(_) => {
                "for a private CA, list its PEM file in `ca_files` under `[network]` in config.toml"
            }
            _ => {
                "check the URL and the network, and try again; `brokerctl doctor URL` shows each \
                 step"
            }
        }
    }

    fn timed_out(limit: Duration) -> Self {
        Self::NoAnswer(format!("no answer came within {} s", limit.as_secs()))
    }
}

impl From<reqwest::Error> for NetError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = || {
            std::iter::successors(Some(&error as &(dyn Error + 'static)), |error| (*error).source())
        };
        if let Some(refusal) = causes().find_map(|cause| cause.downcast_ref()) {
            return Self::OutOfReach(*refusal);
        }
        let cause = excerpt(&causes().last().unwrap_or(&error).to_string());
        if !error.is_connect() && !error.is_builder() {
            return Self::NoAnswer(format!("the connection broke: {cause}"));
        }
        if cause.contains("certificate") {
            return Self::Untrusted(cause);
        }
        Self::NotSent(format!("cannot connect: {cause}"))
    }
}

/// Where an answer came from. One that came through a proxy has none, since a proxy's address says
/// nothing of the server's.
#[derive(Clone, Copy)]
pub(crate) struct ServerAddress(pub(crate) IpAddr);

/// An answer that was read into memory.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) sender: Option<ServerAddress>,
    /// As much as came, since even a part may hold a refresh token.
    pub(crate) body: Zeroizing<Vec<u8>>,
    /// Why the body is not whole.
    pub(crate) cut: Option<NetError>,
}

pub(crate) struct Net {
    config: Arc<ConfigFile>,
    clients: Clients,
}

impl Net {
    pub(crate) fn new(config: Arc<ConfigFile>) -> Self {
        Self { config, clients: Clients::default() }
    }

    /// Sends one request and returns the head of its answer, whose extensions hold its
    /// [`ServerAddress`].
    pub(crate) async fn open(
        &self,
        route: &Route,
        connection: Connection,
        request: Request,
    ) -> Result<Response, NetError> {
        let url = request.url().clone();
        let recipe = self.recipe(route, connection, &url)?;
        let is_direct = recipe.proxy.is_none();
        let response = self.clients.get(recipe).await?.execute(request).await;
        let mut response = response.map_err(|error| self.explain(error, route, &url))?;
        if let Some(peer) = response.remote_addr().filter(|_| is_direct) {
            response.extensions_mut().insert(ServerAddress(peer.ip()));
        }
        Ok(response)
    }

    /// Why a request failed, with the proxy that it went through, if any.
    pub(crate) fn explain(&self, error: reqwest::Error, route: &Route, url: &Url) -> NetError {
        match error.into() {
            NetError::NotSent(cause) => NetError::NotSent(cause + &self.detour(route, url)),
            error => error,
        }
    }

    /// The end of a message about a request that goes through a proxy. Otherwise it is empty.
    pub(crate) fn detour(&self, route: &Route, url: &Url) -> String {
        let config = self.config.working().ok();
        let proxy = config.and_then(|config| Proxy::choose(url, &config.network, &route.shell));
        proxy.map(|proxy| format!(" (by the proxy from {})", proxy.source)).unwrap_or_default()
    }

    /// [`Net::open`], within a time limit.
    pub(crate) async fn open_within(
        &self,
        route: &Route,
        connection: Connection,
        request: Request,
        limit: Duration,
    ) -> Result<Response, NetError> {
        tokio::time::timeout(limit, self.open(route, connection, request))
            .await
            .map_err(|_| NetError::timed_out(limit))?
    }

    /// Sends one request and reads its answer, within limits of time and size.
    pub(crate) async fn fetch(
        &self,
        route: &Route,
        connection: Connection,
        request: Request,
        limit: Duration,
    ) -> Result<Answer, NetError> {
        let deadline = Instant::now() + limit;
        let mut response = self.open_within(route, connection, request, limit).await?;
        let mut body = Zeroizing::new(Vec::with_capacity(4096));
        let read = async {
            while let Some(chunk) = response.chunk().await? {
                body.extend_from_slice(&chunk);
                if body.len() > MAX_ANSWER_BYTES {
                    return Err(NetError::NoAnswer(format!(
                        "the answer is larger than {} MiB",
                        MAX_ANSWER_BYTES >> 20
                    )));
                }
            }
            Ok(())
        };
        let cut = timeout_at(deadline, read).await.unwrap_or(Err(NetError::timed_out(limit))).err();
        Ok(Answer {
            status: response.status(),
            sender: response.extensions().get().copied(),
            headers: std::mem::take(response.headers_mut()),
            body,
            cut,
        })
    }

    /// The client for `url`. Callers that must not wait between a last check and sending take it
    /// first.
    pub(crate) async fn client(
        &self,
        route: &Route,
        connection: Connection,
        url: &Url,
    ) -> Result<reqwest::Client, NetError> {
        self.clients.get(self.recipe(route, connection, url)?).await
    }

    fn recipe(&self, route: &Route, connection: Connection, url: &Url) -> Result<Recipe, NetError> {
        check_web_url(url)
            .map_err(|error| NetError::NotSent(format!("the URL cannot be used: {error}")))?;
        route.check_literal(url)?;
        let mut recipe =
            Recipe { connection, reach: route.reach_for(url), proxy: None, trust: None };
        if url.scheme() == "https" {
            let config =
                self.config.working().map_err(|mistake| NetError::NotSent(mistake.message))?;
            let mut ca_files = self.config.ca_files(&config);
            // The shell's file may be long gone, and the system's authorities may be enough.
            if let Some(file) = route.shell.ca_file.as_ref().map(PathBuf::from)
                && file.exists()
            {
                ca_files.push(file);
            }
            recipe.trust = Some(Trust::new(ca_files));
            recipe.proxy = Proxy::choose(url, &config.network, &route.shell);
        }
        Ok(recipe)
    }
}

/// A URL without its query, which may hold a key.
pub(crate) fn shown(url: &Url) -> String {
    excerpt(&url[..Position::AfterPath])
}

/// Where a redirect points, if the answer is one.
pub(crate) fn redirect_target(from: &Url, status: StatusCode, headers: &HeaderMap) -> Option<Url> {
    let location = headers
        .get(header::LOCATION)
        .filter(|_| matches!(status.as_u16(), 301..=303 | 307 | 308))?;
    from.join(location.to_str().ok()?).ok()
}

/// The server's clock.
pub(crate) fn server_time(headers: &HeaderMap) -> Option<SystemTime> {
    httpdate::parse_http_date(headers.get(header::DATE)?.to_str().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn naming_a_private_server_is_what_opens_the_way_to_it() {
        let [public, private, own] = ["203.0.113.7", "10.0.0.1", "127.0.0.1"]
            .map(|host| format!("https://{host}/").parse::<Url>().unwrap());
        let mut given = vec![public];
        let route = Route::from_user(&given, ShellNetwork::default());
        assert!(route.check_literal(&private).is_err());

        given.push(private.clone());
        let route = Route::from_user(&given, ShellNetwork::default());
        assert!(route.check_literal(&private).is_ok() && route.check_literal(&own).is_err());
    }

    #[test]
    fn a_name_is_as_private_as_the_address_that_its_own_server_answered_from() {
        let [named, other, private] = ["mcp.example", "other.example", "10.0.0.1"]
            .map(|host| format!("https://{host}/").parse::<Url>().unwrap());
        let mut route = Route::from_user(std::slice::from_ref(&named), ShellNetwork::default());
        route.note_answer(&named, [203, 0, 113, 7].into());
        route.note_answer(&other, [10, 0, 0, 2].into());
        assert!(route.check_literal(&private).is_err());

        route.note_answer(&named, [10, 0, 0, 2].into());
        assert!(route.check_literal(&private).is_ok());
    }
}
