//! What the browser shows at the callback. The only outside text in it is the grant's name, which
//! cannot hold markup.

use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};

const TICK: &str = "M15 25l6 6 12-13";
const CROSS: &str = "M17 17l14 14M31 17L17 31";
const ALERT: &str = "M24 14v12M24 33v.5";

pub(super) fn stored(name: &str) -> Response {
    let text = format!(
        "The login to <b>{name}</b> is stored, and your programs can use it now. You can close \
         this tab."
    );
    render(StatusCode::OK, "good", TICK, "You are logged in", &text)
}

pub(super) fn not_stored(name: &str) -> Response {
    let text = format!(
        "The login to <b>{name}</b> was not stored. The terminal or app where you started it says \
         why."
    );
    render(StatusCode::FORBIDDEN, "bad", CROSS, "The login failed", &text)
}

pub(super) fn stray() -> Response {
    let text = "It may be from an earlier login. Nothing was stored. Open the newest address from \
                your terminal or app.";
    render(StatusCode::BAD_REQUEST, "soft", ALERT, "This is not the expected link", text)
}

fn render(status: StatusCode, tone: &str, mark: &str, title: &str, text: &str) -> Response {
    let blanks = [("{tone}", tone), ("{mark}", mark), ("{title}", title), ("{text}", text)];
    let page = blanks.iter().fold(include_str!("page.html").to_owned(), |page, (blank, value)| {
        page.replace(blank, value)
    });
    let headers = [
        (
            CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
        ),
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (status, headers, Html(page)).into_response()
}
