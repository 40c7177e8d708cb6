//! A caller's request on its way out, which may have to be made more than once.

use broker_proto::{ApiError, ErrorCode};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use reqwest::{Request, Response};
use url::Url;

use crate::grant::Served;
use crate::net::redirect_target;
use crate::oauth::Party;

const MAX_REDIRECTS: usize = 5;

pub(super) struct Outgoing {
    pub(super) method: Method,
    /// Where it goes next. After a redirect this is the server's text, so no message repeats it.
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    body: Bytes,
    redirects: usize,
    /// The server has carried the request out and pointed to its result, so no later failure means
    /// "not sent".
    pub(super) has_acted: bool,
}

impl Outgoing {
    pub(super) fn new(method: Method, url: Url, headers: HeaderMap, body: Bytes) -> Self {
        Self { method, url, headers, body, redirects: 0, has_acted: false }
    }

    pub(super) fn request(&self) -> Request {
        let mut request = Request::new(self.method.clone(), self.url.clone());
        *request.headers_mut() = self.headers.clone();
        if !self.body.is_empty() {
            *request.body_mut() = Some(self.body.clone().into());
        } else if [Method::POST, Method::PUT, Method::PATCH].contains(&self.method) {
            // Some servers insist on it.
            request.headers_mut().insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        request
    }

    /// Returns whether the answer is a redirect that is safe to follow, and if so points there.
    pub(super) fn follow(
        &mut self,
        response: &Response,
        is_allowed: impl Fn(&Url) -> bool,
    ) -> bool {
        let next = redirect_target(&self.url, response.status(), response.headers());
        let Some(mut next) = next.filter(|next| is_allowed(next) && self.redirects < MAX_REDIRECTS)
        else {
            return false;
        };
        match response.status().as_u16() {
            _ if self.method == Method::GET || self.method == Method::HEAD => {}
            307 | 308 => {}
            303 => {
                (self.method, self.body, self.has_acted) = (Method::GET, Bytes::new(), true);
                self.headers.remove(CONTENT_TYPE);
            }
            // 301 and 302 do not say whether the server acted.
            _ => return false,
        }
        next.set_fragment(None);
        (self.url, self.redirects) = (next, self.redirects + 1);
        true
    }
}

/// Adds the credential, with a fresh proof where it is bound to a key.
pub(super) fn authorize(request: &mut Request, served: &Served) -> Result<(), ApiError> {
    let unusable = |error: &dyn std::fmt::Display| {
        ApiError::new(
            ErrorCode::VaultFailed,
            format_args!("the credential cannot be used: {error}"),
        )
    };
    let key = served.terms.authority.dpop.as_ref().filter(|_| served.token.is_bound);
    if let Some(key) = key {
        let proof =
            key.proof(Party::Resource, request.method(), request.url(), Some(&served.token.value));
        request.headers_mut().insert("dpop", proof.map_err(|error| unusable(&error))?);
    }
    let scheme = if key.is_some() { "DPoP" } else { "Bearer" };
    let mut value = HeaderValue::try_from(format!("{scheme} {}", served.token.value.expose()))
        .map_err(|error| unusable(&error))?;
    value.set_sensitive(true);
    request.headers_mut().insert(AUTHORIZATION, value);
    Ok(())
}
