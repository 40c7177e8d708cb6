//! What every request passes before its handler: the daemon's phase and version, and limits on the
//! size, time and total memory of bodies.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use broker_proto::send::MAX_BODY_BYTES;
use broker_proto::{ApiError, ErrorCode, MIN_VERSION_HEADER, VERSION};
use bytes::{Bytes, BytesMut};
use http::{Method, Request};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Routes;
use super::door::{Activity, Doing};
use super::wire::Refusal;
use crate::access::Access;
use crate::broker::Broker;
use crate::caller::Caller;

const MAX_JSON_BYTES: usize = 1024 * 1024;
/// Bodies up to this size take nothing from the budget, so they never wait behind large ones.
const SMALL_BODY_BYTES: usize = 16 * 1024;
const BODY_WITHIN: Duration = Duration::from_secs(30);

pub(super) struct Intake {
    broker: Arc<Broker>,
    routes: Routes,
    json: Budget,
    sends: Budget,
}

/// The memory that one socket's larger bodies of one kind may hold.
struct Budget {
    largest: usize,
    bytes: Semaphore,
}

impl Intake {
    pub(super) fn new(broker: Arc<Broker>, access: Access) -> Self {
        Self {
            routes: Routes::new(broker.clone(), access),
            broker,
            json: Budget::new(MAX_JSON_BYTES, 8),
            sends: Budget::new(MAX_BODY_BYTES, 2),
        }
    }

    pub(super) async fn answer(
        &self,
        request: Request<Incoming>,
        caller: &Caller,
        activity: &Activity,
    ) -> Result<Response, Infallible> {
        activity.set(Doing::Nothing);
        let response = self
            .handle(request, caller, activity)
            .await
            .unwrap_or_else(|error| Refusal(error).into_response());
        activity.set(if response.body().size_hint().exact().is_some() {
            Doing::Nothing
        } else {
            Doing::Streaming
        });
        Ok(response)
    }

    async fn handle(
        &self,
        request: Request<Incoming>,
        caller: &Caller,
        activity: &Activity,
    ) -> Result<Response, ApiError> {
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        let (is_send, is_stop) = (path.starts_with("/v1/send"), path == "/v1/daemon/stop");
        let read = if is_send { &self.sends } else { &self.json }.read(body);
        let too_slow = || {
            ApiError::new(
                ErrorCode::Unavailable,
                format_args!(
                    "the request's body could not be read within {} s",
                    BODY_WITHIN.as_secs()
                ),
            )
        };
        let (body, _budget) = tokio::select! {
            biased;
            read = read => read?,
            // In a block, so that a body that has come with its head costs no look at the clock.
            () = async { tokio::time::sleep(BODY_WITHIN).await } => return Err(too_slow()),
        };

        let shutdown = &self.broker.services.shutdown;
        if shutdown.is_closing() && !is_stop {
            return Err(
                ApiError::new(ErrorCode::Stopping, "the daemon is stopping").with_hint("try again")
            );
        }
        if head
            .headers
            .get(MIN_VERSION_HEADER)
            .is_some_and(|wanted| wanted != VERSION && is_newer(wanted.as_bytes()))
        {
            return Err(ApiError::new(
                ErrorCode::DaemonOutdated,
                format_args!("the daemon is the older version {VERSION}"),
            )
            .with_hint("run `brokerctl daemon stop`"));
        }
        let _in_progress =
            (!is_stop && head.method != Method::GET).then(|| shutdown.request_in_progress());
        activity.set(Doing::Waiting);
        Ok(self.routes.answer(head, body, caller).await)
    }
}

impl Budget {
    fn new(largest: usize, times: usize) -> Self {
        Self { largest, bytes: Semaphore::new(largest * times) }
    }

    /// A body takes all the room that it may need at once, so two cannot each wait for the other's.
    async fn read(
        &self,
        mut body: Incoming,
    ) -> Result<(Bytes, Option<SemaphorePermit<'_>>), ApiError> {
        let limit = self.largest;
        let too_large = || {
            ApiError::new(
                ErrorCode::TooLarge,
                format_args!("the request's body is larger than {} MiB", limit >> 20),
            )
        };
        let declared =
            body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        if declared.is_some_and(|length| length > limit) {
            return Err(too_large());
        }
        let (mut whole, mut room) = (BytesMut::new(), None);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| {
                ApiError::new(
                    ErrorCode::BadRequest,
                    format_args!("the request's body cannot be read: {error}"),
                )
            })?;
            let Ok(data) = frame.into_data() else { continue };
            let length = whole.len() + data.len();
            if length > limit {
                return Err(too_large());
            }
            if length > SMALL_BODY_BYTES && room.is_none() {
                room = self.bytes.acquire_many(declared.unwrap_or(limit) as u32).await.ok();
                whole.reserve(declared.unwrap_or(length) - whole.len());
            }
            if whole.is_empty() && declared == Some(length) {
                return Ok((data, room));
            }
            whole.extend_from_slice(&data);
        }
        // One of unknown length gives back what it did not need.
        let room = room.and_then(|mut room| room.split(whole.len()));
        Ok((whole.freeze(), room))
    }
}

pub(super) fn is_newer(version: &[u8]) -> bool {
    let parse = |text: &str| semver::Version::parse(text).ok();
    str::from_utf8(version).ok().and_then(parse) > parse(VERSION)
}
