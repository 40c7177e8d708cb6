//! Reads a token endpoint's answer. Nothing odd in one field may lose the tokens in the others.

use std::time::{Duration, SystemTime};

use broker_proto::Secret;

use super::document::Document;
use super::failure::{Failure, FailureKind};
use super::jwt::{self, User};
use super::scope;
use crate::net::{Answer, server_time};

/// Far above the largest real tokens, and below what a request to the daemon may hold.
const MAX_TOKEN_BYTES: usize = 256 * 1024;
const LONGEST_LIFETIME_SECS: u64 = 10 * 365 * 86_400;

/// There may be both a refresh token and a failure.
#[derive(Debug, Default)]
pub(crate) struct Reply {
    pub(crate) tokens: Tokens,
    /// Absent only when `tokens` has an access token.
    pub(crate) failure: Option<Failure>,
}

#[derive(Debug, Default)]
pub(crate) struct Tokens {
    pub(crate) access: Option<Issued>,
    pub(crate) identity: Option<Issued>,
    /// Absent means unchanged, as for `scopes`.
    pub(crate) refresh_token: Option<Secret>,
    pub(crate) scopes: Option<Vec<String>>,
    pub(crate) user: Option<User>,
    /// What a token exchange says that `access` really is.
    pub(crate) issued_type: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Issued {
    pub(crate) value: Secret,
    pub(crate) lifetime: Option<Duration>,
    pub(crate) is_bound: bool,
}

impl Reply {
    /// `sent` lists the secrets in the request. `proved` says whether it had a DPoP proof.
    pub(super) fn read(answer: Answer, sent: &[&str], proved: bool) -> Self {
        let document = Document::from_json_or_form(&answer.body)
            .filter(|_| answer.cut.is_none() || answer.body.trim_ascii().ends_with(b"}"));
        let mut tokens = match &document {
            _ if !answer.status.is_success() => {
                let new = salvage(&answer.body).filter(|token| is_no_echo(token.expose(), sent));
                Tokens { refresh_token: new, ..Tokens::default() }
            }
            Some(document) => Tokens::read(document, now(&answer), proved),
            None => Tokens { refresh_token: salvage(&answer.body), ..Tokens::default() },
        };
        if tokens.access.is_some() {
            return Self { tokens, failure: None };
        }
        tokens.identity = None;
        let failure = Failure::of_answer(&answer, &document.unwrap_or_default(), sent)
            .or(answer.cut.map(Failure::from));
        let unreadable = || {
            Failure::new(FailureKind::Unknown, "the server's answer holds no usable access token")
        };
        Self { tokens, failure: Some(failure.unwrap_or_else(unreadable)) }
    }

    pub(crate) fn into_result(self) -> Result<Tokens, Failure> {
        self.failure.map_or(Ok(self.tokens), Err)
    }
}

impl From<Failure> for Reply {
    fn from(failure: Failure) -> Self {
        Self { tokens: Tokens::default(), failure: Some(failure) }
    }
}

impl Tokens {
    /// `now` is the server's time.
    fn read(outer: &Document, now: u64, proved: bool) -> Self {
        // Slack nests a user's token.
        let nested = outer.object("authed_user").filter(|_| outer.text("access_token").is_none());
        let fields = nested.as_ref().unwrap_or(outer);
        // Only printable ASCII can be put in a header, or handed to a helper, without changing it.
        let token = |name| {
            fields.text(name).map(str::trim).filter(|text| {
                !text.is_empty()
                    && text.len() <= MAX_TOKEN_BYTES
                    && text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
            })
        };
        let (access, identity) = (token("access_token"), token("id_token"));
        let [access_claims, identity_claims] = [access, identity].map(|token| jwt::claims(token?));
        let until = |end: u64| Some(end.saturating_sub(now));
        let stated = || {
            fields.seconds("expires_in").map(|seconds| {
                if seconds > LONGEST_LIFETIME_SECS && seconds > now {
                    seconds - now
                } else {
                    seconds
                }
            })
        };
        let own_lifetime = |claims: &Document| {
            Some(claims.seconds("exp")?.saturating_sub(claims.seconds("iat").unwrap_or(now)))
        };
        let access_lifetime = stated()
            .or_else(|| {
                ["expires_at", "expires_on"]
                    .iter()
                    .find_map(|name| until(fields.seconds(name)?))
                    .filter(|seconds| *seconds > 0)
            })
            .or_else(|| {
                // An end in the past more likely means that a clock is wrong.
                let claims = access_claims.as_ref()?;
                [own_lifetime(claims)?, until(claims.seconds("exp")?)?]
                    .into_iter()
                    .filter(|seconds| *seconds > 0)
                    .min()
            });
        // A server may hand back an ID token that it made earlier, so count from now.
        let identity_lifetime = identity_claims
            .as_ref()
            .and_then(|claims| Some(until(claims.seconds("exp")?)?.min(own_lifetime(claims)?)));
        let issued = |value: &str, lifetime: Option<u64>, is_bound| Issued {
            value: value.into(),
            lifetime: lifetime
                .map(|seconds| Duration::from_secs(seconds.min(LONGEST_LIFETIME_SECS))),
            is_bound,
        };
        let says_dpop =
            fields.text("token_type").is_some_and(|kind| kind.trim().eq_ignore_ascii_case("dpop"));
        let confirmation = access_claims.as_ref().and_then(|claims| claims.object("cnf"));
        let is_bound = proved && (says_dpop || confirmation.is_some_and(|key| key.has("jkt")));
        let slack_user = || {
            outer
                .object("authed_user")?
                .text("id")
                .map(broker_proto::text::excerpt)
                .map(|id| User { subject: id.clone(), label: id })
        };
        Self {
            access: access.map(|value| issued(value, access_lifetime, is_bound)),
            identity: identity.map(|value| issued(value, identity_lifetime, false)),
            refresh_token: fields
                .text("refresh_token")
                .or(outer.text("refresh_token"))
                .filter(|text| !text.trim().is_empty())
                .map(Secret::from),
            scopes: fields
                .list("scope")
                .map(scope::from_server)
                .filter(|scopes| !scopes.is_empty()),
            user: [identity_claims, access_claims]
                .iter()
                .flatten()
                .find_map(User::from_claims)
                .or_else(slack_user),
            issued_type: fields.text("issued_token_type").map(str::to_owned),
        }
    }
}

fn now(answer: &Answer) -> u64 {
    server_time(&answer.headers)
        .unwrap_or_else(SystemTime::now)
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs()
}

/// A whole refresh token from an answer that is cut short or malformed around it.
fn salvage(body: &[u8]) -> Option<Secret> {
    let after = |mark: &[u8]| memchr::memmem::find(body, mark).map(|at| &body[at + mark.len()..]);
    let in_json = || {
        let value = after(b"\"refresh_token\"")?.trim_ascii_start().strip_prefix(b":")?;
        serde_json::Deserializer::from_slice(value).into_iter::<String>().next()?.ok()
    };
    let in_form = || {
        let whole_fields = &body[..memchr::memrchr(b'&', body)?];
        Document::from_json_or_form(whole_fields)?.text("refresh_token").map(str::to_owned)
    };
    in_json().or_else(in_form).filter(|token| !token.is_empty()).map(Secret::from)
}

/// An error page may repeat the request, with the token whole, shortened or blotted out. Taking
/// that for a new token would lose the real one.
fn is_no_echo(token: &str, sent: &[&str]) -> bool {
    let is_plain =
        token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte));
    let is_blotted = token.contains("...") || token.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_plain && !is_blotted && !sent.iter().any(|secret| secret.contains(token))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::net::NetError;

    fn answer(status: u16, body: impl AsRef<[u8]>) -> Answer {
        Answer {
            status: status.try_into().unwrap(),
            headers: Default::default(),
            body: body.as_ref().to_vec().into(),
            cut: None,
        }
    }

    fn read(status: u16, body: &str) -> Reply {
        Reply::read(answer(status, body), &["old-secret"], false)
    }

    #[test]
    fn odd_optional_fields_lose_no_token() {
        for (expires_in, seconds) in [
            ("60", Some(60)),
            ("\" 60\"", Some(60)),
            ("60.5", Some(60)),
            ("0", None),
            ("-1", None),
            ("null", None),
            ("[]", None),
            ("1e300", Some(LONGEST_LIFETIME_SECS)),
        ] {
            let body = format!(
                "\u{feff}{{\"access_token\":\"a\",\"refresh_token\":\"r\",\"scope\":7,\"token_type\":null,\"expires_in\":{expires_in}}}"
            );
            let tokens = read(200, &body).into_result().unwrap();
            assert_eq!(
                tokens.access.unwrap().lifetime,
                seconds.map(Duration::from_secs),
                "{expires_in}"
            );
            assert_eq!(tokens.refresh_token, Some("r".into()));
        }
    }

    #[test]
    fn outcomes_follow_the_table_of_rotation() {
        use FailureKind::{NotSpent, Refused, Unknown};
        for (status, body, kind) in [
            (400, r#"{"error":"invalid_grant"}"#, Refused { client_unknown: false }),
            (403, r#"{"error":{"code":"INVALID_GRANT"}}"#, Refused { client_unknown: false }),
            (200, "error=bad_refresh_token", Refused { client_unknown: false }),
            (401, r#"{"error":"invalid_client"}"#, Refused { client_unknown: true }),
            (200, r#"{"ok":false,"error":"ratelimited"}"#, NotSpent),
            (429, r#"{"error":"invalid_grant"}"#, NotSpent),
            (401, "<html>", NotSpent),
            (302, "", NotSpent),
            (503, r#"{"error":"invalid_grant"}"#, Unknown),
            (200, r#"{"ok":false,"error":"internal_error"}"#, Unknown),
            (200, "<html>", Unknown),
            (200, r#"{"access_token":"a\r\nX: y"}"#, Unknown),
        ] {
            assert_eq!(read(status, body).failure.unwrap().kind, kind, "{status} {body}");
        }
    }

    #[test]
    fn an_error_answer_gives_a_new_refresh_token_and_never_an_echo() {
        let salvaged =
            |token| read(500, &format!(r#"{{"refresh_token":"{token}"}}"#)).tokens.refresh_token;
        assert_eq!(salvaged("new-1"), Some("new-1".into()));
        for echo in ["old-secret", "old-s", "old-...", "old-***", "[FILTERED]", "REDACTED", "xxxx"]
        {
            assert_eq!(salvaged(echo), None, "{echo}");
        }
    }

    #[test]
    fn a_reissued_jwt_lasts_only_until_its_own_end() {
        use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
        let now = now(&answer(200, ""));
        let claims = BASE64_URL_SAFE_NO_PAD.encode(format!(
            r#"{{"iat":{},"exp":{}}}"#,
            now - 3000,
            now + 600
        ));
        let access = read(200, &format!(r#"{{"access_token":"e30.{claims}.x"}}"#)).tokens.access;
        assert!((590..=600).contains(&access.unwrap().lifetime.unwrap().as_secs()));
    }

    #[test]
    fn an_echoed_secret_reaches_no_message() {
        let body = r#"{"error":"invalid_grant","error_description":"old-secret and rt_0123456789abcdefghij are spent"}"#;
        let failure = read(400, body).failure.unwrap();
        assert_eq!(
            failure.to_string(),
            r#"the server answered invalid_grant (HTTP 400), saying "… and … are spent""#
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_cut_answer_gives_the_whole_refresh_token_or_none(at: prop::sample::Index, is_form: bool) {
            let body = if is_form { "a=b&refresh_token=new%2Fone&access_token=a" } else { r#"{"refresh_token": "new\/one", "access_token":"a"}"# };
            let at = at.index(body.len());
            let reply = Reply::read(Answer { cut: Some(NetError::NoAnswer("cut".into())), ..answer(200, &body[..at]) }, &[], false);
            let is_whole = at > body.find("one").unwrap() + 3;
            prop_assert_eq!(reply.tokens.refresh_token, is_whole.then(|| "new/one".into()));
            prop_assert_eq!(reply.failure.unwrap().kind, FailureKind::Unknown);
        }

        #[test]
        fn any_answer_gives_a_token_or_a_printable_failure(
            status in prop::sample::select(vec![200u16, 400, 500]),
            body in r#"\{?("(access_token|refresh_token|error|error_description|expires_in|id_token|scope|authed_user)":("[a.\\u001b]{0,9}"|-?[0-9]{1,21}|\{\}|\[|null),?){0,5}\}?|.{0,40}"#,
        ) {
            let reply = read(status, &body);
            prop_assert_ne!(reply.tokens.access.is_some(), reply.failure.is_some());
            prop_assert!(reply.failure.is_none_or(|failure| !failure.to_string().contains(char::is_control)));
        }
    }
}
