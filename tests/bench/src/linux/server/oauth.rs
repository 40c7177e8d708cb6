//! The authorization server. It takes any client and any code, and each refresh token once.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use url::form_urlencoded;

use super::{Answer, Connection, Server};

pub(super) const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

#[derive(Default)]
pub(crate) struct Ledger {
    access_tokens: HashSet<String>,
    /// Each with the access token that dies when it is spent.
    refresh_tokens: HashMap<String, String>,
    pub(crate) logins: usize,
    pub(crate) refreshes: usize,
    /// Spent in the token endpoint.
    pub(crate) busy: Duration,
}

pub(super) fn answer(server: &Server, request: &Connection) -> Answer {
    let (origin, (_, path)) = (server.origin(), request.route());
    if let Some(resource) = path.strip_prefix(RESOURCE_METADATA) {
        let resource = format!("{origin}{resource}");
        return Answer::json(
            200,
            &json!({"resource": resource, "authorization_servers": [origin]}),
        );
    }
    match path {
        "/.well-known/oauth-authorization-server" | "/.well-known/openid-configuration" => {
            Answer::json(200, &metadata(origin))
        }
        "/register" => {
            let mut client: Value = serde_json::from_slice(&request.body).unwrap();
            client["client_id"] = random_token().into();
            Answer::json(201, &client)
        }
        "/token" => {
            let (start, mut ledger) = (Instant::now(), server.ledger());
            let answer = ledger.grant(&request.body);
            ledger.busy += start.elapsed();
            answer
        }
        _ => Answer::empty(404),
    }
}

fn metadata(origin: &str) -> Value {
    json!({
        "issuer": origin,
        "authorization_endpoint": format!("{origin}/authorize"),
        "token_endpoint": format!("{origin}/token"),
        "registration_endpoint": format!("{origin}/register"),
        "jwks_uri": format!("{origin}/jwks"),
        "scopes_supported": ["openid", "offline_access"],
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
    })
}

impl Ledger {
    pub(crate) fn accepts(&self, token: &str) -> bool {
        self.access_tokens.contains(token)
    }

    /// A new access token and its refresh token.
    pub(crate) fn issue(&mut self) -> (String, String) {
        let (access, refresh) = (random_token(), random_token());
        self.access_tokens.insert(access.clone());
        self.refresh_tokens.insert(refresh.clone(), access.clone());
        (access, refresh)
    }

    fn grant(&mut self, form: &[u8]) -> Answer {
        match form_urlencoded::parse(form).find(|(name, _)| name == "refresh_token") {
            None => self.logins += 1,
            Some((_, spent)) => {
                let Some(old) = self.refresh_tokens.remove(&*spent) else {
                    return Answer::json(400, &json!({"error": "invalid_grant"}));
                };
                self.access_tokens.remove(&old);
                self.refreshes += 1;
            }
        }
        let (access, refresh) = self.issue();
        let tokens = json!({
            "access_token": access,
            "refresh_token": refresh,
            "token_type": "Bearer",
            "expires_in": 3600,
        });
        Answer::json(200, &tokens)
    }
}

fn random_token() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(43).collect()
}
