//! A server that answers as a test scripts it, and remembers what it was asked.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Json, Router};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::header::WWW_AUTHENTICATE;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use crate::Server;

type Handler = Arc<dyn Fn(Seen) -> BoxFuture<'static, Response> + Send + Sync>;

/// A scripted server. A route is `"POST /token"`, `"/token"` for any method, or `"*"` for whatever
/// no other route takes. Setting a route again replaces it. The rest is answered with 404.
pub struct Mock {
    server: Server,
    script: Arc<Mutex<Script>>,
}

#[derive(Default)]
struct Script {
    routes: HashMap<String, Handler>,
    seen: Vec<Seen>,
}

/// A request that a server received.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Mock {
    /// A server with no routes.
    pub fn start() -> Self {
        let script = Arc::<Mutex<Script>>::default();
        let shared = script.clone();
        let handler = move |request| answer(shared.clone(), request);
        Self { server: Server::start(|_| Router::new().fallback(handler)), script }
    }

    /// A resource at `/mcp` and its authorization server, which check nothing: a start for tests
    /// that replace one answer. `/mcp` takes any credential. The endpoints are `/register`,
    /// `/authorize`, `/token` and `/revoke`; tokens are `access-1`, `refresh-1`, `access-2` and so on.
    pub fn oauth() -> Self {
        let mock = Self::start();
        let document = "/.well-known/oauth-protected-resource/mcp";
        let challenge = format!("Bearer resource_metadata=\"{}\"", mock.url(document));
        mock.on("/mcp", move |seen| match seen.header("authorization") {
            Some(_) => Json(json!({})).into_response(),
            None => (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, &challenge)]).into_response(),
        });
        mock.json(
            document,
            json!({ "resource": mock.url("/mcp"), "authorization_servers": [mock.url("")] }),
        );
        mock.change_metadata(json!({}));
        mock.on("/register", |seen| {
            let mut client = seen.json();
            client["client_id"] = "mock-client".into();
            (StatusCode::CREATED, Json(client))
        });
        mock.on("/authorize", |seen| seen.redirect_back(&[("code", "mock-code")]));
        let issued = AtomicU32::new(1);
        mock.on("/token", move |seen| {
            let number = issued.fetch_add(1, Ordering::Relaxed);
            Json(json!({
                "access_token": format!("access-{number}"),
                "refresh_token": format!("refresh-{number}"),
                "token_type": "Bearer",
                "issued_token_type": seen.param("requested_token_type"),
                "expires_in": 3600,
            }))
        });
        mock.on("/revoke", |_| StatusCode::OK);
        mock
    }

    /// Serves the usual authorization server metadata with these fields changed. `null` removes one.
    pub fn change_metadata(&self, changes: Value) {
        let mut metadata = json!({
            "issuer": self.url(""),
            "authorization_endpoint": self.url("/authorize"),
            "token_endpoint": self.url("/token"),
            "registration_endpoint": self.url("/register"),
            "revocation_endpoint": self.url("/revoke"),
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none"],
        });
        let fields = metadata.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        self.json("/.well-known/oauth-authorization-server", metadata);
    }

    /// `http://127.0.0.1:PORT`, followed by `path`.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.server.origin())
    }

    /// Answers a route with whatever axum can send, or with [`hang_up`](crate::hang_up).
    pub fn on<R: IntoResponse>(
        &self,
        route: &str,
        answer: impl Fn(&Seen) -> R + Send + Sync + 'static,
    ) {
        self.on_async(route, move |seen| std::future::ready(answer(&seen).into_response()));
    }

    /// The same, for answers that wait.
    pub fn on_async<F>(&self, route: &str, answer: impl Fn(Seen) -> F + Send + Sync + 'static)
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        let handler: Handler =
            Arc::new(move |seen| answer(seen).map(IntoResponse::into_response).boxed());
        self.script.lock().unwrap().routes.insert(route.to_owned(), handler);
    }

    /// Answers a route with 200 and this JSON.
    pub fn json(&self, route: &str, body: Value) {
        self.on(route, move |_| Json(body.clone()));
    }

    /// Takes a route away.
    pub fn remove(&self, route: &str) {
        self.script.lock().unwrap().routes.remove(route);
    }

    /// The requests so far that match `route`, oldest first. `"*"` gives them all.
    pub fn requests(&self, route: &str) -> Vec<Seen> {
        let script = self.script.lock().unwrap();
        script
            .seen
            .iter()
            .filter(|seen| seen.routes().iter().any(|own| own == route))
            .cloned()
            .collect()
    }
}

impl Seen {
    pub(crate) async fn read(request: Request) -> Self {
        let (head, body) = request.into_parts();
        Self {
            method: head.method.to_string(),
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            headers: head.headers,
            body: axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default(),
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// A parameter of the form in the body, or of the query when there is no body.
    pub fn param(&self, name: &str) -> Option<String> {
        let encoded = if self.body.is_empty() { self.query.as_bytes() } else { &self.body };
        form_urlencoded::parse(encoded).find(|(key, _)| key == name).map(|(_, value)| value.into())
    }

    /// The body as JSON, or `null`.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Answers an authorization request: to its `redirect_uri`, with its `state` and `params`.
    pub fn redirect_back(&self, params: &[(&str, &str)]) -> Redirect {
        let mut url = Url::parse(&self.param("redirect_uri").unwrap()).unwrap();
        let state = self.param("state").map(|state| ("state", state));
        url.query_pairs_mut().extend_pairs(params).extend_pairs(state);
        Redirect::to(url.as_str())
    }

    fn routes(&self) -> [String; 3] {
        [format!("{} {}", self.method, self.path), self.path.clone(), "*".into()]
    }
}

async fn answer(script: Arc<Mutex<Script>>, request: Request) -> Response {
    let seen = Seen::read(request).await;
    let handler = {
        let mut script = script.lock().unwrap();
        script.seen.push(seen.clone());
        seen.routes().iter().find_map(|route| script.routes.get(route).cloned())
    };
    match handler {
        Some(handler) => handler(seen).await,
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
