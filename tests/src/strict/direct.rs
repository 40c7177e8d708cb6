//! An OAuth client with no broker, as each tool has its own today.

use base64::prelude::*;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::Strict;
use crate::{browser, http_client};

const VERIFIER: &str = "a-verifier-of-at-least-forty-three-characters";

/// Parameters to send in place of the right ones. An empty value leaves one out.
pub type Changes<'a> = &'a [(&'a str, &'a str)];

/// A registered client that talks to the strict server by itself. Each call returns the JSON that
/// the server sent, or `{"status": N}` when it sent none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Direct {
    pub issuer: String,
    pub resource: String,
    pub client_id: String,
}

impl Direct {
    pub const CALLBACK: &str = "http://127.0.0.1:1/callback";

    pub async fn register(server: &Strict) -> Self {
        let answer = Self::try_register(server, Self::CALLBACK).await;
        let client_id = answer["client_id"].as_str().expect("registration failed").into();
        Self { issuer: server.issuer().into(), resource: server.resource(), client_id }
    }

    pub async fn try_register(server: &Strict, callback: &str) -> Value {
        let metadata = json!({ "redirect_uris": [callback], "token_endpoint_auth_method": "none" });
        read(http_client().post(format!("{}/oauth/register", server.issuer())).json(&metadata))
            .await
    }

    /// A whole login. Returns the token answer.
    pub async fn log_in(&self) -> Value {
        self.exchange(&self.authorize(&[]).await, &[]).await
    }

    /// Returns the parameters that the callback would get: none, if there was no redirect.
    pub async fn authorize(&self, changes: Changes<'_>) -> Value {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, VERIFIER.as_bytes()));
        let own = [
            ("response_type", "code"),
            ("redirect_uri", Self::CALLBACK),
            ("scope", "mcp:read mcp:write"),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        let endpoint = format!("{}/oauth/authorize", self.issuer);
        let url = Url::parse_with_params(&endpoint, self.params(&own, changes)).unwrap();
        let end = Url::parse(&browser::redirect(url.as_str()).await).unwrap();
        end.query_pairs().filter(|_| end != url).collect()
    }

    pub async fn exchange(&self, callback: &Value, changes: Changes<'_>) -> Value {
        let own = [
            ("grant_type", "authorization_code"),
            ("code", callback["code"].as_str().unwrap()),
            ("code_verifier", VERIFIER),
            ("redirect_uri", Self::CALLBACK),
        ];
        read(self.post("token", &own, changes)).await
    }

    pub async fn refresh(&self, tokens: &Value, changes: Changes<'_>) -> Value {
        let token = tokens["refresh_token"].as_str().unwrap();
        read(self.post(
            "token",
            &[("grant_type", "refresh_token"), ("refresh_token", token)],
            changes,
        ))
        .await
    }

    pub async fn revoke(&self, token: &str) -> Value {
        read(self.post("revoke", &[("token", token)], &[])).await
    }

    fn post(
        &self,
        endpoint: &str,
        own: Changes<'_>,
        changes: Changes<'_>,
    ) -> reqwest::RequestBuilder {
        http_client()
            .post(format!("{}/oauth/{endpoint}", self.issuer))
            .form(&self.params(own, changes))
    }

    fn params<'a>(&'a self, own: Changes<'a>, changes: Changes<'a>) -> Vec<(&'a str, &'a str)> {
        let usual = [("client_id", &*self.client_id), ("resource", &*self.resource)];
        let is_kept =
            |(name, _): &&(&str, &str)| changes.iter().all(|(changed, _)| changed != name);
        let params = usual.iter().chain(own).filter(is_kept).chain(changes);
        params.filter(|(_, value)| !value.is_empty()).copied().collect()
    }
}

async fn read(request: reqwest::RequestBuilder) -> Value {
    let Ok(answer) = request.send().await else { return json!({ "status": null }) };
    let status = answer.status().as_u16();
    answer.json().await.unwrap_or_else(|_| json!({ "status": status }))
}
