//! Random values and short digests.

use std::fmt::Write;

use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};

pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the system gives random bytes");
    bytes
}

/// 128 random bits, in hex.
pub(crate) fn random_id() -> String {
    hex(&random_bytes::<16>())
}

/// 128 bits of SHA-256, in hex. It names a value without revealing it.
pub(crate) fn fingerprint(value: impl AsRef<[u8]>) -> String {
    hex(&digest(&SHA256, value.as_ref()).as_ref()[..16])
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::with_capacity(bytes.len() * 2), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}
