//! Turns requests into values and errors into answers, so that every failure has the one error
//! shape.

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::response::{IntoResponse, Response};
use broker_proto::text::excerpt;
use broker_proto::{ApiError, ErrorBody, ErrorCode, send};
use http::StatusCode;
use http::request::Parts;
use http_body_util::BodyExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) type Answer<T> = Result<axum::Json<T>, Refusal>;

pub(super) struct Refusal(pub(super) ApiError);

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        tracing::debug!(code = ?self.0.code, "a request was refused");
        let status =
            StatusCode::from_u16(self.0.code.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, [(send::ERROR, "1")], axum::Json(ErrorBody { error: self.0 })).into_response()
    }
}

/// The answer of a request that has nothing to return.
#[derive(Serialize, utoipa::ToSchema)]
pub(super) struct Done {}

pub(super) const DONE: Answer<Done> = Ok(axum::Json(Done {}));

/// A JSON body, whatever its Content-Type, since `curl -d` sends a form's. No body counts as `{}`.
pub(super) struct Body<T>(pub(super) T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refusal> {
        let bytes = request.into_body().collect().await.map_err(bad)?.to_bytes();
        parse_body(&bytes).map(Self)
    }
}

pub(super) fn parse_body<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refusal> {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    serde_json::from_slice(if json.is_empty() { b"{}" } else { json }).map_err(bad)
}

pub(super) struct Query<T>(pub(super) T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        axum::extract::Query::try_from_uri(&parts.uri).map(|query| Self(query.0)).map_err(bad)
    }
}

/// The route's one parameter.
pub(super) struct Segment(pub(super) String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        axum::extract::Path::from_request_parts(parts, state)
            .await
            .map(|path| Self(path.0))
            .map_err(bad)
    }
}

fn bad(cause: impl ToString) -> Refusal {
    ApiError::new(
        ErrorCode::BadRequest,
        format_args!("the request cannot be read: {}", excerpt(&cause.to_string())),
    )
    .into()
}
