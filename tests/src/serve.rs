use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::LazyLock;

use axum::Router;
use axum::response::{IntoResponse, Response};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::runtime::Runtime;
use tokio::task::{AbortHandle, JoinSet};

/// Any axum router on a free loopback port. Dropping it closes the port and its connections.
#[derive(Debug)]
pub struct Server {
    origin: String,
    task: AbortHandle,
}

#[derive(Clone)]
struct HangUp;

impl Server {
    /// `router` is given the server's origin.
    pub fn start(router: impl FnOnce(&str) -> Router) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let task = background().spawn(accept(listener, router(&origin))).abort_handle();
        Self { origin, task }
    }

    /// `http://127.0.0.1:PORT`.
    pub fn origin(&self) -> &str {
        &self.origin
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// In place of an answer: makes a [`Server`] close the connection without a word.
pub fn hang_up() -> Response {
    axum::Extension(HangUp).into_response()
}

/// A loopback port on which nothing listened a moment ago.
pub fn free_port() -> u16 {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port()
}

/// Servers run here, so that they answer even while a test blocks.
pub(crate) fn background() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    &RUNTIME
}

async fn accept(listener: TcpListener, router: Router) {
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else { continue };
        let _ = stream.set_nodelay(true);
        let router = TowerToHyperService::new(router.clone());
        let service = service_fn(move |request| {
            let answer = router.call(request);
            async move {
                let Ok(answer) = answer.await;
                match answer.extensions().get::<HangUp>() {
                    Some(HangUp) => Err(io::Error::from(io::ErrorKind::ConnectionAborted)),
                    None => Ok(answer),
                }
            }
        });
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        while connections.try_join_next().is_some() {}
    }
}
