//! Streams a server's answer back: decoded, masked, at the caller's pace, and only until a logout.

use std::io;

use axum::body::Body;
use axum::response::Response;
use broker_proto::sse::is_event_stream;
use broker_proto::{ApiError, ErrorCode, Secret, send};
use bytes::Bytes;
use futures_util::stream::try_unfold;
use http::header::{CONTENT_ENCODING, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue};
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::announce::Watcher;
use super::headers;
use super::mask::Masker;

const STREAM_URL: HeaderName = HeaderName::from_static(send::URL);

/// What an answer to a request with a credential is subject to.
pub(super) struct Guard {
    pub(super) bearer: Secret,
    pub(super) until_logout: CancellationToken,
    pub(super) watcher: Option<Watcher>,
}

struct Relay {
    /// `None` after its end.
    upstream: Option<reqwest::Response>,
    masker: Option<Masker>,
    until_logout: CancellationToken,
    watcher: Option<Watcher>,
    _in_progress: Option<TaskTrackerToken>,
}

/// Shutdown gives the answer a little time while `in_progress` is held.
pub(super) fn relay(
    mut upstream: reqwest::Response,
    guard: Option<Guard>,
    in_progress: Option<TaskTrackerToken>,
) -> Result<Response, ApiError> {
    let (status, mut headers) = (upstream.status(), std::mem::take(upstream.headers_mut()));
    if guard.is_some() {
        check_decoded(&headers)?;
    }
    headers::strip(&mut headers);
    if is_event_stream(&headers) {
        headers.extend(upstream.url().as_str().parse().map(|url| (STREAM_URL, url)));
    }
    let mut relay = Relay {
        upstream: Some(upstream),
        masker: None,
        until_logout: CancellationToken::new(),
        watcher: None,
        _in_progress: in_progress,
    };
    if let Some(guard) = guard {
        let mut masker = Masker::new(guard.bearer.clone());
        mask_headers(&mut headers, &mut masker, &guard.bearer)?;
        (relay.masker, relay.until_logout, relay.watcher) =
            (Some(masker), guard.until_logout, guard.watcher);
    }
    let chunks = try_unfold(relay, |mut relay| async {
        io::Result::Ok(relay.next().await?.map(|chunk| (chunk, relay)))
    });
    let mut response = Response::new(Body::from_stream(chunks));
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    Ok(response)
}

impl Relay {
    /// An error breaks the caller's connection, so that a cut answer cannot pass for a whole one.
    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        let Some(upstream) = &mut self.upstream else { return Ok(None) };
        let chunk = tokio::select! {
            biased;
            () = self.until_logout.cancelled() => return Err(io::Error::other("logged out")),
            chunk = upstream.chunk() => chunk.map_err(|_| io::Error::other("cut short"))?,
        };
        let Some(chunk) = chunk else {
            self.upstream = None;
            return Ok(self.masker.as_mut().map(Masker::finish).filter(|rest| !rest.is_empty()));
        };
        if let Some(watcher) = &mut self.watcher {
            watcher.see(&chunk);
        }
        match &mut self.masker {
            Some(masker) => masker.push(chunk).map(Some).map_err(io::Error::other),
            None => Ok(Some(chunk)),
        }
    }
}

/// `Content-Encoding` is gone where the body has been decoded.
fn check_decoded(headers: &HeaderMap) -> Result<(), ApiError> {
    const PLAIN: [&str; 5] = ["", "identity", "chunked", "none", "utf-8"];
    let is_plain = |coding: &HeaderValue| {
        PLAIN.iter().any(|plain| coding.as_bytes().eq_ignore_ascii_case(plain.as_bytes()))
    };
    if [CONTENT_ENCODING, TRANSFER_ENCODING]
        .iter()
        .flat_map(|name| headers.get_all(name))
        .all(is_plain)
    {
        return Ok(());
    }
    Err(unmaskable(&"the token could not be masked in its encoding, which was not asked for"))
}

fn unmaskable(cause: &dyn std::fmt::Display) -> ApiError {
    ApiError::new(
        ErrorCode::OutcomeUnknown,
        format_args!("the server's answer was withheld: {cause}"),
    )
}

fn mask_headers(
    headers: &mut HeaderMap,
    masker: &mut Masker,
    bearer: &Secret,
) -> Result<(), ApiError> {
    for value in headers.values_mut().filter(|value| value.len() >= bearer.expose().len()) {
        let masked = masker
            .mask_whole(Bytes::copy_from_slice(value.as_bytes()))
            .map_err(|error| unmaskable(&error))?;
        *value = HeaderValue::from_maybe_shared(masked).map_err(|error| unmaskable(&error))?;
    }
    let is_telling = |name: &&http::HeaderName| {
        name.as_str()
            .as_bytes()
            .windows(bearer.expose().len())
            .any(|part| part.eq_ignore_ascii_case(bearer.expose().as_bytes()))
    };
    for name in headers.keys().filter(is_telling).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
    Ok(())
}
