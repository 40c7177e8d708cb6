use axum::extract::State;
use axum::{Extension, Json};
use broker_proto::{
    Diagnosis, DiagnosisRequest, LoginOutcome, LoginRequest, LogoutOutcome, PastedRedirect,
    PendingLogin, Target,
};
use serde::Deserialize;

use super::Context;
use super::wire::{Answer, Body, DONE, Done, Query, Segment};
use crate::caller::Caller;

/// Start a login. It answers once there is something for the person to do.
#[utoipa::path(
    post,
    path = "/v1/logins",
    request_body = LoginRequest,
    responses((status = OK, body = PendingLogin)),
)]
pub(super) async fn start_login(
    State(context): State<Context>,
    Extension(caller): Extension<Caller>,
    Body(request): Body<LoginRequest>,
) -> Answer<PendingLogin> {
    Ok(Json(context.broker.logins.start(request, &caller).await?))
}

/// Wait until a login, or the one that replaced it, is stored or has failed.
#[utoipa::path(
    get,
    path = "/v1/logins/{id}",
    params(("id" = String, Path)),
    responses((status = OK, body = LoginOutcome)),
)]
pub(super) async fn wait_login(
    State(context): State<Context>,
    Segment(id): Segment,
) -> Answer<LoginOutcome> {
    let _in_progress = context.broker.services.shutdown.request_in_progress();
    Ok(Json(context.broker.logins.wait(&id).await?))
}

/// Cancel a login. An earlier login to the same resource keeps working.
#[utoipa::path(
    delete,
    path = "/v1/logins/{id}",
    params(("id" = String, Path)),
    responses((status = OK, body = Done)),
)]
pub(super) async fn cancel_login(
    State(context): State<Context>,
    Segment(id): Segment,
) -> Answer<Done> {
    context.broker.logins.cancel(&id).await?;
    DONE
}

/// Hand over the address where the browser ended up.
#[utoipa::path(
    post,
    path = "/v1/logins/{id}/redirect",
    params(("id" = String, Path)),
    request_body = PastedRedirect,
    responses((status = OK, body = Done)),
)]
pub(super) async fn paste_redirect(
    State(context): State<Context>,
    Segment(id): Segment,
    Body(pasted): Body<PastedRedirect>,
) -> Answer<Done> {
    context.broker.logins.paste(&id, &pasted.url)?;
    DONE
}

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
    let task = services.shutdown.spawn_essential(async move {
        crate::logout::log_out(&broker, &target, forget, &caller).await
    });
    Ok(Json(crate::finished(task).await?))
}

/// Walk discovery for a URL, without registering or logging in.
#[utoipa::path(
    post,
    path = "/v1/diagnosis",
    request_body = DiagnosisRequest,
    responses((status = OK, body = Diagnosis)),
)]
pub(super) async fn diagnose(
    State(context): State<Context>,
    Body(request): Body<DiagnosisRequest>,
) -> Answer<Diagnosis> {
    Ok(Json(context.broker.logins.diagnose(request).await?))
}
