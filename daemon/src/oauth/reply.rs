//! Reads a token endpoint's answer. Nothing odd in one field may lose the tokens in the others.

use std::time::{Duration, SystemTime};

use broker_proto::Secret;
use broker_proto::text::excerpt;

use super::document::Document;
use super::failure::{Failure, FailureKind};
use super::jwt::{self, User};
use super::{lifetime, scope};
use crate::net::{Answer, server_time};

/// Far above the largest real tokens, and below what a request to the daemon may hold.
const MAX_TOKEN_BYTES: usize = 256 * 1024;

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
    /// Absent means unchanged.
    pub(crate) refresh_token: Option<Secret>,
    /// As the server wrote them. [`Tokens::granted`] says what they mean.
    pub(crate) scope_texts: Vec<String>,
    pub(crate) user: Option<User>,
    /// Whether the answer has a `token_type`.
    pub(crate) names_type: bool,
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

    /// Discards an access token that is not bound (RFC 9449, section 5). The refresh token stays,
    /// since the old one may be spent. An answer that names no type keeps the login's.
    pub(crate) fn require_binding(&mut self) {
        if let Some(token) = &mut self.tokens.access {
            token.is_bound |= !self.tokens.names_type;
        }
        if self.tokens.access.take_if(|token| !token.is_bound).is_none() {
            return;
        }
        self.tokens.identity = None;
        let mut failure =
            Failure::not_spent("the server did not bind the new token to the DPoP key");
        failure.hint =
            Some("the login is kept; try again later, or log in again to accept bearer tokens");
        self.failure = Some(failure);
    }

    pub(super) fn into_result(self) -> Result<Tokens, Failure> {
        self.failure.map_or(Ok(self.tokens), Err)
    }
}

impl From<Failure> for Reply {
    fn from(failure: Failure) -> Self {
        Self { tokens: Tokens::default(), failure: Some(failure) }
    }
}

impl Tokens {
    /// `None` when the answer does not say, which leaves the scopes as they were.
    pub(crate) fn granted(&self, asked: &[String]) -> Option<Vec<String>> {
        Some(scope::from_token_answer(&self.scope_texts, asked)).filter(|scopes| !scopes.is_empty())
    }

    /// `now` is the server's time.
    fn read(outer: &Document, now: u64, proved: bool) -> Self {
        // Slack nests a user's token.
        let nested = outer.object("authed_user").filter(|_| outer.text("access_token").is_none());
        let fields = nested.as_ref().unwrap_or(outer);
        let access = usable_token(fields, "access_token");
        let identity = usable_token(fields, "id_token");
        let access_claims = access.and_then(jwt::claims).unwrap_or_default();
        let identity_claims = identity.and_then(jwt::claims).unwrap_or_default();
        let refresh_token = fields.text("refresh_token").or(outer.text("refresh_token"));
        let scope_texts = fields.list("scope").unwrap_or_default();
        Self {
            access: access.map(|value| Issued {
                value: value.into(),
                lifetime: lifetime::of_access_token(fields, &access_claims, now),
                is_bound: proved && is_bound(fields, &access_claims),
            }),
            identity: identity.map(|value| Issued {
                value: value.into(),
                lifetime: lifetime::of_id_token(&identity_claims, now),
                is_bound: false,
            }),
            refresh_token: refresh_token.filter(|text| !text.trim().is_empty()).map(Secret::from),
            scope_texts: scope_texts.into_iter().map(str::to_owned).collect(),
            user: User::from_claims(&identity_claims)
                .or_else(|| User::from_claims(&access_claims))
                .or_else(|| slack_user(outer)),
            names_type: fields.text("token_type").is_some(),
            issued_type: fields.text("issued_token_type").map(str::to_owned),
        }
    }
}

/// Only printable ASCII can be put in a header, or handed to a helper, without changing it.
fn usable_token<'a>(fields: &'a Document, name: &str) -> Option<&'a str> {
    let token = fields.text(name)?.trim();
    let is_printable = token.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    (is_printable && (1..=MAX_TOKEN_BYTES).contains(&token.len())).then_some(token)
}

fn is_bound(fields: &Document, claims: &Document) -> bool {
    fields.text("token_type").is_some_and(|kind| kind.trim().eq_ignore_ascii_case("dpop"))
        || claims.object("cnf").is_some_and(|confirmation| confirmation.has("jkt"))
}

fn slack_user(answer: &Document) -> Option<User> {
    let id = excerpt(answer.object("authed_user")?.text("id")?);
    Some(User { subject: id.clone(), label: id })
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
            sender: None,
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
            ("1e300", Some(lifetime::LONGEST_SECS)),
        ] {
            let body = format!(
                "\u{feff}{{\"access_token\":\"a\",\"refresh_token\":\"r\",\"scope\":7,\
                 \"token_type\":null,\"expires_in\":{expires_in}}}"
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
            (400, r#"{"detail":"invalid_grant"}"#, Refused { client_unknown: false }),
            (400, r#"{"detail":{"error":"invalid_grant"}}"#, Refused { client_unknown: false }),
            (400, r#"{"error":"invalid_grant","detail":{}}"#, Refused { client_unknown: false }),
            (400, r#"{"detail":"not an invalid_grant"}"#, NotSpent),
            (400, r#"{"error":"busy","message":"invalid_grant"}"#, NotSpent),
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
        let body = concat!(
            r#"{"error":"invalid_grant","#,
            r#""error_description":"old-secret and rt_0123456789abcdefghij are spent"}"#
        );
        let failure = read(400, body).failure.unwrap();
        assert_eq!(
            failure.to_string(),
            r#"the server answered invalid_grant (HTTP 400), saying "… and … are spent""#
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_cut_answer_gives_the_whole_refresh_token_or_none(
            at: prop::sample::Index,
            is_form: bool,
        ) {
            let body = if is_form {
                "a=b&refresh_token=new%2Fone&access_token=a"
            } else {
                r#"{"refresh_token": "new\/one", "access_token":"a"}"#
            };
            let at = at.index(body.len());
            let cut = Some(NetError::NoAnswer("cut".into()));
            let reply = Reply::read(Answer { cut, ..answer(200, &body[..at]) }, &[], false);
            let is_whole = at > body.find("one").unwrap() + 3;
            prop_assert_eq!(reply.tokens.refresh_token, is_whole.then(|| "new/one".into()));
            prop_assert_eq!(reply.failure.unwrap().kind, FailureKind::Unknown);
        }

        #[test]
        fn any_answer_gives_a_token_or_a_printable_failure(
            status in prop::sample::select(vec![200u16, 400, 500]),
            body in concat!(
                r#"\{?("(access_token|refresh_token|error|error_description|expires_in|"#,
                r#"id_token|scope|authed_user)":"#,
                r#"("[a.\\u001b]{0,9}"|-?[0-9]{1,21}|\{\}|\[|null),?){0,5}\}?|.{0,40}"#,
            ),
        ) {
            let reply = read(status, &body);
            prop_assert_ne!(reply.tokens.access.is_some(), reply.failure.is_some());
            let message = reply.failure.map(|failure| failure.to_string()).unwrap_or_default();
            prop_assert!(!message.contains(char::is_control));
        }
    }
}
