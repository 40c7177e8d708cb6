//! What a resource asks for in `WWW-Authenticate`, which may have several schemes and headers.

use std::collections::VecDeque;

use broker_proto::Resource;
use broker_proto::challenge::{self, Item};
use http::HeaderMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::scope;

/// AWS API Gateway renames the header.
const HEADERS: [&str; 2] = ["www-authenticate", "x-amzn-remapped-www-authenticate"];
const MAX_OVERHEARD: usize = 32;

/// What the `Bearer` and `DPoP` challenges of one answer say together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Challenge {
    pub(super) resource_metadata: Option<String>,
    pub(crate) scopes: Vec<String>,
    #[serde(skip)]
    errors: Vec<String>,
    offers_bearer: bool,
    offers_dpop: bool,
}

impl Challenge {
    /// `None` when the answer has no OAuth challenge.
    pub(crate) fn read(headers: &HeaderMap) -> Option<Self> {
        let mut challenge = Self::default();
        for value in HEADERS.iter().flat_map(|name| headers.get_all(*name)) {
            challenge.take_in(&String::from_utf8_lossy(value.as_bytes()));
        }
        (challenge != Self::default()).then_some(challenge)
    }

    pub(crate) fn has_error(&self, code: &str) -> bool {
        self.errors.iter().any(|error| error.eq_ignore_ascii_case(code))
    }

    pub(super) fn is_dpop_only(&self) -> bool {
        self.offers_dpop && !self.offers_bearer
    }

    fn take_in(&mut self, header: &str) {
        // Parameters before any scheme are taken to be OAuth's.
        let mut is_oauth = true;
        for item in challenge::items(header) {
            match item {
                Item::Word(scheme) if scheme.eq_ignore_ascii_case("bearer") => {
                    is_oauth = true;
                    self.offers_bearer = true;
                }
                Item::Word(scheme) if scheme.eq_ignore_ascii_case("dpop") => {
                    is_oauth = true;
                    self.offers_dpop = true;
                }
                Item::Word(_) => is_oauth = false,
                Item::Parameter(name, value) => match name.to_ascii_lowercase().as_str() {
                    "resource_metadata" if !value.is_empty() => {
                        self.resource_metadata.get_or_insert(value);
                    }
                    "scope" if is_oauth && self.scopes.is_empty() => {
                        self.scopes = scope::from_server([value.as_str()])
                    }
                    "error" if is_oauth => self.errors.push(value),
                    _ => {}
                },
            }
        }
    }
}

/// The latest challenges to requests that had no login. Some servers challenge only a real call,
/// which discovery cannot make.
#[derive(Default)]
pub(crate) struct Overheard(Mutex<VecDeque<(Resource, Challenge)>>);

impl Overheard {
    pub(crate) fn note(&self, resource: Resource, challenge: Challenge) {
        let mut latest = self.0.lock();
        latest.retain(|(other, _)| *other != resource);
        latest.truncate(MAX_OVERHEARD - 1);
        latest.push_front((resource, challenge));
    }

    pub(crate) fn at(&self, resource: &Resource) -> Option<Challenge> {
        let latest = self.0.lock();
        latest.iter().find(|(other, _)| other == resource).map(|(_, challenge)| challenge.clone())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(header: &str) -> Challenge {
        let mut challenge = Challenge::default();
        challenge.take_in(header);
        challenge
    }

    #[test]
    fn untidy_forms_read_like_the_tidy_one() {
        let tidy = read(r#"Bearer resource_metadata="https://a.example/m?x=1", scope="a b""#);
        assert_eq!(tidy.resource_metadata.as_deref(), Some("https://a.example/m?x=1"));
        assert_eq!(tidy.scopes, ["a", "b"]);
        for untidy in [
            r#"bearer RESOURCE_METADATA = "https://a.example/m?x=1" Scope="a, b""#,
            r#"Bearer, scope='a b'; resource_metadata=https://a.example/m?x=1"#,
            concat!(
                r#"Negotiate abc==, Basic scope="c", Bearer scope="a b",,"#,
                r#"resource_metadata="https://a.example/m?x=1"#
            ),
            concat!(
                r#"Bearer realm="say \"scope=c\", resource_metadata=x", scope="a b", "#,
                r#"resource_metadata="https://a.example/m?x=1""#
            ),
        ] {
            assert_eq!(read(untidy), tidy, "{untidy}");
        }
    }

    #[test]
    fn another_scheme_is_no_oauth_challenge() {
        let header = |name: &'static str, value: &str| {
            HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())])
        };
        assert_eq!(Challenge::read(&header(HEADERS[0], r#"Basic realm="x""#)), None);
        assert!(
            Challenge::read(&header(HEADERS[1], "DPoP algs=\"ES256\"")).unwrap().is_dpop_only()
        );
    }

    #[test]
    fn only_the_latest_challenges_are_kept() {
        let resource = |number| {
            Resource::from(&format!("https://a.example/{number}").parse::<url::Url>().unwrap())
        };
        let overheard = Overheard::default();
        for number in (0..MAX_OVERHEARD).chain([0, MAX_OVERHEARD]) {
            overheard.note(resource(number), read("Bearer"));
        }
        let is_lost = |number: &usize| overheard.at(&resource(*number)).is_none();
        assert_eq!((0..=MAX_OVERHEARD).filter(is_lost).collect::<Vec<_>>(), [1]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_ends_in_fewer_items_than_bytes(
            header in r#"(Bearer|scope|[=,;"'\\ aé\t]){0,40}"#,
        ) {
            prop_assert!(challenge::items(&header).count() <= header.len());
        }

        #[test]
        fn a_quoted_value_hides_nothing_after_it(realm in "\\PC{0,40}") {
            let realm = realm.replace('\\', "\\\\").replace('"', "\\\"");
            let challenge = read(&format!(r#"Bearer realm="{realm}", scope="a""#));
            prop_assert_eq!(challenge.scopes, ["a"]);
            prop_assert_eq!(challenge.resource_metadata, None);
        }
    }
}
