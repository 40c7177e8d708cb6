//! One caller's request, from the first send to the answer that it gets.
//!
//! A request is sent again only when the server has said that it did not act on it: once after a
//! 401, once for a DPoP nonce, and at a redirect that stays within the grant.

use std::sync::Arc;
use std::time::Duration;

use broker_proto::text::shell_word;
use broker_proto::{ApiError, ErrorCode, Resource, Target};
use http::StatusCode;
use http::header::AUTHORIZATION;
use reqwest::Response;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::Sender;
use super::outgoing::{Outgoing, authorize};
use crate::access::Access;
use crate::caller::Caller;
use crate::grant::{Ask, Grant, Served};
use crate::net::{Connection, NetError, Route, shown};
use crate::oauth::{Challenge, Party, scope};

const TOKEN_WAIT: Duration = Duration::from_secs(30);

pub(super) struct Exchange<'a> {
    pub(super) sender: &'a Sender,
    pub(super) caller: &'a Caller,
    pub(super) access: &'a Access,
    /// As the caller gave it.
    pub(super) url: &'a Url,
    pub(super) outgoing: Outgoing,
}

impl Exchange<'_> {
    /// The answer, and the token that drew it.
    pub(super) async fn with_grant(
        &mut self,
        grant: &Arc<Grant>,
        until_logout: &CancellationToken,
    ) -> Result<(Response, Served), ApiError> {
        let (mut ask, mut has_sent_nonce) = (Ask::default(), false);
        loop {
            let (response, served) = self.attempt(grant, &ask, until_logout).await?;
            let dpop = served.terms.authority.dpop.as_ref();
            let has_nonce =
                dpop.is_some_and(|key| key.note_nonce(Party::Resource, response.headers()));
            let challenge = Challenge::read(response.headers()).unwrap_or_default();
            let wants_nonce = has_nonce && challenge.has_error("use_dpop_nonce");
            match response.status().as_u16() {
                400 | 401 if wants_nonce && !has_sent_nonce => has_sent_nonce = true,
                400 | 401 if wants_nonce => return Ok((response, served)),
                401 | 403 if challenge.has_error("insufficient_scope") => {
                    return Err(self.step_up(grant, &served, challenge.scopes));
                }
                // The token is not at fault, and the server's answer says what is, often the clock.
                401 if challenge.has_error("invalid_dpop_proof") => return Ok((response, served)),
                401 => {
                    ask.rejected =
                        Some(self.blame_token(grant, &served, ask.rejected.is_some()).await?)
                }
                _ if self.outgoing.follow(&response, |next| served.terms.resource.covers(next)) => {
                }
                _ => return Ok((response, served)),
            }
        }
    }

    /// Only the owner gets here: see [`Access::find`].
    pub(super) async fn without_grant(&mut self) -> Result<Response, ApiError> {
        let route = Route::only_to(self.url);
        loop {
            let response =
                self.sender.services.net.open(&route, Connection::Pooled, self.outgoing.request());
            let response = response.await.map_err(|error| self.failed(&error))?;
            let wants_login = match response.status() {
                _ if self.outgoing.headers.contains_key(AUTHORIZATION) => false,
                StatusCode::FORBIDDEN => Challenge::read(response.headers()).is_some(),
                status => status == StatusCode::UNAUTHORIZED,
            };
            if wants_login {
                if let Some(challenge) = Challenge::read(response.headers()) {
                    self.sender.services.challenges.note(Resource::from(self.url), challenge);
                }
                let message =
                    format!("{} needs a login, and there is none that covers it", shown(self.url));
                let hint = format!("run `brokerctl login {}`", Target::from(self.url.as_str()));
                return Err(ApiError::new(ErrorCode::LoginRequired, message).with_hint(hint));
            }
            if !self.outgoing.follow(&response, |next| next.origin() == self.url.origin()) {
                return Ok(response);
            }
        }
    }

    async fn attempt(
        &self,
        grant: &Arc<Grant>,
        ask: &Ask,
        until_logout: &CancellationToken,
    ) -> Result<(Response, Served), ApiError> {
        let (net, terms) = (&self.sender.services.net, grant.terms());
        let (route, url) = (&terms.authority.route, &self.outgoing.url);
        let client = net.client(route, Connection::Pooled, url).await;
        let client = client.map_err(|error| self.failed(&error))?;
        // Nothing is awaited between this check of the grant and the send.
        let served = grant.token(ask, self.caller, TOKEN_WAIT).await;
        let served = served.map_err(|error| self.access.screen(error, &terms.name))?;
        let mut request = self.outgoing.request();
        authorize(&mut request, &served)?;
        match until_logout.run_until_cancelled(client.execute(request)).await {
            Some(Ok(response)) => Ok((response, served)),
            Some(Err(error)) => Err(self.failed(&net.explain(error, route, url))),
            None => Err(ApiError::new(
                ErrorCode::OutcomeUnknown,
                "a logout came while the request was under way",
            )),
        }
    }

    /// After a 401: the fingerprint to report before the one retry, or the error that ends the
    /// request.
    ///
    /// Some paths answer 401 to any token. Believing them would end a login that cannot be renewed,
    /// or use up the cap on refreshes, so where that is at stake the resource's own URL is asked.
    async fn blame_token(
        &self,
        grant: &Arc<Grant>,
        served: &Served,
        is_retry: bool,
    ) -> Result<String, ApiError> {
        let (name, trials) = (&served.terms.name, &self.sender.trials);
        let was_resource =
            self.access.is_owner() && Resource::from(self.url) == served.terms.resource;
        let is_doubtful = is_retry || !served.is_renewable || trials.has_misled(&grant.id);
        let is_at_fault = was_resource || !is_doubtful || self.sender.is_refused(served).await;
        match (is_at_fault, is_retry) {
            (true, false) => return Ok(served.token.fingerprint.clone()),
            (true, true) => grant.reject(&served.token.fingerprint, self.caller),
            (false, true) => trials.note_misleading(&grant.id),
            (false, false) => {}
        }
        let again = if is_retry { ", and then a new one" } else { "" };
        let message = format!("{} refused the token of {name}{again}", shown(self.url));
        let hint =
            format!("check the URL; run `brokerctl doctor {name}`, or `brokerctl login {name}`");
        Err(ApiError::new(ErrorCode::TokenRejected, message).with_hint(hint))
    }

    fn step_up(&self, grant: &Grant, served: &Served, mut scopes: Vec<String>) -> ApiError {
        scopes.retain(|scope| !scope.contains(served.token.value.expose()));
        let name = &served.terms.name;
        let error = grant.check_scopes(&scopes).err().unwrap_or_else(|| {
            let (code, cause) = match scopes[..] {
                [] => (ErrorCode::LoginRequired, "wants more scopes, and does not say which"),
                _ => (
                    ErrorCode::ScopeDenied,
                    "wants more scopes, although the login has all that it names",
                ),
            };
            let hint = format!("run `brokerctl login {name} --scope SCOPE`");
            ApiError::new(code, format_args!("the resource of {name} {cause}")).with_hint(hint)
        });
        if self.access.is_owner() {
            grant.want(&scopes);
            return error;
        }
        let all = scope::union([&served.scopes, &scopes]).join(" ");
        error.with_hint(format_args!(
            "outside the sandbox, run `brokerctl login {name} --scope {}`",
            shell_word(&all)
        ))
    }

    fn failed(&self, error: &NetError) -> ApiError {
        let (code, fate, hint) = match error {
            NetError::NoAnswer(_) => (
                ErrorCode::OutcomeUnknown,
                "has an unknown outcome",
                ApiError::CHECK_BEFORE_RESENDING,
            ),
            NetError::OutOfReach(_) => (ErrorCode::Forbidden, "was not sent", error.hint()),
            _ => (ErrorCode::Unavailable, "was not sent", error.hint()),
        };
        let message = format!("the request to {} {fate}: {error}", shown(self.url));
        ApiError::new(code, message).with_hint(hint)
    }
}
