//! `config.toml`. It is read again whenever it changes, so no setting needs a restart.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use broker_proto::{ApiError, ErrorCode, KeyPlace, Secret};
use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Deserializer, de};

use crate::platform;

const MAX_BYTES: u64 = 64 * 1024;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) on_login_required: Option<Hook>,
    pub(crate) vault: VaultConfig,
    pub(crate) network: NetworkConfig,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, headed [vault]")]
pub(crate) struct VaultConfig {
    /// Where a new key goes. An existing one moves only by `brokerctl vault move`.
    #[serde(deserialize_with = "key_place")]
    pub(crate) key: Option<KeyPlace>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, headed [network]")]
pub(crate) struct NetworkConfig {
    /// Empty means no proxy, whatever the shell or the system says.
    #[serde(deserialize_with = "proxy")]
    pub(crate) proxy: Option<Secret>,
    pub(crate) no_proxy: Option<OneOrMany>,
    pub(crate) ca_files: Option<OneOrMany>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub(crate) enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    pub(crate) fn as_slice(&self) -> &[String] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Many(many) => many,
        }
    }
}

/// A line for the shell, or a program and its arguments.
#[derive(Debug, Deserialize)]
pub(crate) struct Hook(OneOrMany);

impl Hook {
    pub(crate) fn words(&self) -> Vec<String> {
        match &self.0 {
            OneOrMany::One(line) => platform::shell_command(line),
            OneOrMany::Many(words) => words.clone(),
        }
    }
}

pub(crate) struct ConfigFile {
    path: PathBuf,
    cache: Mutex<Cache>,
}

struct Cache {
    /// The file's time and length when it was read. `None` stands for no file.
    stamp: Option<(SystemTime, u64)>,
    latest: Result<Arc<Config>, ApiError>,
    last_good: Option<Arc<Config>>,
}

impl ConfigFile {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self {
            path,
            cache: Mutex::new(Cache { stamp: None, latest: Ok(Arc::default()), last_good: None }),
        }
    }

    /// The file as it is now, or its mistake, which may be in a CA file that it names.
    pub(crate) fn current(&self) -> Result<Arc<Config>, ApiError> {
        let config = self.parsed()?;
        for file in self.ca_files(&config) {
            read_ca_file(&file).map_err(|cause| mistake(&self.path, &format!(": {cause}")))?;
        }
        Ok(config)
    }

    /// The last settings that had no mistake, so that a typing error stops no working login.
    pub(crate) fn working(&self) -> Result<Arc<Config>, ApiError> {
        self.parsed().or_else(|mistake| self.cache.lock().last_good.clone().ok_or(mistake))
    }

    pub(crate) fn ca_files(&self, config: &Config) -> Vec<PathBuf> {
        let Some(files) = &config.network.ca_files else { return Vec::new() };
        files.as_slice().iter().map(|file| self.resolve(file)).collect()
    }

    fn parsed(&self) -> Result<Arc<Config>, ApiError> {
        let stamp =
            fs::metadata(&self.path).and_then(|file| Ok((file.modified()?, file.len()))).ok();
        let mut cache = self.cache.lock();
        // A failed read may have been a passing one, such as a lack of descriptors.
        if cache.stamp != stamp || cache.latest.is_err() {
            cache.stamp = stamp;
            cache.latest = read(&self.path).map(Arc::new);
        }
        let config = cache.latest.clone()?;
        cache.last_good = Some(config.clone());
        Ok(config)
    }

    /// A path from the file: `~/` is the user's home, and a relative one starts beside the file.
    fn resolve(&self, path: &str) -> PathBuf {
        match (path.trim().strip_prefix("~/"), std::env::home_dir()) {
            (Some(below), Some(home)) => home.join(below),
            _ => self.path.with_file_name("").join(path.trim()),
        }
    }
}

pub(crate) fn read_ca_file(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let unusable = |cause: &dyn std::fmt::Display| {
        format!("the CA file {} cannot be used: {cause}", file.display())
    };
    let text = fs::read(file).map_err(|error| unusable(&error))?;
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let found = CertificateDer::pem_slice_iter(text)
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| unusable(&error))?;
    if found.is_empty() {
        return Err(unusable(&"it holds no PEM certificate"));
    }
    Ok(found)
}

/// `cause` follows the path directly.
fn mistake(path: &Path, cause: &str) -> ApiError {
    ApiError::new(ErrorCode::BadConfig, format_args!("{}{cause}", path.display()))
        .with_hint("correct the file; the daemon needs no restart")
}

fn read(path: &Path) -> Result<Config, ApiError> {
    let mut text = String::new();
    match fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text)) {
        Ok(length) if length as u64 > MAX_BYTES => {
            Err(mistake(path, &format!(" is larger than {} KiB", MAX_BYTES >> 10)))
        }
        Ok(_) => parse(&text).map_err(|cause| mistake(path, &cause)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Config::default()),
        Err(error) => Err(mistake(path, &format!(": {error}"))),
    }
}

/// The error gives the line's number and not its text, which may hold a proxy's password.
fn parse(text: &str) -> Result<Config, String> {
    toml::from_str(text).map_err(|error: toml::de::Error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start.min(text.len()))];
        let line = before.iter().filter(|byte| **byte == b'\n').count() + 1;
        let message = match error.message().rsplit_once("\", expected ") {
            Some((_quoted_value, expected)) => format!("expected {expected}"),
            None => error.message().to_owned(),
        };
        format!(", line {line}: {message}")
    })
}

fn key_place<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<KeyPlace>, D::Error> {
    let place = String::deserialize(deserializer)?.trim().to_ascii_lowercase();
    KeyPlace::deserialize(de::value::StringDeserializer::new(place)).map(Some)
}

fn proxy<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Secret>, D::Error> {
    let proxy = Secret::from(Secret::deserialize(deserializer)?.expose().trim());
    if !proxy.expose().is_empty() && !is_proxy_url(proxy.expose()) {
        return Err(de::Error::custom(
            "expected a proxy such as \"http://proxy.example.com:3128\"",
        ));
    }
    Ok(Some(proxy))
}

pub(crate) fn is_proxy_url(text: &str) -> bool {
    let anywhere = http::Uri::from_static("https://example.com");
    Matcher::builder().all(text.trim()).build_lossy().intercept(&anywhere).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let config = parse("\u{feff}[vault]\r\nkey = \" File \"\r\n").unwrap();
        assert_eq!(config.vault.key, Some(KeyPlace::File));
    }

    #[test]
    fn a_mistake_names_its_line_and_keeps_a_password_out() {
        let error = parse("[network]\n\nproxy = \"ftp://me:hunter2@proxy\"\n").unwrap_err();
        assert!(
            error.starts_with(", line 3: expected a proxy") && !error.contains("hunter2"),
            "{error}"
        );
        let error = parse("[vault]\nkye = \"file\"\n").unwrap_err();
        assert!(error.starts_with(", line 2: unknown field `kye`"), "{error}");
    }

    #[test]
    fn a_new_mistake_leaves_the_last_good_settings_working() {
        let folder = tempfile::tempdir().unwrap();
        let file = ConfigFile::new(folder.path().join("config.toml"));
        fs::write(&file.path, "[vault]\nkey = \"file\"").unwrap();
        assert!(file.current().is_ok());
        fs::write(&file.path, "[vault").unwrap();
        assert_eq!(file.current().unwrap_err().code, ErrorCode::BadConfig);
        assert_eq!(file.working().unwrap().vault.key, Some(KeyPlace::File));
    }
}
