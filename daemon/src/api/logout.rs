use axum::extract::State;
use axum::{Extension, Json};
use broker_proto::{LogoutOutcome, Target};
use serde::Deserialize;

use super::Context;
use super::wire::{Answer, Query, Segment};
use crate::caller::Caller;
use crate::task;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct LogoutQuery {
    /// With a URL, the account's label.
    account: Option<String>,
    /// Also drop the name, options and registration.
    forget: Option<bool>,
}

/// Log out: erase the tokens, then revoke them.
#[utoipa::path(
    delete,
    path = "/v1/grants/{name}",
    params(
        ("name" = String, Path, description = "A grant's name, or its percent-encoded URL"),
        LogoutQuery,
    ),
    responses((status = OK, body = LogoutOutcome)),
)]
pub(super) async fn logout(
    State(Context { broker, .. }): State<Context>,
    Extension(caller): Extension<Caller>,
    Segment(target): Segment,
    Query(query): Query<LogoutQuery>,
) -> Answer<LogoutOutcome> {
    let (target, forget) =
        (Target { target, account: query.account }, query.forget.unwrap_or(false));
    // In a task, so that a caller who leaves does not stop it half-way.
    let services = broker.services.clone();
    let logout = services.shutdown.spawn_essential(async move {
        crate::logout::log_out(&broker, &target, forget, &caller).await
    });
    Ok(Json(task::finished(logout).await?))
}
