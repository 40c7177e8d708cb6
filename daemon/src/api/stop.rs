use axum::extract::State;
use broker_proto::{ApiError, ErrorCode, StopRequest};

use super::Context;
use super::intake::is_newer;
use super::wire::{Answer, Body, DONE, Done};
use crate::shutdown::Stop;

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
    let stop = if request.force { Stop::Regardless } else { Stop::IfSaved };
    context.broker.services.shutdown.request(stop).await.unwrap_or(Ok(()))?;
    DONE
}
