//! Dynamic client registration (RFC 7591).
//!
//! A registration belongs to one grant. It is not shared, because on some servers a login or a
//! revocation ends every grant of the same user and client.

use std::time::Duration;

use broker_proto::Timestamp;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method};
use reqwest::Request;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::client::{Client, Credential, SECRET_BASIC, SECRET_POST};
use super::document::Document;
use super::endpoint::DEVICE_GRANT;
use super::failure::Failure;
use super::metadata::ServerMetadata;
use crate::net::{Connection, Net, Route};

const AUTH_METHOD: &str = "token_endpoint_auth_method";
const WAIT: Duration = Duration::from_secs(30);
/// A secret that ends sooner than this may not outlast the login itself.
const SECRET_MARGIN_SECS: u64 = 600;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Registration {
    pub(crate) client: Client,
    issuer: Option<String>,
    token_endpoint: Url,
    /// Absent for the device flow.
    pub(crate) redirect_uri: Option<String>,
    /// The scopes that it is limited to, if it is.
    scopes: Option<Vec<String>>,
    /// Those of the login that it was made for.
    #[serde(default)]
    asked_scopes: Vec<String>,
    secret_expires_at: Option<Timestamp>,
}

/// The flow that a client is registered for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Browser,
    Device,
}

impl Registration {
    /// Whether it can serve a login at this server.
    pub(crate) fn suits(&self, server: &ServerMetadata, purpose: Purpose, now: Timestamp) -> bool {
        server.is_same_as(self.issuer.as_deref(), &self.token_endpoint)
            && self.redirect_uri.is_some() == (purpose == Purpose::Browser)
            && self.secret_expires_at.is_none_or(|end| end > now + SECRET_MARGIN_SECS)
    }

    pub(crate) fn allows(&self, scopes: &[String]) -> bool {
        self.scopes
            .as_ref()
            .is_none_or(|allowed| scopes.iter().all(|scope| allowed.contains(scope)))
    }

    /// Whether a new registration might allow more of these scopes. It would not get one that the
    /// server left out of this one.
    pub(crate) fn is_outgrown_by(&self, scopes: &[String]) -> bool {
        let mut new = scopes.to_vec();
        new.retain(|scope| !self.asked_scopes.contains(scope));
        !self.allows(&new)
    }
}

/// Registers for the browser flow with `redirect_uri`, and for the device flow without.
pub(crate) async fn register(
    net: &Net,
    route: &Route,
    server: &ServerMetadata,
    endpoint: &Url,
    redirect_uri: Option<&str>,
    scopes: &[String],
) -> Result<Registration, Failure> {
    let offered = |method: &&str| server.offers_auth_method(method);
    let method = ["none", SECRET_POST, SECRET_BASIC].into_iter().find(offered).unwrap_or("none");
    let mut wish = wish(method, redirect_uri, scopes);
    // What was said of a guessed secret would hide the real fault.
    let mut before_guessing = None;
    let answer = loop {
        let failure = match post(net, route, endpoint, &wish).await {
            Ok(answer) => break answer,
            Err(failure) => failure,
        };
        let was_guess = wish[AUTH_METHOD] != method;
        if !failure.is_verdict() || !amend(&mut wish, &failure, server) {
            return Err(before_guessing
                .filter(|_| was_guess && failure.mentions("method"))
                .unwrap_or(failure));
        }
        if !was_guess {
            before_guessing = Some(failure);
        }
    };

    let id = answer
        .identifier("client_id")
        .ok_or_else(|| Failure::not_spent("the server's answer has no client_id"))?;
    let credential = credential(&answer, wish[AUTH_METHOD].as_str().unwrap_or(method), server);
    let limit = answer.list("scope").or(wish["scope"].as_str().map(|scope| vec![scope]));
    Ok(Registration {
        secret_expires_at: answer
            .seconds("client_secret_expires_at")
            .filter(|_| credential != Credential::None),
        client: Client { id, credential },
        issuer: server.issuer.clone(),
        token_endpoint: server.token_endpoint.clone(),
        redirect_uri: redirect_uri.map(|asked| as_registered(asked, &answer)),
        scopes: limit.map(super::scope::from_server),
        asked_scopes: scopes.to_vec(),
    })
}

fn wish(auth_method: &str, redirect_uri: Option<&str>, scopes: &[String]) -> Value {
    let mut wish = json!({
        "client_name": "oauth-broker",
        "application_type": "native",
        AUTH_METHOD: auth_method,
        "grant_types": [DEVICE_GRANT, "refresh_token"],
        "response_types": [],
        "redirect_uris": [],
    });
    if let Some(uri) = redirect_uri {
        wish["grant_types"] = json!(["authorization_code", "refresh_token"]);
        wish["response_types"] = json!(["code"]);
        wish["redirect_uris"] = json!([uri]);
    }
    if !scopes.is_empty() {
        wish["scope"] = scopes.join(" ").into();
    }
    wish
}

/// What the server returned wins, and a secret that it issued is sent even where it says `none`.
fn credential(answer: &Document, wished_method: &str, server: &ServerMetadata) -> Credential {
    let Some(secret) = answer.text("client_secret") else { return Credential::None };
    match answer.text(AUTH_METHOD).unwrap_or(wished_method) {
        SECRET_POST => Credential::Post(secret.into()),
        SECRET_BASIC => Credential::Basic(secret.into()),
        _ => Credential::for_secret(secret.into(), server),
    }
}

/// Changes a refused wish for another try, if a change is left. Each is made once.
fn amend(wish: &mut Value, refusal: &Failure, server: &ServerMetadata) -> bool {
    (refusal.mentions("method") && ask_for_secret(wish, server))
        || ask_for_less(wish, server)
        || ask_for_secret(wish, server)
}

/// A server that lists no methods need take only Basic (RFC 8414, section 2).
fn ask_for_secret(wish: &mut Value, server: &ServerMetadata) -> bool {
    server.auth_methods.is_empty()
        && std::mem::replace(&mut wish[AUTH_METHOD], SECRET_BASIC.into()) != SECRET_BASIC
}

/// Drops what some servers refuse. Returns whether there was any.
fn ask_for_less(wish: &mut Value, server: &ServerMetadata) -> bool {
    let had_scope = wish.as_object_mut().is_some_and(|fields| fields.remove("scope").is_some());
    let never_refreshes = !server.grant_types.is_empty()
        && !server.grant_types.iter().any(|grant| grant == "refresh_token");
    let grants = wish["grant_types"].as_array_mut().filter(|_| never_refreshes);
    let dropped = grants.and_then(|grants| grants.pop_if(|grant| grant == "refresh_token"));
    had_scope || dropped.is_some()
}

/// Some servers store `localhost` for `127.0.0.1`, and then insist on it.
fn as_registered(asked: &str, answer: &Document) -> String {
    let respelled = asked.replacen("//127.0.0.1:", "//localhost:", 1);
    let returned = answer.list("redirect_uris").unwrap_or_default();
    if returned.contains(&respelled.as_str()) { respelled } else { asked.to_owned() }
}

async fn post(net: &Net, route: &Route, endpoint: &Url, wish: &Value) -> Result<Document, Failure> {
    let mut request = Request::new(Method::POST, endpoint.clone());
    request.headers_mut().extend(
        [ACCEPT, CONTENT_TYPE].map(|name| (name, HeaderValue::from_static("application/json"))),
    );
    *request.body_mut() = Some(wish.to_string().into());
    let answer = net.fetch(route, Connection::Fresh, request, WAIT).await?;
    let document = Document::from_json(&answer.body).unwrap_or_default();
    Failure::of_answer(&answer, &document, &[])
        .or(answer.cut.map(Failure::from))
        .map_or(Ok(document), Err)
}
