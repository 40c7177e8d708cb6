//! Requests that the daemon makes for a caller. A credential goes only to URLs that its grant
//! covers.

mod announce;
mod destination;
mod exchange;
mod headers;
mod mask;
mod outgoing;
mod relay;
mod verify;

use std::sync::Arc;

use axum::response::Response;
use broker_proto::sse::is_event_stream;
use broker_proto::{ApiError, ErrorCode, Resource};
use bytes::Bytes;
use http::{HeaderMap, Method};

use self::announce::Announced;
use self::destination::Destination;
use self::exchange::Exchange;
use self::outgoing::Outgoing;
use self::relay::{Guard, relay};
use self::verify::Trials;
use crate::access::Access;
use crate::caller::Caller;
use crate::grant::{Grant, Registry};
use crate::net::shown;
use crate::services::Services;

pub(crate) struct Sender {
    services: Arc<Services>,
    registry: Arc<Registry>,
    announced: Announced,
    trials: Trials,
}

/// A caller's request, with the broker's own headers still in it.
pub(crate) struct Order {
    pub(crate) name: Option<String>,
    pub(crate) method: Method,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl Sender {
    pub(crate) fn new(services: Arc<Services>, registry: Arc<Registry>) -> Self {
        Self { services, registry, announced: Announced::default(), trials: Trials::default() }
    }

    pub(crate) async fn send(
        &self,
        order: Order,
        access: &Access,
        caller: &Caller,
    ) -> Result<Response, ApiError> {
        let Order { name, method, headers, body } = order;
        let Destination { url, grant } =
            Destination::of(&self.registry, access, name, &headers).await?;
        headers::check(&method, &headers, grant.as_deref(), access)?;
        // A GET may be a stream with no end, which shutdown does not wait for.
        let in_progress =
            (method != Method::GET).then(|| self.services.shutdown.request_in_progress());
        let outgoing = Outgoing::new(method, url.clone(), headers::for_server(headers), body);
        let mut exchange = Exchange { sender: self, caller, access, url: &url, outgoing };
        let answered = match &grant {
            Some(grant) => self
                .guarded(&mut exchange, grant)
                .await
                .map(|(response, guard)| (response, Some(guard))),
            None => exchange.without_grant().await.map(|response| (response, None)),
        };
        match answered {
            Ok((response, guard)) => relay(response, guard, in_progress),
            Err(error) if exchange.outgoing.has_acted => Err(ApiError::new(
                ErrorCode::OutcomeUnknown,
                format_args!(
                    "the server took the request, but its result could not be fetched: {error}"
                ),
            )),
            Err(error) => Err(error),
        }
    }

    async fn guarded(
        &self,
        exchange: &mut Exchange<'_>,
        grant: &Arc<Grant>,
    ) -> Result<(reqwest::Response, Guard), ApiError> {
        let resource = &grant.terms().resource;
        let is_announced = || {
            exchange.outgoing.method == Method::POST
                && self.announced.allows(&grant.id, exchange.url)
        };
        if !resource.covers(exchange.url) && !is_announced() {
            let message = format!(
                "the login to {resource} does not cover {}, so nothing was sent",
                shown(exchange.url)
            );
            return Err(ApiError::new(ErrorCode::Forbidden, message));
        }
        // A sandbox may be able to put a file of its own making under the resource, but not at it.
        let may_announce = exchange.outgoing.method == Method::GET
            && (exchange.access.is_owner() || Resource::from(exchange.url) == *resource);
        let until_logout = grant.until_logout();
        let (response, served) = exchange.with_grant(grant, &until_logout).await?;
        let watcher = (may_announce && is_event_stream(response.headers()))
            .then(|| self.announced.watch(&grant.id, &exchange.outgoing.url));
        Ok((response, Guard { bearer: served.token.value.clone(), until_logout, watcher }))
    }
}
