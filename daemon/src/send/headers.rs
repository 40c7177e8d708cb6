//! Which headers cross between the caller and the server.

use broker_proto::{ApiError, ErrorCode, send};
use http::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONNECTION, CONTENT_LENGTH, EXPECT, HOST, PROXY_AUTHORIZATION,
    RANGE,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use crate::access::Access;
use crate::grant::Grant;

/// These describe one connection, and not the message (RFC 9110, section 7.6.1).
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// A range could slice an echoed token into pieces that the mask does not know. The others make
/// some servers act on another path or method than the one that was checked.
const NOT_FROM_SANDBOXES: [&str; 10] = [
    "range",
    "request-range",
    "forwarded",
    "x-original-url",
    "x-original-uri",
    "x-rewrite-url",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "destination",
];

/// Refuses a request that would fight the daemon over who it is from or where it goes.
pub(super) fn check(
    method: &Method,
    headers: &HeaderMap,
    grant: Option<&Grant>,
    access: &Access,
) -> Result<(), ApiError> {
    let refuse = |code, what: &dyn std::fmt::Display, why: &str| {
        Err(ApiError::new(code, format_args!("{what} is not allowed {why}")))
    };
    // HTTP/1.1 needs a `Host` on the socket too. That one is dropped.
    let is_local = |host: &HeaderValue| {
        host.as_bytes()
            .split(|byte| *byte == b':')
            .next()
            .is_some_and(|name| name.eq_ignore_ascii_case(b"localhost"))
    };
    if !headers.get_all(HOST).iter().all(is_local) {
        return refuse(
            ErrorCode::BadRequest,
            &"a Host header other than localhost",
            "here; the URL names the host",
        );
    }
    if let Some(name) = [AUTHORIZATION, PROXY_AUTHORIZATION]
        .iter()
        .find(|name| grant.is_some() && headers.contains_key(*name))
    {
        return refuse(
            ErrorCode::BadRequest,
            &format_args!("the {name} header"),
            "beside a login, whose credential the broker adds",
        );
    }
    if method == Method::CONNECT {
        return refuse(ErrorCode::BadRequest, method, "here");
    }
    if access.is_owner() {
        return Ok(());
    }
    if ["TRACE", "TRACK"].iter().any(|echo| method.as_str().eq_ignore_ascii_case(echo)) {
        return refuse(ErrorCode::Forbidden, method, "through a shared socket");
    }
    // Some servers read `_` as `-`.
    let is_risky = |name: &String| {
        NOT_FROM_SANDBOXES.contains(&name.as_str()) || name.starts_with("x-forwarded-")
    };
    match headers.keys().map(|name| name.as_str().replace('_', "-")).find(is_risky) {
        Some(name) => refuse(
            ErrorCode::Forbidden,
            &format_args!("the {name} header"),
            "through a shared socket",
        ),
        None => Ok(()),
    }
}

pub(super) fn for_server(mut headers: HeaderMap) -> HeaderMap {
    strip(&mut headers);
    // The daemon asks only for encodings that it can undo, since it has to read the answer to mask
    // it.
    for name in [HOST, CONTENT_LENGTH, EXPECT, ACCEPT_ENCODING] {
        headers.remove(name);
    }
    if headers.contains_key(RANGE) {
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    }
    headers
}

/// Takes out what belongs to one connection, and whatever could pass for the broker's own word.
pub(super) fn strip(headers: &mut HeaderMap) {
    let listed = headers
        .get_all(CONNECTION)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|list| list.split(','));
    let listed = listed.filter_map(|name| name.trim().parse::<HeaderName>().ok());
    let own = headers
        .keys()
        .filter(|name| {
            name.as_str().starts_with(send::PREFIX) || HOP_BY_HOP.contains(&name.as_str())
        })
        .cloned();
    for name in listed.chain(own).collect::<Vec<_>>() {
        headers.remove(name);
    }
}
