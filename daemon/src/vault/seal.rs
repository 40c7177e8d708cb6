//! The bytes of one record: a header line, a random nonce, and XChaCha20-Poly1305.

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use zeroize::Zeroizing;

use super::key::Key;
use crate::digest::random_bytes;

const MAGIC: &str = "oauth-broker vault ";
const VERSION: u32 = 1;
const NONCE_BYTES: usize = 24;

/// Why a record cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("it is damaged, cut short, or not this grant's file")]
    Damaged,
    #[error("it has format {0}, from a newer version of oauth-broker")]
    Newer(u32),
    #[error("{0}")]
    Io(#[from] std::io::Error),
}

#[derive(Clone)]
pub(super) struct Sealer(XChaCha20Poly1305);

impl Sealer {
    pub(super) fn new(key: &Key) -> Self {
        Self(XChaCha20Poly1305::new((&**key).into()))
    }

    /// The grant's id is authenticated, so a record opens under no other grant's file name.
    pub(super) fn seal(&self, id: &str, record: &[u8]) -> Vec<u8> {
        let header = format!("{MAGIC}{VERSION}\n");
        let nonce = random_bytes::<NONCE_BYTES>();
        let payload = Payload { msg: record, aad: &[header.as_bytes(), id.as_bytes()].concat() };
        let sealed = self
            .0
            .encrypt((&nonce).into(), payload)
            .expect("a record is far below the cipher's limit");
        [header.as_bytes(), &nonce, &sealed].concat()
    }

    pub(super) fn open(&self, id: &str, file: &[u8]) -> Result<Zeroizing<Vec<u8>>, Unreadable> {
        let (header, rest) =
            file.split_at(memchr::memchr(b'\n', file).ok_or(Unreadable::Damaged)? + 1);
        let version = str::from_utf8(header)
            .ok()
            .and_then(|line| line.strip_prefix(MAGIC)?.trim_end().parse().ok());
        if let Some(newer) = version.filter(|version| *version > VERSION) {
            return Err(Unreadable::Newer(newer));
        }
        let (nonce, sealed) = rest.split_first_chunk::<NONCE_BYTES>().ok_or(Unreadable::Damaged)?;
        let payload = Payload { msg: sealed, aad: &[header, id.as_bytes()].concat() };
        self.0.decrypt(nonce.into(), payload).map(Zeroizing::new).map_err(|_| Unreadable::Damaged)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sealer(byte: u8) -> Sealer {
        Sealer::new(&Key::new([byte; 32]))
    }

    #[test]
    fn a_record_opens_only_with_its_key_and_id() {
        let file = sealer(1).seal("a", b"record");
        assert_eq!(*sealer(1).open("a", &file).unwrap(), b"record");
        assert!(matches!(sealer(2).open("a", &file), Err(Unreadable::Damaged)));
        assert!(matches!(sealer(1).open("b", &file), Err(Unreadable::Damaged)));
    }

    #[test]
    fn a_newer_format_is_told_from_damage() {
        assert!(matches!(
            sealer(1).open("a", b"oauth-broker vault 2\nanything"),
            Err(Unreadable::Newer(2))
        ));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_changed_or_shortened_file_opens(at: prop::sample::Index, flip in 1u8.., cut: bool) {
            let mut file = sealer(1).seal("a", b"record");
            let at = at.index(file.len());
            if cut { file.truncate(at) } else { file[at] ^= flip }
            prop_assert!(sealer(1).open("a", &file).is_err());
        }
    }
}
