//! Proofs of possession (RFC 9449). The key lives in the grant's record and never leaves the
//! daemon.

use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use broker_proto::Secret;
use http::{HeaderMap, HeaderValue, Method};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::{Position, Url};
use zeroize::Zeroizing;

use super::jwt::{KeyError, SigningKey};
use crate::clock::Moment;
use crate::digest::random_id;

/// Who a proof is for. Each keeps its own nonce.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Party {
    AuthorizationServer,
    Resource,
}

/// A P-256 key, in base64url.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DpopKey {
    pkcs8: Secret,
    x: String,
    y: String,
    #[serde(skip)]
    nonces: Arc<Mutex<[Option<String>; 2]>>,
}

impl DpopKey {
    pub(crate) fn generate() -> Result<Self, KeyError> {
        let (algorithm, random) = (&ECDSA_P256_SHA256_FIXED_SIGNING, SystemRandom::new());
        let pkcs8 =
            EcdsaKeyPair::generate_pkcs8(algorithm, &random).map_err(|_| KeyError::Signing)?;
        let pair = EcdsaKeyPair::from_pkcs8(algorithm, pkcs8.as_ref(), &random)
            .map_err(|_| KeyError::Signing)?;
        // An uncompressed point: one marker byte, then both coordinates.
        let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
        Ok(Self {
            pkcs8: BASE64.encode(pkcs8).into(),
            x: BASE64.encode(x),
            y: BASE64.encode(y),
            nonces: Arc::default(),
        })
    }

    /// RFC 7638, which binds an authorization code to this key.
    pub(crate) fn thumbprint(&self) -> String {
        hash(&format!(r#"{{"crv":"P-256","kty":"EC","x":"{}","y":"{}"}}"#, self.x, self.y))
    }

    /// The value of the `DPoP` header for one request.
    pub(crate) fn proof(
        &self,
        party: Party,
        method: &Method,
        url: &Url,
        access_token: Option<&Secret>,
    ) -> Result<HeaderValue, KeyError> {
        let jwk = json!({"kty": "EC", "crv": "P-256", "x": self.x, "y": self.y});
        let header = json!({"typ": "dpop+jwt", "jwk": jwk});
        let mut claims = json!({
            "jti": random_id(),
            "htm": method.as_str(),
            "htu": &url[..Position::AfterPath],
            "iat": Moment::now().timestamp(),
        });
        if let Some(token) = access_token {
            claims["ath"] = hash(token.expose()).into();
        }
        if let Some(nonce) = &self.nonces.lock()[party as usize] {
            claims["nonce"] = nonce.as_str().into();
        }
        let der =
            Zeroizing::new(BASE64.decode(self.pkcs8.expose()).map_err(|_| KeyError::Unsupported)?);
        let proof = SigningKey::from_der(&PrivateKeyDer::Pkcs8(der.as_slice().into()))?
            .sign(header, &claims)?;
        proof.expose().parse().map_err(|_| KeyError::Signing)
    }

    /// Keeps the nonce that any answer may bring. Returns whether there was one.
    pub(crate) fn note_nonce(&self, party: Party, headers: &HeaderMap) -> bool {
        let Some(nonce) = headers.get("dpop-nonce").and_then(|nonce| nonce.to_str().ok()) else {
            return false;
        };
        self.nonces.lock()[party as usize] = Some(nonce.to_owned());
        true
    }
}

fn hash(text: &str) -> String {
    BASE64.encode(digest(&SHA256, text.as_bytes()))
}
