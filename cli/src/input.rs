//! Secrets and request bodies come from files or stdin, never from arguments.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use broker_client::Secret;

use crate::failure::Failure;

/// Above the largest token that the daemon accepts from a server.
const MAX_SECRET_BYTES: usize = 256 * 1024;

/// Reads a file, or stdin for `-`.
pub(crate) fn read_bytes(path: &Path, limit: usize) -> Result<Vec<u8>, Failure> {
    let unreadable =
        |error| Failure::usage(format_args!("cannot read {}: {error}", describe(path)));
    let source: Box<dyn Read> = match path.as_os_str() == "-" {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).map_err(unreadable)?),
    };
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > limit {
        return Err(Failure::usage(format_args!(
            "{} is larger than {} KiB",
            describe(path),
            limit >> 10
        )));
    }
    Ok(bytes)
}

/// Reads a secret without the byte order mark and white space that editors add around it.
pub(crate) fn read_secret(path: &Path) -> Result<Secret, Failure> {
    let text = String::from_utf8(read_bytes(path, MAX_SECRET_BYTES)?)
        .ok()
        .filter(|text| !text.contains('\0'));
    let text = Secret::from(
        text.ok_or_else(|| Failure::usage(format_args!("{} is not UTF-8 text", describe(path))))?,
    );
    match text.expose().trim_start_matches('\u{feff}').trim() {
        "" => Err(Failure::usage(format_args!("{} is empty", describe(path)))),
        secret => Ok(secret.into()),
    }
}

/// The daemon runs in another folder, so it is given whole paths.
pub(crate) fn absolute(path: &Path) -> Result<String, Failure> {
    let unusable =
        |cause: &dyn std::fmt::Display| Failure::usage(format_args!("{}: {cause}", path.display()));
    let whole = std::path::absolute(path).map_err(|error| unusable(&error))?;
    whole.into_os_string().into_string().map_err(|_| unusable(&"the path is not UTF-8"))
}

fn describe(path: &Path) -> String {
    if path.as_os_str() == "-" { "stdin".into() } else { path.display().to_string() }
}
