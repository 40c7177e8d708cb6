//! HTTP requests to the server, made by the daemon.

use std::cell::RefCell;
use std::time::Duration;

use broker_client::{Body, Client, Target, Via};
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri};
use tokio::time::timeout;

use super::answer::Answer;
use super::cookies::Cookies;
use crate::fault::{Fault, Kind};
use crate::message::Message;

pub(super) const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
/// How much of a refusal's body is read, and for how long.
const REFUSAL_BYTES: usize = 1024 * 1024;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(5);

/// Why something is sent. Only a host's request starts the daemon, so that `daemon stop` holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Host,
    Background,
}

pub(super) struct Wire {
    broker: Client,
    target: Target,
    headers: HeaderMap,
    /// One jar is enough: every request goes to the target's origin.
    cookies: RefCell<Cookies>,
}

impl Wire {
    pub(super) fn new(broker: &Client, target: &Target, headers: &HeaderMap) -> Self {
        Self {
            broker: broker.clone(),
            target: target.clone(),
            headers: headers.clone(),
            cookies: RefCell::default(),
        }
    }

    pub(super) async fn post(
        &self,
        url: Option<Uri>,
        mut headers: HeaderMap,
        message: &Message,
        cause: Cause,
    ) -> Result<Response<Body>, Fault> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        self.send(Method::POST, url, headers, message.raw().into_bytes(), cause).await
    }

    /// Opens a stream of events.
    pub(super) async fn get(&self, mut headers: HeaderMap, cause: Cause) -> Result<Answer, Fault> {
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        let answer =
            Answer::of_get(self.send(Method::GET, None, headers, Bytes::new(), cause).await?);
        if !answer.is_stream() {
            return Err(Fault::new(Kind::Refused, "the server offers no stream"));
        }
        Ok(answer)
    }

    /// Any status other than 2xx is a fault.
    pub(super) async fn send(
        &self,
        method: Method,
        url: Option<Uri>,
        mut headers: HeaderMap,
        body: Bytes,
        cause: Cause,
    ) -> Result<Response<Body>, Fault> {
        headers.extend(self.headers.clone());
        self.cookies.borrow_mut().attach(&mut headers);
        let mut request = Request::new(body);
        *request.method_mut() = method;
        *request.uri_mut() = url.unwrap_or_default();
        *request.headers_mut() = headers;
        let via = Via { never_start: cause == Cause::Background, ..self.target.clone().into() };
        // Boxed, so that the futures above this one stay small.
        let response = Box::pin(self.broker.send(via, request)).await?;
        self.cookies.borrow_mut().store(response.headers());
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(Fault::of_status(status, read_refusal(response.into_body()).await)),
        }
    }

    pub(super) fn forget_cookies(&self) {
        self.cookies.take();
    }
}

async fn read_refusal(mut body: Body) -> Bytes {
    let mut text = Vec::new();
    let read = async {
        while text.len() < REFUSAL_BYTES
            && let Ok(Some(chunk)) = body.chunk().await
        {
            text.extend_from_slice(&chunk);
        }
    };
    let _ = timeout(REFUSAL_TIMEOUT, read).await;
    text.into()
}
