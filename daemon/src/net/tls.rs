//! Whom TLS trusts: the system's authorities, and those in extra files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;

use crate::config::read_ca_file;

/// Extra CA files, each with its time of change, so that a changed file is read again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Trust(Vec<(PathBuf, Option<SystemTime>)>);

impl Trust {
    pub(super) fn new(files: Vec<PathBuf>) -> Self {
        let stamped = |file: PathBuf| {
            let changed = file.metadata().and_then(|file| file.modified()).ok();
            (file, changed)
        };
        Self(files.into_iter().map(stamped).collect())
    }

    /// Blocks while it reads the system's authorities.
    pub(super) fn load(&self) -> Result<ClientConfig, String> {
        let mut extra = Vec::new();
        for (file, _) in &self.0 {
            extra.extend(read_ca_file(file)?);
        }
        let builder = builder()?;
        let verifier = Verifier::new_with_extra_roots(extra, builder.crypto_provider().clone());
        let verifier = verifier
            .map_err(|error| format!("no certificate authorities could be loaded: {error}"))?;
        Ok(builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth())
    }
}

/// For plain http, which then does not wait for the system's authorities to be read.
pub(super) fn trusting_nobody() -> Result<ClientConfig, String> {
    Ok(builder()?.with_root_certificates(RootCertStore::empty()).with_no_client_auth())
}

fn builder() -> Result<rustls::ConfigBuilder<ClientConfig, rustls::WantsVerifier>, String> {
    #[expect(
        deprecated,
        reason = "the other provider has post-quantum key exchange, but builds several times more \
                  slowly and gathers entropy at start-up"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())
}
