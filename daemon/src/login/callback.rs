//! The loopback port that the browser comes back to (RFC 8252). Dropping it releases the port.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use broker_proto::is_loopback;
use futures_util::future::select_all;
use http::{Method, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;
use url::{Host, Url};

use super::attempt::Attempt;
use super::page;
use super::redirect::Redirect;

/// Fixed, so that people can register it. It is below the range that systems hand out by
/// themselves.
pub(super) const USUAL_URI: &str = "http://127.0.0.1:18417/callback";
/// Any local user can connect, so the oldest connection makes way for a new one.
const MAX_CONNECTIONS: usize = 64;
const HEAD_WITHIN: Duration = Duration::from_secs(10);
/// Browsers send every cookie that anything on `localhost` has set.
const MAX_HEAD_BYTES: usize = 128 * 1024;

pub(super) struct Callback {
    /// The `redirect_uri`, byte for byte as it was given unless the port had to change.
    pub(super) uri: String,
    path: Arc<str>,
    /// Empty when the browser will go elsewhere.
    listeners: Vec<TcpListener>,
}

/// What the port in a redirect URI is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Port {
    Required,
    Preferred,
}

impl Callback {
    /// Listens where `uri` points, if that is this machine. With no port in `uri`, any will do.
    pub(super) async fn open(uri: &str, port: Port) -> io::Result<Self> {
        let mut url = Url::parse(uri).map_err(io::Error::other)?;
        let path = url.path().into();
        if url.scheme() != "http" || !is_loopback(&url) {
            return Ok(Self { uri: uri.to_owned(), path, listeners: Vec::new() });
        }
        let listeners = match bind(&url, url.port().unwrap_or(0)).await {
            Err(_) if port == Port::Preferred => bind(&url, 0).await?,
            bound => bound?,
        };
        let port = Some(listeners[0].local_addr()?.port());
        let has_moved = url.port() != port && url.set_port(port).is_ok();
        Ok(Self { uri: if has_moved { url.into() } else { uri.to_owned() }, path, listeners })
    }

    pub(super) fn is_listening(&self) -> bool {
        !self.listeners.is_empty()
    }

    /// Serves until it is dropped. A connection that is open then still gets its page.
    pub(super) async fn serve(self, attempt: Arc<Attempt>) -> Infallible {
        if !self.is_listening() {
            return std::future::pending().await;
        }
        let mut open = VecDeque::<AbortHandle>::new();
        loop {
            let accepts = self.listeners.iter().map(|listener| Box::pin(listener.accept()));
            let (Ok((stream, _)), ..) = select_all(accepts).await else {
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            open.retain(|connection| !connection.is_finished());
            if open.len() >= MAX_CONNECTIONS
                && let Some(oldest) = open.pop_front()
            {
                oldest.abort();
            }
            open.push_back(
                tokio::spawn(converse(stream, self.path.clone(), attempt.clone())).abort_handle(),
            );
        }
    }
}

/// A browser may take `localhost` to mean either family, so nobody else may have the other one.
async fn bind(url: &Url, port: u16) -> io::Result<Vec<TcpListener>> {
    let address: IpAddr = match url.host() {
        Some(Host::Ipv4(address)) => address.into(),
        Some(Host::Ipv6(address)) => address.into(),
        _ => Ipv4Addr::LOCALHOST.into(),
    };
    let mut listeners = vec![TcpListener::bind((address, port)).await?];
    if url.domain().is_some() {
        match TcpListener::bind((Ipv6Addr::LOCALHOST, listeners[0].local_addr()?.port())).await {
            Ok(second) => listeners.push(second),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
            Err(_no_ipv6) => {}
        }
    }
    Ok(listeners)
}

async fn converse(stream: TcpStream, path: Arc<str>, attempt: Arc<Attempt>) {
    let service = service_fn(|request| answer(request, &path, &attempt));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(HEAD_WITHIN)
        .max_buf_size(MAX_HEAD_BYTES)
        .keep_alive(false);
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}

async fn answer(
    request: Request<Incoming>,
    path: &str,
    attempt: &Attempt,
) -> Result<Response, Infallible> {
    let query = request
        .uri()
        .query()
        .filter(|_| request.method() == Method::GET && request.uri().path() == path);
    if query.and_then(Redirect::from_query).is_none_or(|redirect| attempt.offer(redirect).is_err())
    {
        return Ok(page::stray());
    }
    let name = &attempt.subject.name;
    Ok(if attempt.ended().await.is_ok() { page::stored(name) } else { page::not_stored(name) })
}
