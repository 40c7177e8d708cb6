use axum::extract::State;
use axum::{Extension, Json};
use broker_proto::{VaultMove, VaultReset, VaultStatus};

use super::Context;
use super::wire::{Answer, Body};
use crate::audit::{Line, Outcome};
use crate::caller::Caller;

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
