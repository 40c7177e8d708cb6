//! Sends one operation's requests straight to the server, under its lease.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use broker_proto::send::MAX_BODY_BYTES;
use broker_proto::{ApiError, ErrorCode, Secret, TokenRequest};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use http::{Request, Response, StatusCode};
use reqwest::Url;
use serde_json::Value;
use tokio::sync::watch;

use super::backend::Chunks;
use crate::{Bearer, Client, Error, Lease, Target};

const MASK: &str = "[masked]";

pub(super) struct Leased {
    pub(super) lease: Lease,
    destination: Destination,
    /// Gone once the operation has ended, whatever tasks of rmcp's are still winding down.
    bearer: Mutex<Option<Bearer>>,
    ended: watch::Sender<bool>,
    /// The method that the operation is about, as against those of its handshake.
    method: &'static str,
    may_have_acted: AtomicBool,
}

pub(super) struct Destination {
    pub(super) broker: Client,
    pub(super) target: Target,
    pub(super) url: Url,
    pub(super) http: reqwest::Client,
}

impl Leased {
    pub(super) fn new(
        destination: Destination,
        (bearer, lease): (Bearer, Lease),
        method: &'static str,
    ) -> Self {
        let (ended, may_have_acted) = Default::default();
        Self { lease, destination, bearer: Mutex::new(Some(bearer)), ended, method, may_have_acted }
    }

    /// `asked` is the method of the JSON-RPC request in the body.
    pub(super) async fn send(
        &self,
        request: Request<Bytes>,
        asked: Option<&str>,
    ) -> Result<Response<Chunks>, Error> {
        tokio::select! {
            biased;
            () = self.end_of_operation() => Err(ended()),
            response = self.send_now(request, asked == Some(self.method)) => response,
        }
    }

    /// A JSON text without the bearer, however it was escaped there. Other text comes back empty.
    pub(super) fn mask(&self, text: &[u8]) -> String {
        match (&*self.bearer(), serde_json::from_slice(text)) {
            (Some(bearer), Ok(value)) => masked(value, bearer.expose()).to_string(),
            _ => String::new(),
        }
    }

    pub(super) fn may_have_acted(&self) -> bool {
        self.may_have_acted.load(Ordering::SeqCst)
    }

    /// Wipes the bearer and cuts what is in flight.
    pub(super) fn end(&self) {
        self.bearer().take();
        self.ended.send_replace(true);
    }

    async fn send_now(
        &self,
        request: Request<Bytes>,
        is_main: bool,
    ) -> Result<Response<Chunks>, Error> {
        let (head, body) = request.into_parts();
        if body.len() > MAX_BODY_BYTES {
            let message = format!("the request is larger than {} MiB", MAX_BODY_BYTES >> 20);
            return Err(ApiError::new(ErrorCode::TooLarge, message).into());
        }
        self.lease.validate_before_send().await?;
        let Destination { url, http, .. } = &self.destination;
        let request = http.request(head.method, url.clone()).headers(head.headers).body(body);
        let (request, acted_before) = {
            // Under the lock, so that nothing leaves after `end` has let the outcome be read.
            let bearer = self.bearer();
            let request = request.bearer_auth(bearer.as_ref().ok_or_else(ended)?.expose());
            (request, self.may_have_acted.fetch_or(is_main, Ordering::SeqCst))
        };
        let was_not_acted_on = || {
            if is_main {
                self.may_have_acted.store(acted_before, Ordering::SeqCst);
            }
        };
        let response = request.send().await.map_err(|error| {
            if !error.is_connect() {
                return cut();
            }
            was_not_acted_on();
            ApiError::new(ErrorCode::Unavailable, "cannot connect to the server").into()
        })?;
        let status = response.status();
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            was_not_acted_on();
            return Err(self.refusal(status).await);
        }
        let mut answer = Response::new(());
        (*answer.status_mut(), *answer.headers_mut()) = (status, response.headers().clone());
        let body = response.bytes_stream().map_err(|_| cut()).take_until(self.end_of_operation());
        Ok(answer.map(|()| body.boxed()))
    }

    /// Reports a refused token, so that the next operation gets another.
    async fn refusal(&self, status: StatusCode) -> Error {
        if status == StatusCode::FORBIDDEN {
            return ApiError::new(ErrorCode::Forbidden, format!("the server answered {status}"))
                .into();
        }
        let rejected = self.bearer().as_ref().map(|bearer| Secret::from(bearer.expose()));
        let report = TokenRequest { rejected, ..self.destination.target.clone().into() };
        self.destination.broker.token(report).await.err().unwrap_or_else(|| {
            let error = ApiError::new(ErrorCode::Unavailable, "the server refused the token");
            error.with_hint("it has been replaced; try again").into()
        })
    }

    fn end_of_operation(&self) -> impl Future<Output = ()> + use<> {
        let mut ended = self.ended.subscribe();
        async move { drop(ended.wait_for(|ended| *ended).await) }
    }

    fn bearer(&self) -> MutexGuard<'_, Option<Bearer>> {
        self.bearer.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn masked(value: Value, bearer: &str) -> Value {
    // A tool's text is often JSON itself, where some encoders escape the slash.
    let mask = |text: String| text.replace(bearer, MASK).replace(&bearer.replace('/', r"\/"), MASK);
    match value {
        Value::String(text) => mask(text).into(),
        Value::Array(items) => items.into_iter().map(|item| masked(item, bearer)).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, value)| (mask(key), masked(value, bearer))).collect()
        }
        other => other,
    }
}

fn ended() -> Error {
    ApiError::new(ErrorCode::LeaseEnded, "the operation has ended").into()
}

fn cut() -> Error {
    ApiError::new(ErrorCode::OutcomeUnknown, "the connection to the server broke").into()
}
