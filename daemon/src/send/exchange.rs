//! One caller's request, from the first send to the answer that it gets.
//!
//! A request is sent again only when the server has said that it did not act on it: once after a
//! 401, once for a DPoP nonce, and at a redirect that stays within the grant.

use std::sync::Arc;
use std::time::Duration;

use broker_proto::{ApiError, ErrorCode, Target};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::{Request, Response};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::Sender;
use crate::caller::Caller;
use crate::grant::{Ask, Grant, Served};
use crate::net::{Connection, NetError, Route, redirect_target, shown};
use crate::oauth::{Challenge, Party};
use crate::share::Access;

const TOKEN_WAIT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;

pub(super) struct Exchange<'a> {
    pub(super) sender: &'a Sender,
    pub(super) caller: &'a Caller,
    pub(super) access: &'a Access,
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    /// The server has carried the request out and pointed to its result, so no later failure means
    /// "not sent".
    pub(super) has_acted: bool,
}

impl Exchange<'_> {
    /// The answer, and the token that drew it.
    pub(super) async fn with_grant(
        &mut self,
        grant: &Arc<Grant>,
        until_logout: &CancellationToken,
    ) -> Result<(Response, Served), ApiError> {
        let (mut ask, mut redirects, mut has_sent_nonce) = (Ask::default(), 0, false);
        loop {
            let client = self
                .sender
                .services
                .net
                .client(&grant.terms().authority.route, Connection::Pooled, &self.url)
                .await;
            let client = client.map_err(|error| self.failed(&error))?;
            // Nothing is awaited between this check of the grant and the send.
            let served = grant
                .token(&ask, self.caller, TOKEN_WAIT)
                .await
                .map_err(|error| self.access.screen(error, &grant.terms().name))?;
            let mut request = self.request();
            authorize(&mut request, &served)?;
            let response = until_logout.run_until_cancelled(client.execute(request)).await;
            let response = response.ok_or_else(|| {
                ApiError::new(
                    ErrorCode::OutcomeUnknown,
                    "a logout came while the request was under way",
                )
            })?;
            let response = response.map_err(|error| self.failed(&error.into()))?;

            let dpop = served.terms.authority.dpop.as_ref();
            let has_nonce =
                dpop.is_some_and(|key| key.note_nonce(Party::Resource, response.headers()));
            let challenge = Challenge::read(response.headers()).unwrap_or_default();
            let wants_nonce = has_nonce && challenge.has_error("use_dpop_nonce");
            match response.status().as_u16() {
                400 | 401 if wants_nonce && !has_sent_nonce => has_sent_nonce = true,
                400 | 401 if wants_nonce => return Ok((response, served)),
                401 | 403 if challenge.has_error("insufficient_scope") => {
                    return Err(self.step_up(grant, &challenge.scopes));
                }
                401 if ask.rejected.is_none() => {
                    ask.rejected = Some(served.token.fingerprint.clone())
                }
                401 => {
                    grant.reject(&served.token.fingerprint, self.caller);
                    return Err(rejected_again(&served.terms.name, &self.url));
                }
                _ if redirects < MAX_REDIRECTS
                    && self.follow(&response, |next| served.terms.resource.covers(next)) =>
                {
                    redirects += 1
                }
                _ => return Ok((response, served)),
            }
        }
    }

    pub(super) async fn without_grant(&mut self) -> Result<Response, ApiError> {
        let (route, origin) = (Route::only_to(&self.url), self.url.origin());
        let login = Target::from(self.url.as_str());
        let mut redirects = 0;
        loop {
            let response =
                self.sender.services.net.open(&route, Connection::Pooled, self.request()).await;
            let response = response.map_err(|error| self.failed(&error))?;
            let wants_login = match response.status() {
                _ if self.headers.contains_key(AUTHORIZATION) => false,
                StatusCode::FORBIDDEN => Challenge::read(response.headers()).is_some(),
                status => status == StatusCode::UNAUTHORIZED,
            };
            if wants_login {
                let message =
                    format!("{} needs a login, and there is none that covers it", shown(&self.url));
                return Err(ApiError::new(ErrorCode::LoginRequired, message)
                    .with_hint(format_args!("run `brokerctl login {login}`")));
            }
            if redirects == MAX_REDIRECTS || !self.follow(&response, |next| next.origin() == origin)
            {
                return Ok(response);
            }
            redirects += 1;
        }
    }

    fn request(&self) -> Request {
        let mut request = Request::new(self.method.clone(), self.url.clone());
        *request.headers_mut() = self.headers.clone();
        // Some servers insist on `Content-Length: 0` for an empty POST.
        if [Method::POST, Method::PUT, Method::PATCH].contains(&self.method) && self.body.is_empty()
        {
            request
                .headers_mut()
                .insert(http::header::CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        *request.body_mut() = (!self.body.is_empty()).then(|| self.body.clone().into());
        request
    }

    /// Returns whether the answer is a redirect that is safe to follow, and if so points there.
    fn follow(&mut self, response: &Response, is_allowed: impl Fn(&Url) -> bool) -> bool {
        let Some(mut next) =
            redirect_target(&self.url, response.status(), response.headers()).filter(is_allowed)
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
        self.url = next;
        true
    }

    fn step_up(&self, grant: &Grant, scopes: &[String]) -> ApiError {
        if self.access.is_owner() {
            grant.want(scopes);
        }
        let name = &grant.terms().name;
        grant.check_scopes(scopes).err().unwrap_or_else(|| {
            let (code, cause) = match scopes {
                [] => (ErrorCode::LoginRequired, "the resource wants more scopes, and does not say which"),
                _ => (ErrorCode::ScopeDenied, "the resource finds the scopes insufficient, although the login has all that it names"),
            };
            ApiError::new(code, format_args!("{name}: {cause}")).with_hint(format_args!("run `brokerctl login {name} --scope SCOPE`"))
        })
    }

    fn failed(&self, error: &NetError) -> ApiError {
        let url = shown(&self.url);
        match error {
            NetError::NoAnswer(_) => ApiError::new(
                ErrorCode::OutcomeUnknown,
                format_args!("the outcome of the request to {url} is unknown: {error}"),
            )
            .with_hint("check whether the server acted on it before you send it again"),
            NetError::OutOfReach(_) => ApiError::new(
                ErrorCode::Forbidden,
                format_args!("the request to {url} was not sent: {error}"),
            ),
            _ => ApiError::new(
                ErrorCode::Unavailable,
                format_args!("the request to {url} was not sent: {error}"),
            )
            .with_hint(error.hint()),
        }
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

fn rejected_again(name: &str, url: &Url) -> ApiError {
    ApiError::new(
        ErrorCode::TokenRejected,
        format_args!("{} refused the token of {name}, and then a new one", shown(url)),
    )
    .with_hint(format_args!(
        "run `brokerctl doctor {name}`, or log in again with `brokerctl login {name}`"
    ))
}
