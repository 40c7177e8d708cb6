//! Signs our own JWTs, and reads others' for hints. Nothing read here grants anything, so no
//! signature is checked.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use broker_proto::Secret;
use broker_proto::text::excerpt;
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::document::Document;

/// Who logged in, as far as the tokens tell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct User {
    pub(crate) subject: String,
    pub(crate) label: String,
}

impl User {
    pub(super) fn from_claims(claims: &Document) -> Option<Self> {
        let subject = excerpt(&claims.identifier("sub")?);
        let label = claims.first_text(&["email", "preferred_username", "upn", "name"]);
        Some(Self { label: label.map_or_else(|| subject.clone(), excerpt), subject })
    }
}

pub(super) fn claims(token: &str) -> Option<Document> {
    let payload = token.split('.').nth(1)?.trim_end_matches('=');
    Document::from_json(&BASE64_URL_SAFE_NO_PAD.decode(payload).ok()?)
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum KeyError {
    #[error("it is not an unencrypted PEM private key")]
    NotPem,
    #[error("it is not an RSA key of 2048 to 4096 bits, or a P-256, P-384 or Ed25519 key")]
    Unsupported,
    #[error("signing failed")]
    Signing,
}

/// A private key, and the algorithm that follows from it.
pub(crate) struct SigningKey {
    signer: Box<dyn rustls::sign::Signer>,
    algorithm: Algorithm,
}

/// The scheme, its name in JOSE, and the width of each ECDSA number.
type Algorithm = (SignatureScheme, &'static str, Option<usize>);

const ALGORITHMS: [Algorithm; 4] = [
    (SignatureScheme::ECDSA_NISTP256_SHA256, "ES256", Some(32)),
    (SignatureScheme::ECDSA_NISTP384_SHA384, "ES384", Some(48)),
    (SignatureScheme::ED25519, "EdDSA", None),
    (SignatureScheme::RSA_PKCS1_SHA256, "RS256", None),
];

impl SigningKey {
    pub(crate) fn from_pem(pem: &Secret) -> Result<Self, KeyError> {
        Self::from_der(
            &PrivateKeyDer::from_pem_slice(pem.expose().as_bytes())
                .map_err(|_| KeyError::NotPem)?,
        )
    }

    /// TLS already links a loader for every common key format, so no second library is needed.
    pub(super) fn from_der(der: &PrivateKeyDer<'_>) -> Result<Self, KeyError> {
        let key = rustls::crypto::ring::sign::any_supported_type(der)
            .map_err(|_| KeyError::Unsupported)?;
        let with = |algorithm: Algorithm| {
            Some(Self { signer: key.choose_scheme(&[algorithm.0])?, algorithm })
        };
        ALGORITHMS.into_iter().find_map(with).ok_or(KeyError::Unsupported)
    }

    /// `header` is an object, to which `alg` is added.
    pub(super) fn sign(&self, mut header: Value, claims: &Value) -> Result<Secret, KeyError> {
        let (_, name, width) = self.algorithm;
        header["alg"] = name.into();
        let signed =
            [&header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = self.signer.sign(signed.as_bytes()).map_err(|_| KeyError::Signing)?;
        let signature = match width {
            Some(width) => fixed_width(&signature, width).ok_or(KeyError::Signing)?,
            None => signature,
        };
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)).into())
    }
}

/// TLS writes an ECDSA signature as a DER sequence of two integers, and JOSE as the two side by
/// side. At these sizes every DER length is one byte.
fn fixed_width(der: &[u8], width: usize) -> Option<Vec<u8>> {
    let (mut rest, mut fixed) = (der.get(2..)?, Vec::new());
    for _ in 0..2 {
        let (number, after) = rest.get(2..)?.split_at_checked(usize::from(*rest.get(1)?))?;
        let number = &number[number.len().saturating_sub(width)..];
        fixed.extend(std::iter::repeat_n(0, width - number.len()).chain(number.iter().copied()));
        rest = after;
    }
    Some(fixed)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use ring::rand::SystemRandom;
    use ring::signature::{self, EcdsaKeyPair, KeyPair, UnparsedPublicKey};
    use serde_json::json;

    use super::*;

    #[test]
    fn ecdsa_signatures_verify_in_the_fixed_form_even_with_short_numbers() {
        let (random, algorithm) =
            (SystemRandom::new(), &signature::ECDSA_P256_SHA256_FIXED_SIGNING);
        let der = EcdsaKeyPair::generate_pkcs8(algorithm, &random).unwrap();
        let pair = EcdsaKeyPair::from_pkcs8(algorithm, der.as_ref(), &random).unwrap();
        let public = UnparsedPublicKey::new(&signature::ECDSA_P256_SHA256_FIXED, pair.public_key());
        let key = SigningKey::from_der(&PrivateKeyDer::Pkcs8(der.as_ref().into())).unwrap();
        let jwt = key.sign(json!({}), &json!({"sub": "me"})).unwrap();
        let (signed, signature) = jwt.expose().rsplit_once('.').unwrap();
        public
            .verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap())
            .unwrap();
        assert_eq!(claims(jwt.expose()).unwrap().text("sub"), Some("me"));
        assert_eq!(fixed_width(&[0x30, 8, 2, 1, 7, 2, 3, 0, 0x80, 9], 2).unwrap(), [0, 7, 0x80, 9]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_users_label_is_printable_whatever_the_claims(name in ".{1,400}") {
            let payload = json!({"sub": 7, "name": name}).to_string();
            let payload = BASE64_URL_SAFE_NO_PAD.encode(payload);
            let user = User::from_claims(&claims(&format!("e30.{payload}.x")).unwrap()).unwrap();
            prop_assert!(!user.label.contains(char::is_control) && user.subject == "7");
        }
    }
}
