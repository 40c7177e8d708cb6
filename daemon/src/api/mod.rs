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
use axum::routing::{any, delete, get, post};
use broker_proto::{ApiError, ErrorCode};

pub(crate) use self::door::{Door, Guests};
pub(crate) use self::shares::serve_shared;
use self::wire::Refusal;
use crate::access::Access;
use crate::broker::Broker;

/// The daemon, as one socket sees it.
#[derive(Clone)]
struct Context {
    broker: Arc<Broker>,
    access: Access,
}

fn routes(context: Context) -> Router {
    // A shared socket has no other route, so it cannot reach another handler by any mistake in one.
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
        .route("/v1/token", post(token::token))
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
