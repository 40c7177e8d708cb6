//! Lists of scopes.

use std::collections::HashSet;

use broker_proto::text::excerpt;
use broker_proto::{ApiError, ErrorCode};

pub(crate) const OFFLINE_ACCESS: &str = "offline_access";
pub(crate) const OPENID: &str = "openid";

const MAX_SCOPES: usize = 1024;
const MAX_SCOPE_BYTES: usize = 1024;

/// The scopes in a server's text, which some servers separate with commas. What cannot be a scope
/// is left out.
pub(crate) fn from_server<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut scopes = union([words(texts).filter(|word| is_scope(word)).collect::<Vec<_>>()]);
    scopes.truncate(MAX_SCOPES);
    scopes
}

/// The scopes that a caller gave, each of which may itself be a list.
pub(crate) fn from_caller(texts: &[String]) -> Result<Vec<String>, ApiError> {
    let scopes = union([words(texts.iter().map(String::as_str)).collect::<Vec<_>>()]);
    match scopes.iter().find(|scope| !is_scope(scope)) {
        Some(bad) => Err(ApiError::new(
            ErrorCode::BadRequest,
            format_args!("`{}` is not a scope", excerpt(bad)),
        )),
        None if scopes.len() > MAX_SCOPES => Err(ApiError::new(
            ErrorCode::BadRequest,
            format_args!("there are more than {MAX_SCOPES} scopes"),
        )),
        None => Ok(scopes),
    }
}

/// Each scope once, in the order of first mention.
pub(crate) fn union<L: IntoIterator<Item: AsRef<str>>>(
    lists: impl IntoIterator<Item = L>,
) -> Vec<String> {
    let mut seen = HashSet::new();
    lists
        .into_iter()
        .flatten()
        .map(|scope| scope.as_ref().to_owned())
        .filter(|scope| seen.insert(scope.clone()))
        .collect()
}

fn words<'a>(texts: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    texts
        .into_iter()
        .flat_map(|text| text.split(|c: char| c.is_whitespace() || c == ','))
        .filter(|word| !word.is_empty())
}

/// RFC 6749, section 3.3.
fn is_scope(word: &str) -> bool {
    word.len() <= MAX_SCOPE_BYTES
        && word.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_and_commas_both_separate() {
        assert_eq!(from_server(["a, b  c", "a \x1b[2J"]), ["a", "b", "c"]);
        assert_eq!(from_caller(&[" a b\r\n".into(), "b".into()]).unwrap(), ["a", "b"]);
        assert!(from_caller(&["a\"b".into()]).is_err());
    }
}
