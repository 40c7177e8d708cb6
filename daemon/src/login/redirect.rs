//! What the browser brings back, whether to the callback or by being pasted.

use broker_proto::Secret;
use url::Url;

use super::refusal::refusal;
use crate::oauth::{Failure, Obstacle, ServerMetadata};

const STEP: &str = "authorization";

#[derive(Debug)]
pub(super) struct Redirect {
    pub(super) state: Secret,
    /// What stood before the query of a paste.
    address: Option<String>,
    issuers: Vec<String>,
    /// The code, or the error and its description.
    result: Result<Secret, (String, Option<String>)>,
}

impl Redirect {
    /// `None` unless it has one `state`, and a code or an error.
    pub(super) fn from_query(query: &str) -> Option<Self> {
        let all = |wanted: &'static str| {
            url::form_urlencoded::parse(query.as_bytes())
                .filter(move |(name, _)| name == wanted)
                .map(|(_, value)| value.into_owned())
        };
        let only = |name| {
            all(name)
                .next()
                .filter(|value| !value.is_empty() && all(name).all(|other| other == *value))
        };
        let result = match only("error") {
            Some(error) => Err((error, only("error_description"))),
            None => Ok(only("code")?.into()),
        };
        Some(Self {
            state: only("state")?.into(),
            address: None,
            issuers: all("iss").collect(),
            result,
        })
    }

    /// An address as a person copies it, perhaps with quotes or a fragment.
    pub(super) fn from_pasted(text: &str) -> Option<Self> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\"'<>".contains(c));
        let text = text.split('#').next().unwrap_or_default();
        let (address, query) = text.split_once('?').unwrap_or(("", text));
        let address = (!address.is_empty()).then(|| address.to_owned());
        Some(Self { address, ..Self::from_query(query)? })
    }

    /// Whether it arrived at `uri` (RFC 8252, section 8.10). Some browsers leave the scheme out of
    /// a copied address.
    pub(super) fn is_at(&self, uri: &str) -> bool {
        let Some(address) = &self.address else { return true };
        let place = |text: &str| {
            let url = Url::parse(text).ok()?;
            let path = if url.path().is_empty() { "/" } else { url.path() };
            Some(format!("{}{path}", &url[..url::Position::BeforePath]))
        };
        let scheme = uri.split(':').next().unwrap_or_default();
        [place(address), place(&format!("{scheme}://{address}"))].contains(&place(uri))
    }

    pub(super) fn error(&self) -> Option<&str> {
        self.result.as_ref().err().map(|(code, _)| code.as_str())
    }

    /// The code, if this came from the server that the login went to (RFC 9207). Nothing else in it
    /// is believed before that.
    pub(super) fn into_code(self, server: &ServerMetadata) -> Result<Secret, Obstacle> {
        if self.issuers.is_empty() && server.sends_iss {
            let cause = "the redirect has no `iss`, although the server advertises it";
            let hint = "nothing was stored; try again, and tell the server's operator if it recurs";
            return Err(Obstacle::at(STEP, cause, hint));
        }
        if server
            .issuer
            .as_ref()
            .is_some_and(|expected| self.issuers.iter().any(|issuer| issuer != expected))
        {
            let cause = "the redirect's `iss` is not the issuer that the login went to";
            let hint = "nothing was stored; if the server has no metadata, give its exact \
                        issuer with --issuer; otherwise tell its operator";
            return Err(Obstacle::at(STEP, cause, hint));
        }
        self.result.map_err(|(code, description)| {
            refusal(
                STEP,
                &Failure::of_redirect(&code, description.as_deref(), &[self.state.expose()]),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_paste_may_be_untidy() {
        for text in [
            "http://127.0.0.1:1/callback?code=c&state=s",
            " \"https://a.example/?state=s&code=c#_=_\"\r\n",
            "code=c&state=s",
        ] {
            let redirect = Redirect::from_pasted(text).unwrap();
            assert_eq!((redirect.state, redirect.result), ("s".into(), Ok("c".into())), "{text}");
        }
    }

    #[test]
    fn an_incomplete_or_ambiguous_query_is_no_redirect() {
        for query in [
            "",
            "state=s",
            "code=c",
            "code=&state=s",
            "code=c&state=s&state=t",
            "code=c&code=d&state=s",
        ] {
            assert!(Redirect::from_query(query).is_none(), "{query}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_code_survives_the_trip(code in ".{1,40}", noise in "[a-b=&%?]{0,20}") {
            let query = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("state", "s"), ("code", &code)])
                .finish();
            let address = format!("http://localhost/?{noise}&{query}");
            let redirect = Redirect::from_pasted(&address).unwrap();
            prop_assert_eq!(redirect.result, Ok(code.into()));
        }
    }
}
