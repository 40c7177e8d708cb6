use axum::extract::State;
use axum::{Extension, Json};
use broker_proto::{
    Diagnosis, DiagnosisRequest, LoginOutcome, LoginRequest, PastedRedirect, PendingLogin,
};

use super::Context;
use super::wire::{Answer, Body, DONE, Done, Segment};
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
