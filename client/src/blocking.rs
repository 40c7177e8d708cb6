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
use std::sync::Arc;
use std::time::Duration;

use broker_proto::{
    Event, LoginOutcome, LoginRequest, LogoutOutcome, PendingLogin, Secret, Status, Target, Token,
    TokenRequest,
};
use bytes::Bytes;
use http::{Request, Response};
use tokio::runtime::Runtime;

use crate::{Bearer, Builder, Error, Via};

/// The blocking form of [`crate::Client`], which documents each call. Threads may share one.
#[derive(Clone, Debug)]
pub struct Client {
    inner: crate::Client,
    runtime: Arc<Runtime>,
}

impl Client {
    pub fn new() -> Result<Self, Error> {
        Self::with(Builder::default())
    }

    pub fn with(builder: Builder) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self { inner: builder.build()?, runtime: Arc::new(runtime.map_err(Error::Runtime)?) })
    }

    pub fn token(&self, request: impl Into<TokenRequest>) -> Result<Token, Error> {
        self.runtime.block_on(self.inner.token(request))
    }

    pub fn lease(
        &self,
        request: impl Into<TokenRequest>,
        within: Duration,
    ) -> Result<(Bearer, Lease), Error> {
        let (bearer, inner) = self.runtime.block_on(self.inner.lease(request, within))?;
        Ok((bearer, Lease { inner, runtime: self.runtime.clone() }))
    }

    pub fn send(
        &self,
        via: impl Into<Via>,
        request: Request<Bytes>,
    ) -> Result<Response<Body>, Error> {
        let response = self.runtime.block_on(self.inner.send(via, request))?;
        Ok(response.map(|inner| Body {
            inner,
            unread: Bytes::new(),
            runtime: self.runtime.clone(),
        }))
    }

    pub fn status(&self) -> Result<Status, Error> {
        self.runtime.block_on(self.inner.status())
    }

    pub fn status_of(&self, target: impl Into<Target>) -> Result<Status, Error> {
        self.runtime.block_on(self.inner.status_of(target))
    }

    pub fn start_login(&self, request: impl Into<LoginRequest>) -> Result<PendingLogin, Error> {
        self.runtime.block_on(self.inner.start_login(request))
    }

    pub fn wait_login(&self, id: &str) -> Result<LoginOutcome, Error> {
        self.runtime.block_on(self.inner.wait_login(id))
    }

    pub fn paste_redirect(&self, id: &str, url: impl Into<Secret>) -> Result<(), Error> {
        self.runtime.block_on(self.inner.paste_redirect(id, url))
    }

    pub fn cancel_login(&self, id: &str) -> Result<(), Error> {
        self.runtime.block_on(self.inner.cancel_login(id))
    }

    pub fn logout(&self, target: impl Into<Target>) -> Result<LogoutOutcome, Error> {
        self.runtime.block_on(self.inner.logout(target))
    }

    pub fn forget(&self, target: impl Into<Target>) -> Result<LogoutOutcome, Error> {
        self.runtime.block_on(self.inner.forget(target))
    }

    pub fn stop_daemon(&self, force: bool) -> Result<bool, Error> {
        self.runtime.block_on(self.inner.stop_daemon(force))
    }

    /// An iterator that never ends.
    pub fn events(&self) -> Events {
        Events { inner: self.inner.events(), runtime: self.runtime.clone() }
    }
}

/// The blocking form of [`crate::Lease`].
#[derive(Clone, Debug)]
pub struct Lease {
    inner: crate::Lease,
    runtime: Arc<Runtime>,
}

impl Lease {
    pub fn validate_before_send(&self) -> Result<(), Error> {
        self.runtime.block_on(self.inner.validate_before_send())
    }

    pub fn validate_after_answer(&self) -> Result<(), Error> {
        self.runtime.block_on(self.inner.validate_after_answer())
    }
}

/// The blocking form of [`crate::Events`].
#[derive(Debug)]
pub struct Events {
    inner: crate::Events,
    runtime: Arc<Runtime>,
}

impl Iterator for Events {
    type Item = Result<Event, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.runtime.block_on(self.inner.next()))
    }
}

/// The blocking form of [`crate::Body`].
#[derive(Debug)]
pub struct Body {
    inner: crate::Body,
    unread: Bytes,
    runtime: Arc<Runtime>,
}

impl io::Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self.runtime.block_on(self.inner.chunk()).map_err(io::Error::other)? {
                Some(chunk) => self.unread = chunk,
                None => return Ok(0),
            }
        }
        let taken = self.unread.split_to(self.unread.len().min(buffer.len()));
        buffer[..taken.len()].copy_from_slice(&taken);
        Ok(taken.len())
    }
}
