use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use broker_proto::{Share, ShareRequest};
use serde::Deserialize;
use tokio::task::JoinHandle;

use super::wire::{Answer, Body, DONE, Done, Query};
use super::{Context, Door, Guests};
use crate::audit::{Line, Outcome};
use crate::broker::Broker;
use crate::caller::Caller;
use crate::share::SharedSocket;

/// Open a second socket for a sandbox, or change the one at that path.
#[utoipa::path(
    post,
    path = "/v1/shares",
    request_body = ShareRequest,
    responses((status = OK, body = Share)),
)]
pub(super) async fn share(
    State(Context { broker, .. }): State<Context>,
    Extension(caller): Extension<Caller>,
    Body(request): Body<ShareRequest>,
) -> Answer<Share> {
    let share = broker.shares.open(request, &|socket| serve_shared(&broker, socket)).await?;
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

/// Answers on a shared socket until it is ended, and then cuts its connections.
pub(crate) fn serve_shared(broker: &Arc<Broker>, socket: SharedSocket) -> JoinHandle<()> {
    let SharedSocket { mut listener, access, uids, ended } = socket;
    let door = Door::new(broker.clone(), access, Guests(uids));
    tokio::spawn(async move {
        tokio::select! {
            never = door.serve(&mut listener) => match never {},
            _ = ended => listener.close(),
        }
    })
}
