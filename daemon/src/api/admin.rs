use axum::extract::State;
use axum::{Extension, Json};
use broker_proto::{
    ApiError, ErrorCode, Share, ShareRequest, StopRequest, VaultMove, VaultReset, VaultStatus,
};
use serde::Deserialize;

use super::Context;
use super::intake::is_newer;
use super::wire::{Answer, Body, DONE, Done, Query};
use crate::audit::{Line, Outcome};
use crate::caller::Caller;
use crate::share::Shares;

/// Open a second socket for a sandbox, or change the one at that path.
#[utoipa::path(
    post,
    path = "/v1/shares",
    request_body = ShareRequest,
    responses((status = OK, body = Share)),
)]
pub(super) async fn share(
    State(context): State<Context>,
    Extension(caller): Extension<Caller>,
    Body(request): Body<ShareRequest>,
) -> Answer<Share> {
    let share = Shares::open(&context.broker, request).await?;
    Line::by(&caller)
        .detail(&format!("{} at {}", share.grants.join(", "), share.socket))
        .write(Outcome::ShareOpened);
    Ok(Json(share))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ShareQuery {
    /// The socket's path.
    socket: String,
}

/// Close a shared socket and cut its connections.
#[utoipa::path(
    delete,
    path = "/v1/shares",
    params(ShareQuery),
    responses((status = OK, body = Done)),
)]
pub(super) async fn end_share(
    State(context): State<Context>,
    Extension(caller): Extension<Caller>,
    Query(query): Query<ShareQuery>,
) -> Answer<Done> {
    context.broker.shares.end(&query.socket).await?;
    Line::by(&caller).detail(&query.socket).write(Outcome::ShareEnded);
    DONE
}

/// Check that the vault could store a rotation or a login, and that the next daemon could open it.
#[utoipa::path(post, path = "/v1/vault/check", responses((status = OK, body = VaultStatus)))]
pub(super) async fn check_vault(
    State(Context { broker, .. }): State<Context>,
) -> Answer<VaultStatus> {
    broker.registry.check_vault().await?;
    Ok(Json(broker.registry.vault_status()))
}

/// Move the vault key between the keyring and a file.
#[utoipa::path(
    post,
    path = "/v1/vault/move",
    request_body = VaultMove,
    responses((status = OK, body = VaultStatus)),
)]
pub(super) async fn move_vault_key(
    State(Context { broker, .. }): State<Context>,
    Extension(caller): Extension<Caller>,
    Body(request): Body<VaultMove>,
) -> Answer<VaultStatus> {
    broker.registry.move_key(request.to).await?;
    let status = broker.registry.vault_status();
    Line::by(&caller)
        .detail(if status.key_file.is_some() { "to a file" } else { "to the keyring" })
        .write(Outcome::KeyMoved);
    Ok(Json(status))
}

/// Set aside a vault whose key is lost.
#[utoipa::path(post, path = "/v1/vault/reset", responses((status = OK, body = VaultReset)))]
pub(super) async fn reset_vault(
    State(context): State<Context>,
    Extension(caller): Extension<Caller>,
) -> Answer<VaultReset> {
    let moved_to = context.broker.registry.reset_vault().await?.display().to_string();
    Line::by(&caller).detail(&moved_to).write(Outcome::VaultReset);
    Ok(Json(VaultReset { moved_to }))
}

/// Stop the daemon. It answers once refreshes have finished and the lock is free.
#[utoipa::path(
    post,
    path = "/v1/daemon/stop",
    request_body = StopRequest,
    responses((status = OK, body = Done)),
)]
pub(super) async fn stop(
    State(context): State<Context>,
    Body(request): Body<StopRequest>,
) -> Answer<Done> {
    if request.older_than.is_some_and(|version| !is_newer(version.as_bytes())) {
        return Err(ApiError::new(ErrorCode::Forbidden, "this daemon is not an older one").into());
    }
    context.broker.services.shutdown.request(request.force).await.unwrap_or(Ok(()))?;
    DONE
}
