//! Streamable HTTP for rmcp, over the daemon or over a lease.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use broker_proto::send::MAX_BODY_BYTES;
use broker_proto::sse::{self, is_event_stream};
use broker_proto::{ApiError, ErrorCode};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::BodyDataStream;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorData, ProtocolVersion, ServerJsonRpcMessage,
};
use rmcp::transport::streamable_http_client::{
    HttpStatusError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::{Sse, SseStream};

use super::leased::Leased;
use crate::{Client, Error, Target, Via};

const SESSION_ID: &str = "mcp-session-id";

pub(super) type Chunks = BoxStream<'static, Result<Bytes, Error>>;
type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;
type Failure = StreamableHttpError<Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

/// An HTTP backend for rmcp's `StreamableHttpClientTransport` that sends through the daemon.
///
/// Requests go to the target, whatever URI the transport's settings name, and messages may be
/// 64 MiB. An `auth_header` in the settings is refused.
///
/// ```no_run
/// use broker_client::rmcp::Backend;
/// use rmcp::ServiceExt;
/// use rmcp::transport::StreamableHttpClientTransport;
///
/// # async fn run(broker: broker_client::Client) -> Result<(), Box<dyn std::error::Error>> {
/// let backend = Backend::new(&broker, "linear");
/// let mcp = ().serve(StreamableHttpClientTransport::with_client(backend, Default::default())).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Backend(Route);

#[derive(Clone)]
enum Route {
    Daemon(Client, Target),
    Leased(Arc<Leased>),
}

impl Backend {
    pub fn new(broker: &Client, target: impl Into<Target>) -> Self {
        Self(Route::Daemon(broker.clone(), target.into()))
    }

    pub(super) fn leased(leased: Arc<Leased>) -> Self {
        Self(Route::Leased(leased))
    }

    /// `message` is the body of a POST.
    async fn send(
        &self,
        method: Method,
        message: Option<&ClientJsonRpcMessage>,
        session: Option<&str>,
        auth_header: Option<String>,
        headers: Headers,
    ) -> Result<Response<Chunks>, Failure> {
        let refused = |message: &str| Failure::Client(Error::bad_request(message));
        if auth_header.is_some() {
            return Err(refused("the broker adds the credential, so leave auth_header unset"));
        }
        let accepted = match method {
            Method::GET => sse::MEDIA_TYPE,
            _ => "application/json, text/event-stream",
        };
        let mut request = Request::builder().method(method).header(ACCEPT, accepted);
        let session_header = session.map(|id| (SESSION_ID, id));
        let kind = message.map(|_| (CONTENT_TYPE.as_str(), "application/json"));
        for (name, value) in session_header.into_iter().chain(kind) {
            request = request.header(name, value);
        }
        let body = message.map(serde_json::to_vec).transpose()?.unwrap_or_default();
        let mut request =
            request.body(Bytes::from(body)).map_err(|_| refused("the session's id is unusable"))?;
        request.headers_mut().extend(headers);
        let asked = match message {
            Some(ClientJsonRpcMessage::Request(asked)) => Some(asked.request.method()),
            _ => None,
        };
        let response = match &self.0 {
            Route::Leased(leased) => leased.send(request, asked).await,
            Route::Daemon(broker, target) => {
                // Reconnecting a stream or ending a session is no reason to start a daemon.
                let via = Via { never_start: asked.is_none(), ..target.clone().into() };
                let response = broker.send(via, request).await;
                response.map(|response| response.map(|body| BodyDataStream::new(body).boxed()))
            }
        };
        match response.map_err(Failure::Client)? {
            gone if gone.status() == StatusCode::NOT_FOUND && session.is_some() => {
                Err(Failure::SessionExpired)
            }
            response => Ok(response),
        }
    }

    async fn read_message(&self, mut body: Chunks) -> Result<ServerJsonRpcMessage, Failure> {
        let mut text = Vec::new();
        while let Some(chunk) = body.try_next().await.map_err(Failure::Client)? {
            if text.len() + chunk.len() > MAX_BODY_BYTES {
                return Err(Failure::ResponseBodyTooLarge { max_size: MAX_BODY_BYTES });
            }
            text.extend_from_slice(&chunk);
        }
        Ok(match &self.0 {
            Route::Daemon(..) => serde_json::from_slice(&text)?,
            Route::Leased(leased) => serde_json::from_str(&leased.mask(&text))?,
        })
    }

    fn read_events(&self, body: Chunks) -> Events {
        // The parser has no limit of its own, so count what it takes between two events.
        let held = Arc::new(AtomicUsize::new(0));
        let taken = held.clone();
        let bounded = body.map(move |chunk| {
            let chunk = chunk?;
            if taken.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_BODY_BYTES {
                return Err(Error::from(ApiError::new(ErrorCode::OutcomeUnknown, sse::TooLarge)));
            }
            Ok(chunk)
        });
        let route = self.0.clone();
        let events = SseStream::from_bytes_stream(bounded).map_ok(move |event| {
            held.store(0, Ordering::Relaxed);
            match &route {
                Route::Daemon(..) => event,
                // Without an id, nothing is resumed.
                Route::Leased(leased) => {
                    let data = event.data.map(|data| leased.mask(data.as_bytes()));
                    Sse { data, id: None, ..event }
                }
            }
        });
        events.boxed()
    }
}

impl StreamableHttpClient for Backend {
    type Error = Error;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        auth_header: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Failure> {
        let sent =
            self.send(Method::POST, Some(&message), session.as_deref(), auth_header, headers);
        let response = sent.await?;
        let status = response.status();
        let ClientJsonRpcMessage::Request(request) = message else {
            return successful(&response).map(|()| StreamableHttpPostResponse::Accepted);
        };
        let is_discovery = matches!(request.request, ClientRequest::DiscoverRequest(_));
        let has_events = status.is_success() && is_event_stream(response.headers());
        // An outage says nothing about which revision the server speaks.
        let is_outage = matches!(status.as_u16(), 429 | 502..=504);
        if is_discovery && !has_events && !is_outage {
            let reply = match self.read_message(response.into_body()).await {
                Ok(result @ ServerJsonRpcMessage::Response(_)) if status.is_success() => result,
                Ok(ServerJsonRpcMessage::Error(refusal)) if !offers_handshake(&refusal.error) => {
                    ServerJsonRpcMessage::error(refusal.error, Some(request.id))
                }
                // An ordinary error tells rmcp to go on with `initialize`.
                _ => {
                    let message = format!("the server answered {status}");
                    let error = ErrorData::invalid_request(message, None);
                    ServerJsonRpcMessage::error(error, Some(request.id))
                }
            };
            return Ok(StreamableHttpPostResponse::Json(reply, None));
        }
        if status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS {
            let Ok(ServerJsonRpcMessage::Error(refusal)) =
                self.read_message(response.into_body()).await
            else {
                return Err(HttpStatusError::new(status.as_u16(), None).into());
            };
            let refusal = ServerJsonRpcMessage::error(refusal.error, Some(request.id));
            return Ok(StreamableHttpPostResponse::Json(refusal, None));
        }
        successful(&response)?;
        let session = header(&response, SESSION_ID).map(str::to_owned);
        Ok(if is_event_stream(response.headers()) {
            StreamableHttpPostResponse::Sse(self.read_events(response.into_body()), session)
        } else {
            StreamableHttpPostResponse::Json(
                self.read_message(response.into_body()).await?,
                session,
            )
        })
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        auth_header: Option<String>,
        headers: Headers,
    ) -> Result<(), Failure> {
        match self.send(Method::DELETE, None, Some(&session), auth_header, headers).await? {
            response if response.status() == StatusCode::METHOD_NOT_ALLOWED => Ok(()),
            response => successful(&response),
        }
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        auth_header: Option<String>,
        mut headers: Headers,
    ) -> Result<Events, Failure> {
        if matches!(self.0, Route::Leased(_)) {
            return Err(Failure::ServerDoesNotSupportSse);
        }
        let last_event_id = last_event_id.and_then(|id| HeaderValue::try_from(id).ok());
        headers.extend(last_event_id.map(|id| (HeaderName::from_static("last-event-id"), id)));
        let response =
            self.send(Method::GET, None, session.as_deref(), auth_header, headers).await?;
        if !matches!(response.status().as_u16(), 404 | 405) {
            successful(&response)?;
            if is_event_stream(response.headers()) {
                return Ok(self.read_events(response.into_body()));
            }
        }
        Err(Failure::ServerDoesNotSupportSse)
    }
}

/// Whether the error lists a revision that opens with `initialize`. rmcp would give up on it.
fn offers_handshake(error: &ErrorData) -> bool {
    let supported = error.data.as_ref().and_then(|data| data.get("supported")).cloned();
    let supported =
        supported.and_then(|list| serde_json::from_value::<Vec<ProtocolVersion>>(list).ok());
    supported.is_some_and(|list| list.iter().any(ProtocolVersion::has_initialize))
}

fn successful(response: &Response<Chunks>) -> Result<(), Failure> {
    if response.status().is_success() {
        return Ok(());
    }
    let retry_after = header(response, "retry-after").map(str::to_owned);
    Err(HttpStatusError::new(response.status().as_u16(), retry_after).into())
}

fn header<'a>(response: &'a Response<Chunks>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}
