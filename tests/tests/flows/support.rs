//! What most of these tests start from.

use std::fs;
use std::sync::Mutex;
use std::time::SystemTime;

use axum::Json;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use broker_tests::mock::Seen;
use broker_tests::{Mock, Output, Sandbox};
use http::StatusCode;
use http::header::WWW_AUTHENTICATE;
use serde_json::{Value, json};

/// The name of the grant that [`Scene::login`] makes.
pub(crate) const NAME: &str = "work";
pub(crate) const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource/mcp";
pub(crate) const SERVER_METADATA: &str = "/.well-known/oauth-authorization-server";
/// Every secret that these tests make up has this in it.
pub(crate) const CANARY: &str = "canary";
pub(crate) const SECRET: &str = "client-canary";

/// A user whose daemon logs all that it can, and a server that is ordinary until a test changes it.
pub(crate) struct Scene {
    pub(crate) mock: Mock,
    pub(crate) sandbox: Sandbox,
}

impl Scene {
    pub(crate) fn new() -> Self {
        let mut sandbox = Sandbox::new();
        sandbox.set_env("BROKER_LOG", "trace");
        Self { mock: Mock::oauth(), sandbox }
    }

    pub(crate) fn resource(&self) -> String {
        self.mock.url("/mcp")
    }

    pub(crate) async fn login(&self, flags: &[&str]) -> Output {
        let output =
            self.sandbox.login(&[&[&self.resource(), "--name", NAME], flags].concat()).await;
        assert_no_canary(&output);
        output
    }

    /// As the client `app`, which has [`SECRET`].
    pub(crate) async fn login_with_secret(&self, flags: &[&str]) -> Output {
        let file = self.sandbox.write("secret", SECRET);
        self.login(&[&["--client-id", "app", "--client-secret-file", &file], flags].concat()).await
    }

    pub(crate) async fn token(&self) -> String {
        self.sandbox.token(NAME).await
    }

    /// Asks for a token after a restart, which takes a renewal from what the vault holds.
    pub(crate) async fn renew(&self) -> Output {
        self.sandbox.stop_daemon().await;
        self.sandbox.run(&["token", NAME]).await
    }

    pub(crate) async fn request(&self) -> Output {
        self.sandbox.run(&["request", &self.resource()]).await
    }

    /// How many seconds the token in hand has left.
    pub(crate) async fn life_left(&self) -> u64 {
        self.sandbox.grant(NAME).await.expires_at.unwrap() - now()
    }

    #[track_caller]
    pub(crate) fn last(&self, route: &str) -> Seen {
        self.mock.requests(route).pop().expect(route)
    }

    /// A parameter of each request to `route`, with `-` where it is absent.
    pub(crate) fn sent(&self, route: &str, name: &str) -> Vec<String> {
        let requests = self.mock.requests(route);
        requests.iter().map(|seen| seen.param(name).unwrap_or("-".into())).collect()
    }

    /// The same for each page that the browser opened, which leaves out the daemon's own probes.
    pub(crate) fn asked(&self, name: &str) -> Vec<String> {
        let visits = self.sandbox.browser_visits();
        visits.iter().map(|url| query_param(url, name).unwrap_or("-".into())).collect()
    }

    pub(crate) fn count(&self, route: &str) -> usize {
        self.mock.requests(route).len()
    }

    /// Serves the usual resource metadata with these fields changed.
    pub(crate) fn change_resource(&self, changes: Value) {
        let usual =
            json!({ "resource": self.resource(), "authorization_servers": [self.mock.url("")] });
        self.mock.json(RESOURCE_METADATA, merged(usual, changes));
    }

    /// Answers a route with these in turn, and with the last from then on.
    pub(crate) fn script(&self, route: &str, answers: &[(u16, Value)]) {
        let answers = Mutex::new(answers.to_vec());
        self.mock.on(route, move |_| {
            let mut answers = answers.lock().unwrap();
            let (status, body) =
                if answers.len() > 1 { answers.remove(0) } else { answers[0].clone() };
            answer(status, body)
        });
    }

    /// Checks all that the user can look at or share, and the files of the daemon.
    pub(crate) async fn assert_no_leak(&self) {
        for args in [&["status", "--json"][..], &["status", NAME], &["log"], &["doctor", NAME]] {
            assert_no_canary(&self.sandbox.run(args).await);
        }
        let config = self.sandbox.broker_home().config();
        for file in self.sandbox.files().iter().filter(|file| **file != config) {
            // Windows lets nobody read the lock.
            let bytes = fs::read(file).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&bytes).contains(CANARY), "{file:?}");
        }
    }
}

#[track_caller]
pub(crate) fn assert_no_canary(output: &Output) {
    assert!(!output.stdout.contains(CANARY) && !output.stderr.contains(CANARY), "{output:?}");
}

/// A text goes as it is, and anything else as JSON.
pub(crate) fn answer(status: u16, body: Value) -> Response {
    let status = StatusCode::from_u16(status).unwrap();
    match body {
        Value::String(text) => (status, text).into_response(),
        body => (status, Json(body)).into_response(),
    }
}

pub(crate) fn challenge(status: u16, value: &str) -> Response {
    ([(WWW_AUTHENTICATE, value)], answer(status, json!(""))).into_response()
}

pub(crate) fn error(code: &str) -> Value {
    json!({ "error": code })
}

/// An ordinary token answer with these fields changed. `null` removes one.
pub(crate) fn tokens(changes: Value) -> Value {
    let usual = json!({
        "access_token": "access-canary",
        "refresh_token": "refresh-canary",
        "token_type": "Bearer",
        "expires_in": 3600,
    });
    merged(usual, changes)
}

/// The metadata of a server whose endpoints are `/authorize`, `/token` and `/register` at `base`.
pub(crate) fn server_metadata(issuer: &str, base: &str, changes: Value) -> Value {
    let usual = json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{base}/authorize"),
        "token_endpoint": format!("{base}/token"),
        "registration_endpoint": format!("{base}/register"),
        "code_challenge_methods_supported": ["S256"],
    });
    merged(usual, changes)
}

pub(crate) fn merged(mut object: Value, changes: Value) -> Value {
    let fields = object.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    object
}

/// A JWT with a made-up signature.
pub(crate) fn jwt(claims: Value) -> String {
    let [header, claims] = [json!({ "alg": "RS256" }), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    format!("{header}.{claims}.{CANARY}")
}

/// The header and the claims.
pub(crate) fn jwt_parts(jwt: &str) -> [Value; 2] {
    let part = |at| BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(at).unwrap()).unwrap();
    [0, 1].map(|at| serde_json::from_slice(&part(at)).unwrap())
}

pub(crate) fn query_param(url: &str, name: &str) -> Option<String> {
    let url = url::Url::parse(url).unwrap();
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}

/// Where a server that approves the authorization request at `url` sends the browser.
pub(crate) fn approval(url: &str) -> String {
    let [uri, state] = ["redirect_uri", "state"].map(|name| query_param(url, name).unwrap());
    format!("{uri}?code=code-{CANARY}&state={state}")
}

pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}
