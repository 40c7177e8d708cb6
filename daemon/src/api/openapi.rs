//! The OpenAPI description, made from the handlers and the wire types.

use axum::Json;
use broker_proto::ErrorBody;
use utoipa::OpenApi;
use utoipa::openapi::{self, ContentBuilder, Ref, ResponseBuilder};

use super::{events, log, logins, logout, send, shares, status, stop, token, vault};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "oauth-broker",
        description = "HTTP/1.1 and JSON over the daemon's Unix socket or named pipe.",
    ),
    servers((url = "http://localhost")),
    paths(
        token::token,
        token::check_lease,
        send::send,
        send::send_with,
        status::status,
        log::log,
        events::events,
        logins::start_login,
        logins::wait_login,
        logins::cancel_login,
        logins::paste_redirect,
        logout::logout,
        logins::diagnose,
        shares::share,
        shares::end_share,
        vault::check_vault,
        vault::move_vault_key,
        vault::reset_vault,
        stop::stop,
        describe,
    ),
    components(schemas(ErrorBody)),
)]
struct Description;

/// Get this description.
#[utoipa::path(get, path = "/v1/openapi.json", responses((status = OK, body = Object)))]
pub(super) async fn describe() -> Json<openapi::OpenApi> {
    let error = ContentBuilder::new().schema(Some(Ref::from_schema_name("ErrorBody"))).build();
    let error = ResponseBuilder::new()
        .description("The broker's own error")
        .content("application/json", error)
        .build();
    let mut description = Description::openapi();
    for (path, item) in &mut description.paths.paths {
        let methods = [
            ("get", &mut item.get),
            ("head", &mut item.head),
            ("post", &mut item.post),
            ("put", &mut item.put),
            ("patch", &mut item.patch),
            ("delete", &mut item.delete),
            ("options", &mut item.options),
        ];
        for (method, operation) in methods
            .into_iter()
            .filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
        {
            operation.responses.responses.insert("default".into(), error.clone().into());
            // One handler serves every method there, and each operation needs an id of its own.
            if let Some(id) =
                operation.operation_id.as_mut().filter(|_| path.starts_with("/v1/send"))
            {
                *id = format!("{id}_{method}");
            }
        }
    }
    Json(description)
}
