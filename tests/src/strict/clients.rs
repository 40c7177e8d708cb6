//! Registration, callbacks and client authentication.

use axum::Json;
use base64::prelude::*;
use broker_client::proto::is_loopback;
use http::StatusCode;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::Registration;
use super::ledger::{Ledger, Refusal, require};
use crate::mock::Seen;

pub(super) struct Client {
    pub(super) secret: Option<String>,
    pub(super) redirect_uris: Vec<String>,
}

impl Ledger {
    pub(super) fn register(
        &mut self,
        request: &Seen,
    ) -> Result<(StatusCode, Json<Value>), Refusal> {
        let mut metadata = request.json();
        let is_public = metadata["token_endpoint_auth_method"] == "none";
        require(is_public, "invalid_client_metadata", "only public clients may register")?;
        let redirect_uris: Vec<String> =
            serde_json::from_value(metadata["redirect_uris"].clone()).unwrap_or_default();
        require(!redirect_uris.is_empty(), "invalid_redirect_uri", "redirect_uris is required")?;
        for uri in &redirect_uris {
            self.check_callback(uri)?;
            if let Registration::Only(allowed) = &self.knobs.registration {
                require(
                    uri == allowed,
                    "invalid_redirect_uri",
                    "this callback is not on the list",
                )?;
            }
        }
        self.counts.registrations += 1;
        let id = self.mint("client", 0);
        metadata["client_id"] = json!(id);
        self.clients.insert(id, Client { secret: None, redirect_uris });
        Ok((StatusCode::CREATED, Json(metadata)))
    }

    /// Whether the client exists and may be sent to `uri`.
    pub(super) fn check_client(&self, id: &str, uri: &str) -> Result<(), Refusal> {
        let client = self.clients.get(id).ok_or(Refusal("invalid_client", "unknown client"))?;
        let asked = self.check_callback(uri)?;
        let matches = |registered: &String| {
            let Ok(mut loose) = Url::parse(registered) else { return false };
            let any_port =
                is_loopback(&loose) && (loose.port().is_none() || self.knobs.ignore_callback_port);
            registered == uri
                || (any_port && loose.set_port(asked.port()).is_ok() && loose == asked)
        };
        require(
            client.redirect_uris.iter().any(matches),
            "invalid_redirect_uri",
            "this callback is not registered",
        )
    }

    /// The id of the client that sent a token or revocation request.
    pub(super) fn authenticate(&self, request: &Seen) -> Result<String, Refusal> {
        let (id, secret) = match (request.header("authorization"), request.param("client_id")) {
            (Some(header), None) => {
                basic_credentials(header).map(|(id, secret)| (id, Some(secret)))
            }
            (None, Some(id)) => Some((id, None)),
            _ => None,
        }
        .ok_or(Refusal("invalid_client", "use exactly one way to name the client"))?;
        let is_right = self.clients.get(&id).is_some_and(|client| client.secret == secret);
        require(
            is_right && request.param("client_secret").is_none(),
            "invalid_client",
            "authentication failed",
        )?;
        Ok(id)
    }

    fn check_callback(&self, uri: &str) -> Result<Url, Refusal> {
        const CODE: &str = "invalid_redirect_uri";
        let url = Url::parse(uri).map_err(|_| Refusal(CODE, "the callback is not a URL"))?;
        require(url.scheme() == "https" || is_loopback(&url), CODE, "callbacks must use https")?;
        require(
            !(self.knobs.production && is_loopback(&url)),
            CODE,
            "loopback callbacks are not allowed",
        )?;
        let names_localhost = url.host_str() == Some("localhost");
        require(
            !(self.knobs.refuse_localhost && names_localhost),
            CODE,
            "localhost is not allowed",
        )?;
        Ok(url)
    }
}

/// Both halves are form-encoded before they are joined (RFC 6749, section 2.3.1).
fn basic_credentials(header: &str) -> Option<(String, String)> {
    let pair =
        String::from_utf8(BASE64_STANDARD.decode(header.strip_prefix("Basic ")?).ok()?).ok()?;
    let (id, secret) = pair.split_once(':')?;
    let decode = |text: &str| Some(form_urlencoded::parse(text.as_bytes()).next()?.0.into_owned());
    Some((decode(id)?, decode(secret)?))
}
