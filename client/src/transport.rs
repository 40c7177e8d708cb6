//! Carries one HTTP request to the daemon: finds or starts it, and keeps connections for reuse.
//!
//! A request is repeated only when the daemon provably did nothing with it, or when the caller
//! says that repeating is harmless.

use std::error::Error as _;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use broker_proto::{ErrorBody, ErrorCode, MIN_VERSION_HEADER, StopRequest, VERSION};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderValue, Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use crate::launch::Launcher;
use crate::{Error, platform};

/// How long to wait for a daemon that is starting, or for one that is finishing its refreshes.
const READY_WITHIN: Duration = Duration::from_secs(30);
const MAX_IDLE_CONNECTIONS: usize = 64;

type Connection = SendRequest<Full<Bytes>>;

#[derive(Debug)]
pub(crate) struct Transport {
    socket: PathBuf,
    /// Absent for a socket that was named outright, whose owner may be anyone.
    launcher: Option<Launcher>,
    replace_older: AtomicBool,
    idle: Mutex<Vec<Connection>>,
}

/// What may be done to get a request through.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Effort {
    pub(crate) start_daemon: bool,
    /// Send it again even if the daemon may have acted on it.
    pub(crate) repeatable: bool,
}

impl Transport {
    pub(crate) fn new(socket: PathBuf, launcher: Option<Launcher>, replace_older: bool) -> Self {
        let replace_older = AtomicBool::new(replace_older && launcher.is_some());
        Self { socket, launcher, replace_older, idle: Mutex::default() }
    }

    pub(crate) fn socket(&self) -> &Path {
        &self.socket
    }

    pub(crate) fn checks_owner(&self) -> bool {
        self.launcher.is_some()
    }

    pub(crate) fn replaces_older(&self) -> bool {
        self.replace_older.load(Ordering::Relaxed)
    }

    /// Returns the head of an answer that is not an error of the daemon's.
    pub(crate) async fn exchange(
        &self,
        request: &Request<Bytes>,
        effort: Effort,
    ) -> Result<Response<Incoming>, Error> {
        let give_up = Instant::now() + READY_WITHIN;
        let mut pause = Duration::from_millis(1);
        loop {
            let error = match self.attempt(request, effort).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            match (&error, error.code(), &self.launcher) {
                (Error::NotRunning(_), _, Some(launcher)) if effort.start_daemon => {
                    if launcher.start().await? && Instant::now() < give_up {
                        continue;
                    }
                }
                (_, Some(ErrorCode::DaemonOutdated), _) => self.replace_daemon().await?,
                (Error::NotReady, _, _) | (_, Some(ErrorCode::Stopping), _) => {}
                (Error::Interrupted, _, _) if effort.repeatable => {}
                _ => return Err(error),
            }
            if Instant::now() >= give_up {
                return Err(Error::NotReady);
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(50));
        }
    }

    /// Returns whether a daemon was running, once it is gone.
    pub(crate) async fn stop_daemon(&self, order: &StopRequest) -> Result<bool, Error> {
        let stream = match self.open().await {
            Err(Error::NotRunning(_)) => return Ok(false),
            stream => stream?,
        };
        let (mut connection, driver) =
            http1::handshake(TokioIo::new(stream)).await.map_err(broken)?;
        let request = json_request(Method::POST, "/v1/daemon/stop", order)?;
        // The daemon leaves this connection open, so its end is the end of the process.
        let closed = tokio::spawn(driver);
        match connection.send_request(request.map(Full::new)).await {
            Ok(response) => drop(refuse_errors(response).await?.into_body().collect().await),
            Err(_) => return Ok(true),
        }
        let _ = closed.await;
        Ok(true)
    }

    /// Asks once per client, so that two installed versions cannot keep replacing each other.
    async fn replace_daemon(&self) -> Result<(), Error> {
        let can_replace = self.launcher.as_ref().is_some_and(Launcher::has_own_daemon);
        if !self.replace_older.swap(false, Ordering::Relaxed) || !can_replace {
            return Ok(());
        }
        let order = StopRequest { force: false, older_than: Some(VERSION.into()) };
        match self.stop_daemon(&order).await {
            // It holds a token that it could not store, or is already the new one. It goes on
            // serving.
            Err(Error::Api(_refusal)) => Ok(()),
            stopped => stopped.map(drop),
        }
    }

    async fn attempt(
        &self,
        request: &Request<Bytes>,
        effort: Effort,
    ) -> Result<Response<Incoming>, Error> {
        let mut connection = match self.take_idle() {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let mut request = request.clone().map(Full::new);
        if effort.start_daemon && self.replaces_older() {
            request.headers_mut().insert(MIN_VERSION_HEADER, HeaderValue::from_static(VERSION));
        }
        let response =
            connection.try_send_request(request).await.map_err(|mut error| {
                match error.take_message() {
                    Some(_unsent) => Error::NotReady,
                    None => broken(error.into_error()),
                }
            })?;
        self.keep(connection);
        refuse_errors(response).await
    }

    async fn connect(&self) -> Result<Connection, Error> {
        let (connection, driver) =
            http1::handshake(TokioIo::new(self.open().await?)).await.map_err(broken)?;
        tokio::spawn(driver);
        Ok(connection)
    }

    async fn open(&self) -> Result<platform::Stream, Error> {
        let failed = |cause: io::Error| match cause.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => {
                Error::NotRunning(self.socket.clone())
            }
            // The listener's queue is full.
            io::ErrorKind::WouldBlock => Error::NotReady,
            _ => Error::Connect { socket: self.socket.clone(), cause },
        };
        let stream = platform::connect(&self.socket).await.map_err(failed)?;
        if self.checks_owner() && !platform::is_same_user(&stream).map_err(failed)? {
            return Err(Error::ForeignOwner(self.socket.clone()));
        }
        Ok(stream)
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        idle.retain(|connection| !connection.is_closed());
        // One that is not ready is still streaming an answer.
        let ready = idle.iter().rposition(Connection::is_ready)?;
        Some(idle.swap_remove(ready))
    }

    fn keep(&self, connection: Connection) {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(connection);
        }
    }
}

pub(crate) fn empty_request(method: Method, path: &str) -> Result<Request<Bytes>, Error> {
    let request = Request::builder().method(method).uri(path);
    request
        .header(HOST, HeaderValue::from_static("localhost"))
        .body(Bytes::new())
        .map_err(Error::bad_request)
}

pub(crate) fn json_request(
    method: Method,
    path: &str,
    body: &impl Serialize,
) -> Result<Request<Bytes>, Error> {
    let mut request = empty_request(method, path)?;
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    *request.body_mut() = serde_json::to_vec(body).map_err(Error::bad_request)?.into();
    Ok(request)
}

pub(crate) async fn read_json<T: DeserializeOwned>(
    response: Response<Incoming>,
) -> Result<T, Error> {
    let body = response.into_body().collect().await.map_err(|_| Error::Interrupted)?.to_bytes();
    parse_json(&body)
}

pub(crate) fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    // Serde's own message may quote a value, and a value may be a token.
    serde_json::from_slice(body)
        .map_err(|error| Error::Protocol(format!("unexpected JSON at byte {}", error.column())))
}

async fn refuse_errors(response: Response<Incoming>) -> Result<Response<Incoming>, Error> {
    if response.headers().contains_key(broker_proto::send::ERROR) {
        return Err(read_json::<ErrorBody>(response).await?.error.into());
    }
    Ok(response)
}

fn broken(error: hyper::Error) -> Error {
    match error.source().and_then(|cause| cause.downcast_ref::<io::Error>()) {
        Some(cause) if platform::proves_unread(cause) => Error::NotReady,
        _ if error.is_parse() => Error::Protocol(error.to_string()),
        _ => Error::Interrupted,
    }
}
