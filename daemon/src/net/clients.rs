//! HTTP clients, made when first needed and dropped when idle, so that an idle daemon holds no
//! connection and sets no timer.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rustls::ClientConfig;

use super::proxy::Proxy;
use super::reach::Reach;
use super::tls::{self, Trust};
use super::{Connection, NetError, USER_AGENT};
use crate::platform::uptime;
use crate::task;

const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// Shorter than most NATs and load balancers remember a quiet connection.
const IDLE: Duration = Duration::from_secs(50);

/// All that a client's behaviour depends on.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Recipe {
    pub(super) connection: Connection,
    pub(super) reach: Reach,
    pub(super) proxy: Option<Proxy>,
    /// `None` for plain http.
    pub(super) trust: Option<Trust>,
}

struct Kept {
    recipe: Recipe,
    tls: ClientConfig,
    client: reqwest::Client,
    last_used: Duration,
}

#[derive(Default)]
pub(super) struct Clients(Arc<Mutex<Shelf>>);

#[derive(Default)]
struct Shelf {
    kept: Vec<Kept>,
    has_sweeper: bool,
}

impl Shelf {
    /// By a clock that counts suspend, which no connection survives.
    fn drop_idle(&mut self) {
        let now = uptime();
        self.kept.retain(|kept| now.saturating_sub(kept.last_used) < IDLE);
    }
}

impl Clients {
    pub(super) async fn get(&self, recipe: Recipe) -> Result<reqwest::Client, NetError> {
        let loaded = {
            let mut shelf = self.0.lock();
            shelf.drop_idle();
            if let Some(kept) = shelf.kept.iter_mut().find(|kept| kept.recipe == recipe) {
                kept.last_used = uptime();
                return Ok(kept.client.clone());
            }
            shelf
                .kept
                .iter()
                .find(|kept| kept.recipe.trust == recipe.trust)
                .map(|kept| kept.tls.clone())
        };
        let tls = match (loaded, recipe.trust.clone()) {
            (Some(tls), _) => Ok(tls),
            (None, None) => tls::trusting_nobody(),
            (None, Some(trust)) => task::blocking(move || trust.load()).await,
        };
        let tls = tls.map_err(NetError::Untrusted)?;
        let client = build(&recipe, tls.clone())?;
        let mut shelf = self.0.lock();
        shelf.kept.retain(|kept| kept.recipe != recipe);
        shelf.kept.push(Kept { recipe, tls, client: client.clone(), last_used: uptime() });
        if !std::mem::replace(&mut shelf.has_sweeper, true) {
            tokio::spawn(sweep(Arc::downgrade(&self.0)));
        }
        Ok(client)
    }
}

async fn sweep(shelf: Weak<Mutex<Shelf>>) {
    loop {
        tokio::time::sleep(IDLE).await;
        let Some(shelf) = shelf.upgrade() else { return };
        let mut shelf = shelf.lock();
        shelf.drop_idle();
        if shelf.kept.is_empty() {
            shelf.has_sweeper = false;
            return;
        }
    }
}

fn build(recipe: &Recipe, mut tls: ClientConfig) -> reqwest::Result<reqwest::Client> {
    let builder = reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_WITHIN)
        .no_proxy();
    let builder = match &recipe.proxy {
        // The proxy resolves the name, so only literal addresses are checked.
        Some(proxy) => builder.proxy(proxy.to_reqwest()?),
        None => builder.dns_resolver(recipe.reach),
    };
    let builder = match recipe.connection {
        Connection::Pooled => {
            tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
            builder.pool_idle_timeout(IDLE).pool_max_idle_per_host(64).http2_adaptive_window(true)
        }
        Connection::Fresh => {
            tls.alpn_protocols = vec![b"http/1.1".to_vec()];
            builder.pool_idle_timeout(None).pool_max_idle_per_host(0).retry(reqwest::retry::never())
        }
    };
    builder.tls_backend_preconfigured(tls).build()
}
