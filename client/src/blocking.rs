//! The client for code without `async`. Its calls must not be made on a thread that runs async
//! tasks.
//!
//! ```no_run
//! let broker = broker_client::blocking::Client::new()?;
//! let token = broker.token("https://mcp.example.com/mcp")?;
//! let header = format!("Bearer {}", token.access_token.expose());
//! # Ok::<(), broker_client::Error>(())
//! ```

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use broker_proto::{
    Event, LoginOutcome, LoginRequest, LogoutOutcome, PendingLogin, Secret, Status, Target, Token,
    TokenRequest,
};
use bytes::Bytes;
use http::{Request, Response};
use tokio::runtime::Runtime;

use crate::client::{TOKEN_PATH, time_limit};
use crate::direct::Direct;
use crate::{Bearer, Builder, Error, Via, platform};

/// The blocking form of [`crate::Client`], which documents each call. Threads may share one.
#[derive(Clone, Debug)]
pub struct Client {
    inner: crate::Client,
    direct: Arc<Direct>,
    /// Made when it is first needed, which a cached token never does.
    runtime: Arc<OnceLock<Runtime>>,
}

impl Client {
    pub fn new() -> Result<Self, Error> {
        Self::with(Builder::default())
    }

    pub fn with(builder: Builder) -> Result<Self, Error> {
        Ok(Self { inner: builder.build()?, direct: Arc::default(), runtime: Arc::default() })
    }

    /// Blocks on any work with the async client, for calls that have no blocking form.
    ///
    /// ```no_run
    /// let broker = broker_client::blocking::Client::new()?;
    /// let entries = broker.run(async |broker| broker.log(None, 10).await)?;
    /// # Ok::<(), broker_client::Error>(())
    /// ```
    // Inlined, the future would enlarge the stack frame of a caller that may never need it.
    #[inline(never)]
    pub fn run<T, E: From<Error>>(
        &self,
        work: impl AsyncFnOnce(&crate::Client) -> Result<T, E>,
    ) -> Result<T, E> {
        self.runtime()?.block_on(work(&self.inner))
    }

    pub fn token(&self, request: impl Into<TokenRequest>) -> Result<Token, Error> {
        let (request, began) = (request.into(), Instant::now());
        let limit = time_limit(&request);
        self.direct.post(&self.inner.transport, TOKEN_PATH, &request, limit).unwrap_or_else(|| {
            let left = limit.saturating_sub(began.elapsed());
            self.run(async |broker| {
                let token = tokio::time::timeout(left, Box::pin(broker.token(request)));
                token.await.map_err(|_| Error::TimedOut)?
            })
        })
    }

    pub fn lease(
        &self,
        request: impl Into<TokenRequest>,
        within: Duration,
    ) -> Result<(Bearer, Lease), Error> {
        let (bearer, inner) = self.run(async |broker| broker.lease(request, within).await)?;
        Ok((bearer, Lease { inner, client: self.clone() }))
    }

    pub fn send(
        &self,
        via: impl Into<Via>,
        request: Request<Bytes>,
    ) -> Result<Response<Body>, Error> {
        let response = self.run(async |broker| broker.send(via, request).await)?;
        Ok(response.map(|inner| Body { inner, unread: Bytes::new(), client: self.clone() }))
    }

    pub fn status(&self) -> Result<Status, Error> {
        self.run(crate::Client::status)
    }

    pub fn status_of(&self, target: impl Into<Target>) -> Result<Status, Error> {
        self.run(async |broker| broker.status_of(target).await)
    }

    pub fn start_login(&self, request: impl Into<LoginRequest>) -> Result<PendingLogin, Error> {
        self.run(async |broker| broker.start_login(request).await)
    }

    pub fn wait_login(&self, id: &str) -> Result<LoginOutcome, Error> {
        self.run(async |broker| broker.wait_login(id).await)
    }

    pub fn paste_redirect(&self, id: &str, url: impl Into<Secret>) -> Result<(), Error> {
        self.run(async |broker| broker.paste_redirect(id, url).await)
    }

    pub fn cancel_login(&self, id: &str) -> Result<(), Error> {
        self.run(async |broker| broker.cancel_login(id).await)
    }

    pub fn logout(&self, target: impl Into<Target>) -> Result<LogoutOutcome, Error> {
        self.run(async |broker| broker.logout(target).await)
    }

    pub fn forget(&self, target: impl Into<Target>) -> Result<LogoutOutcome, Error> {
        self.run(async |broker| broker.forget(target).await)
    }

    pub fn stop_daemon(&self, force: bool) -> Result<bool, Error> {
        self.run(async |broker| broker.stop_daemon(force).await)
    }

    /// An iterator that never ends.
    pub fn events(&self) -> Events {
        Events { inner: self.inner.events(), client: self.clone() }
    }

    fn runtime(&self) -> Result<&Runtime, Error> {
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime);
        }
        let runtime = platform::runtime().enable_all().build();
        let runtime = runtime.map_err(Error::Runtime)?;
        Ok(self.runtime.get_or_init(|| runtime))
    }
}

/// The blocking form of [`crate::Lease`].
#[derive(Clone, Debug)]
pub struct Lease {
    inner: crate::Lease,
    client: Client,
}

impl Lease {
    pub fn validate_before_send(&self) -> Result<(), Error> {
        self.client.runtime()?.block_on(self.inner.validate_before_send())
    }

    pub fn validate_after_answer(&self) -> Result<(), Error> {
        self.client.runtime()?.block_on(self.inner.validate_after_answer())
    }
}

/// The blocking form of [`crate::Events`].
#[derive(Debug)]
pub struct Events {
    inner: crate::Events,
    client: Client,
}

impl Iterator for Events {
    type Item = Result<Event, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.client.run(async |_| self.inner.next().await))
    }
}

/// The blocking form of [`crate::Body`].
#[derive(Debug)]
pub struct Body {
    inner: crate::Body,
    unread: Bytes,
    client: Client,
}

impl io::Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self.client.run(async |_| self.inner.chunk().await).map_err(io::Error::other)? {
                Some(chunk) => self.unread = chunk,
                None => return Ok(0),
            }
        }
        let taken = self.unread.split_to(self.unread.len().min(buffer.len()));
        buffer[..taken.len()].copy_from_slice(&taken);
        Ok(taken.len())
    }
}
