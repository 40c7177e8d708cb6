//! The HTTP API, with one handler per request. None returns a refresh token. `docs/protocol.md`
//! describes it.

mod door;
mod events;
mod intake;
mod log;
mod logins;
mod logout;
mod openapi;
mod send;
mod shares;
mod status;
mod stop;
mod token;
mod vault;
mod wire;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, delete, get, post};
use broker_proto::{ApiError, ErrorCode};
use bytes::Bytes;
use http::request::Parts;
use http::{Method, Request};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;

pub(crate) use self::door::{Door, Guests};
pub(crate) use self::shares::serve_shared;
use self::wire::Refusal;
use crate::access::Access;
use crate::broker::Broker;
use crate::caller::Caller;

/// The daemon, as one socket sees it.
#[derive(Clone)]
struct Context {
    broker: Arc<Broker>,
    access: Access,
}

/// The handlers that one socket offers.
struct Routes {
    context: Context,
    router: TowerToHyperService<Router>,
}

impl Routes {
    fn new(broker: Arc<Broker>, access: Access) -> Self {
        let context = Context { broker, access };
        Self { router: TowerToHyperService::new(router(context.clone())), context }
    }

    async fn answer(&self, mut head: Parts, body: Bytes, caller: &Caller) -> Response {
        let Context { broker, access } = &self.context;
        // The router and its extractors would take a seventh of a cached token's time.
        if access.is_owner() && head.method == Method::POST && head.uri.path() == "/v1/token" {
            return token::token(broker, caller, &body).await.into_response();
        }
        head.extensions.insert(caller.clone());
        let Ok(response) = self.router.call(Request::from_parts(head, Body::from(body))).await;
        response
    }
}

fn router(context: Context) -> Router {
    // A shared socket has no other route, so no handler has to check who asks. The owner's
    // `/v1/token` is in `Routes::answer`.
    let shared = Router::new()
        .route("/v1/send", any(send::send))
        .route("/v1/send/{name}", any(send::send_with))
        .route("/v1/status", get(status::status))
        .route("/v1/events", get(events::events));
    if !context.access.is_owner() {
        return shared
            .fallback(not_shared)
            .method_not_allowed_fallback(not_shared)
            .with_state(context);
    }
    shared
        .route("/v1/leases/check", post(token::check_lease))
        .route("/v1/logins", post(logins::start_login))
        .route("/v1/logins/{id}", get(logins::wait_login).delete(logins::cancel_login))
        .route("/v1/logins/{id}/redirect", post(logins::paste_redirect))
        .route("/v1/grants/{name}", delete(logout::logout))
        .route("/v1/diagnosis", post(logins::diagnose))
        .route("/v1/log", get(log::log))
        .route("/v1/shares", post(shares::share).delete(shares::end_share))
        .route("/v1/vault/check", post(vault::check_vault))
        .route("/v1/vault/move", post(vault::move_vault_key))
        .route("/v1/vault/reset", post(vault::reset_vault))
        .route("/v1/daemon/stop", post(stop::stop))
        .route("/v1/openapi.json", get(openapi::describe))
        .fallback(no_route)
        .method_not_allowed_fallback(no_route)
        .with_state(context)
}

async fn no_route() -> Refusal {
    ApiError::new(ErrorCode::NotFound, "there is no such method and path")
        .with_hint("GET /v1/openapi.json lists them")
        .into()
}

async fn not_shared() -> Refusal {
    ApiError::new(
        ErrorCode::Forbidden,
        "a shared socket only sends requests, and hands out no token",
    )
    .with_hint("use `brokerctl mcp` or `brokerctl request`; do anything else outside the sandbox")
    .into()
}
