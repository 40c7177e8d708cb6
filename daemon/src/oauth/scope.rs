//! Lists of scopes.

use std::collections::HashSet;

use broker_proto::text::excerpt;
use broker_proto::{ApiError, ErrorCode};

pub(crate) const OFFLINE_ACCESS: &str = "offline_access";
pub(crate) const OPENID: &str = "openid";
/// Many servers leave these out of their list although they act on them.
pub(crate) const OFTEN_UNLISTED: [&str; 4] = [OFFLINE_ACCESS, OPENID, "profile", "email"];

const MAX_SCOPES: usize = 1024;
const MAX_SCOPE_BYTES: usize = 1024;
/// Google grants `email` and `profile` under names that start like this.
const GOOGLE_PREFIX: &str = "https://www.googleapis.com/auth/userinfo.";

/// The scopes in a server's text. What cannot be a scope is left out.
pub(super) fn from_server<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut scopes = union([words(texts).filter(|word| is_scope(word))]);
    scopes.truncate(MAX_SCOPES);
    scopes
}

/// The scopes that a token answer grants. Some servers separate them with commas, but a scope may
/// also have a comma in it, so a word that was asked for stays whole.
pub(super) fn from_token_answer(texts: &[String], asked: &[String]) -> Vec<String> {
    let is_asked: HashSet<&str> = asked.iter().map(String::as_str).collect();
    let mut listed = Vec::new();
    for word in words(texts.iter().map(String::as_str)) {
        if is_asked.contains(word) {
            listed.push(word);
        } else {
            listed.extend(word.split(','));
        }
    }
    let is_listed: HashSet<&str> = listed.iter().copied().collect();
    let is_respelled = |scope: &&str| {
        scope.split(',').all(|part| is_listed.contains(part))
            || is_listed.contains(format!("{GOOGLE_PREFIX}{scope}").as_str())
    };
    listed.extend(asked.iter().map(String::as_str).filter(is_respelled));
    from_server(listed)
}

/// The scopes that a caller gave, each of which may itself be a list.
pub(crate) fn from_caller(texts: &[String]) -> Result<Vec<String>, ApiError> {
    let scopes = union([words(texts.iter().map(String::as_str))]);
    if let Some(bad) = scopes.iter().find(|scope| !is_scope(scope)) {
        let message = format!("`{}` is not a scope", excerpt(bad));
        return Err(ApiError::new(ErrorCode::BadRequest, message));
    }
    if scopes.len() > MAX_SCOPES {
        let message = format!("there are more than {MAX_SCOPES} scopes");
        return Err(ApiError::new(ErrorCode::BadRequest, message));
    }
    Ok(scopes)
}

/// Whether a scope that `granted` does not list may have been granted all the same. Entra expands
/// `.default`, and may list a scope in another case, or with or without its resource before it.
pub(crate) fn may_be_among(scope: &str, granted: &[String]) -> bool {
    fn name(scope: &str) -> &str {
        scope.rsplit('/').next().unwrap_or(scope)
    }
    OFTEN_UNLISTED.contains(&scope)
        || name(scope) == ".default"
        || granted.iter().any(|granted| name(granted).eq_ignore_ascii_case(name(scope)))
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
        .flat_map(str::split_whitespace)
        .map(|word| word.trim_matches(','))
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
    fn spaces_separate_with_or_without_a_comma() {
        assert_eq!(from_server(["a, b  c", "a \x1b[2J"]), ["a", "b", "c"]);
        assert_eq!(from_caller(&[" a b\r\n".into(), "b".into()]).unwrap(), ["a", "b"]);
        assert!(from_caller(&["a\"b".into()]).is_err());
    }

    #[test]
    fn a_token_answer_is_read_in_the_light_of_what_was_asked() {
        let granted = |text: &str, asked: &str| from_token_answer(&[text.into()], &[asked.into()]);
        assert_eq!(granted("a,b c", "a"), ["a", "b", "c"]);
        assert_eq!(granted("a,b c", "a,b"), ["a,b", "c"]);
        assert_eq!(granted("b,a", "a,b"), ["b", "a", "a,b"]);
        assert_eq!(granted("a", "a,b"), ["a"]);
        assert_eq!(granted(&"a,b,".repeat(MAX_SCOPE_BYTES), "a"), ["a", "b"]);
    }
}
