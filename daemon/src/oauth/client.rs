//! The OAuth client that a grant acts as, and how it proves that.

use base64::prelude::{BASE64_STANDARD, Engine};
use broker_proto::Secret;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::jwt::{KeyError, SigningKey};
use super::metadata::ServerMetadata;
use crate::clock::Moment;
use crate::digest::random_id;

pub(super) const SECRET_POST: &str = "client_secret_post";
pub(super) const SECRET_BASIC: &str = "client_secret_basic";
const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const ASSERTION_LIFETIME_SECS: u64 = 300;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Client {
    pub(crate) id: String,
    pub(crate) credential: Credential,
}

/// One method per request: some servers refuse a request that uses two.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "method", content = "secret", rename_all = "snake_case")]
pub(crate) enum Credential {
    None,
    Post(Secret),
    Basic(Secret),
    /// PEM.
    PrivateKey(Secret),
}

impl Credential {
    /// The body before Basic, whose encoding servers disagree about. Basic where nothing is listed,
    /// as RFC 8414 has it.
    pub(crate) fn for_secret(secret: Secret, server: &ServerMetadata) -> Self {
        let in_body = server.offers_auth_method(SECRET_POST)
            || (server.offers_auth_method("none") && !server.offers_auth_method(SECRET_BASIC));
        if in_body { Self::Post(secret) } else { Self::Basic(secret) }
    }
}

/// What a request carries to say who the client is.
#[derive(Default)]
pub(super) struct Proof {
    pub(super) fields: Vec<(&'static str, Secret)>,
    pub(super) authorization: Option<Secret>,
}

impl Client {
    pub(super) fn prove(&self, audience: &str) -> Result<Proof, KeyError> {
        let mut fields = vec![("client_id", Secret::from(self.id.as_str()))];
        match &self.credential {
            Credential::None => {}
            Credential::Post(secret) => fields.push(("client_secret", secret.clone())),
            Credential::Basic(secret) => {
                // RFC 6749, section 2.3.1: both parts are form-encoded first. Many servers do not
                // decode them, and `~`, which generated secrets hold, reads the same either way.
                let encoded = |text: &str| {
                    url::form_urlencoded::byte_serialize(text.as_bytes())
                        .collect::<String>()
                        .replace("%7E", "~")
                };
                let pair =
                    Secret::from(format!("{}:{}", encoded(&self.id), encoded(secret.expose())));
                let authorization =
                    Some(format!("Basic {}", BASE64_STANDARD.encode(pair.expose())).into());
                return Ok(Proof { fields: Vec::new(), authorization });
            }
            Credential::PrivateKey(pem) => {
                let now = Moment::now().timestamp();
                let claims = json!({
                    "iss": self.id,
                    "sub": self.id,
                    "aud": audience,
                    "jti": random_id(),
                    "iat": now,
                    "exp": now + ASSERTION_LIFETIME_SECS,
                });
                let assertion = SigningKey::from_pem(pem)?.sign(json!({"typ": "JWT"}), &claims)?;
                fields.extend([
                    ("client_assertion_type", ASSERTION_TYPE.into()),
                    ("client_assertion", assertion),
                ]);
            }
        }
        Ok(Proof { fields, authorization: None })
    }

    /// The same client, with its secret moved between the body and Basic.
    pub(super) fn with_other_method(&self) -> Option<Self> {
        let credential = match &self.credential {
            Credential::Post(secret) => Credential::Basic(secret.clone()),
            Credential::Basic(secret) => Credential::Post(secret.clone()),
            Credential::None | Credential::PrivateKey(_) => return None,
        };
        Some(Self { id: self.id.clone(), credential })
    }

    pub(super) fn secret(&self) -> Option<&Secret> {
        match &self.credential {
            Credential::Post(secret) | Credential::Basic(secret) => Some(secret),
            Credential::None | Credential::PrivateKey(_) => None,
        }
    }
}
