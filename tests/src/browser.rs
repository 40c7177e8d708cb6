//! Plays the person's browser: follows redirects and keeps cookies, on loopback only.

use std::collections::BTreeMap;

use broker_client::proto::is_loopback;
use http::HeaderMap;
use http::header::{COOKIE, LOCATION, SET_COOKIE};
use url::Url;

/// Names the file to which `test-browser` appends each URL that it is opened on.
pub const LOG_VARIABLE: &str = "TEST_BROWSER_LOG";
/// When set, `test-browser` visits nothing.
pub const IDLE_VARIABLE: &str = "TEST_BROWSER_IDLE";

const MAX_REDIRECTS: usize = 20;

/// Where a visit ended.
#[derive(Debug, Default)]
pub struct Page {
    /// What the address bar shows.
    pub url: String,
    /// `None` when the page did not load: nothing listens there, or it is not on loopback.
    pub status: Option<u16>,
    pub headers: HeaderMap,
    pub body: String,
}

/// Opens `url` and follows it to the last page.
pub async fn visit(url: &str) -> Page {
    follow(url, |_| false).await
}

/// Approves the login at `url`, and returns the redirect to the callback without visiting it.
pub async fn redirect(url: &str) -> String {
    let start = Url::parse(url).unwrap().origin();
    follow(url, |next| next.origin() != start).await.url
}

/// An HTTP client for test servers: no proxy, no redirects, and any certificate.
pub fn http_client() -> reqwest::Client {
    #[allow(deprecated, reason = "loopback tests need no post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().user_agent("broker-tests").no_proxy();
    builder
        .redirect(reqwest::redirect::Policy::none())
        .tls_danger_accept_invalid_certs(true)
        .build()
        .unwrap()
}

async fn follow(url: &str, stop_before: impl Fn(&Url) -> bool) -> Page {
    let (client, mut cookies) = (http_client(), BTreeMap::new());
    let mut url = Url::parse(url).unwrap();
    for _ in 0..MAX_REDIRECTS {
        let unloaded = Page { url: url.to_string(), ..Page::default() };
        if !is_loopback(&url) || stop_before(&url) {
            return unloaded;
        }
        let jar: Vec<_> = cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let Ok(answer) = client.get(url.clone()).header(COOKIE, jar.join("; ")).send().await else {
            return unloaded;
        };
        let headers = answer.headers().clone();
        cookies.extend(headers.get_all(SET_COOKIE).iter().filter_map(|cookie| {
            let (name, value) = cookie.to_str().ok()?.split(';').next()?.split_once('=')?;
            Some((name.to_owned(), value.to_owned()))
        }));
        let Some(location) = headers.get(LOCATION) else {
            let status = Some(answer.status().as_u16());
            return Page {
                status,
                headers,
                body: answer.text().await.unwrap_or_default(),
                ..unloaded
            };
        };
        url = url.join(location.to_str().unwrap()).unwrap();
    }
    panic!("{url} keeps redirecting");
}
