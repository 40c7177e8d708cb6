use axum::Extension;
use axum::extract::{Request, State};
use axum::response::Response;
use broker_proto::{ApiError, ErrorCode};
use http_body_util::BodyExt;

use super::Context;
use super::wire::{Refusal, Segment};
use crate::caller::Caller;
use crate::send::Order;

/// Have the daemon make a request, with the credential of the grant that covers its URL.
///
/// The method, the other headers and the body go to the server, and its answer is streamed back. An
/// answer with the `Broker-Error` header is the broker's own.
#[utoipa::path(
    method(get, head, post, put, patch, delete, options),
    path = "/v1/send",
    params(
        ("Broker-Url" = Option<String>, Header, description = "By default, the target's own"),
        ("Broker-Target" = Option<String>, Header, description = "A grant's name or URL"),
        ("Broker-Account" = Option<String>, Header, description = "The account's label"),
    ),
    responses((status = OK, description = "The server's answer, with whatever status it has")),
)]
pub(super) async fn send(
    State(context): State<Context>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, Refusal> {
    relay(context, None, caller, request).await
}

/// The same as `/v1/send`, with the target in the path.
#[utoipa::path(
    method(get, head, post, put, patch, delete, options),
    path = "/v1/send/{name}",
    params(
        ("name" = String, Path, description = "A grant's name"),
        ("Broker-Url" = Option<String>, Header, description = "By default, the target's own"),
    ),
    responses((status = OK, description = "The server's answer, with whatever status it has")),
)]
pub(super) async fn send_with(
    State(context): State<Context>,
    Segment(name): Segment,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, Refusal> {
    relay(context, Some(name), caller, request).await
}

async fn relay(
    context: Context,
    name: Option<String>,
    caller: Caller,
    request: Request,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    if head.uri.query().is_some() {
        return Err(ApiError::new(
            ErrorCode::BadRequest,
            "a query belongs in the Broker-Url header",
        )
        .into());
    }
    let body = body
        .collect()
        .await
        .map_err(|error| ApiError::new(ErrorCode::BadRequest, error))?
        .to_bytes();
    let order = Order { name, method: head.method, headers: head.headers, body };
    Ok(context.broker.sender.send(order, &context.access, &caller).await?)
}
