//! The cookies of one origin, in memory. Load balancers use them to find a session's server.

use std::time::{Duration, SystemTime};

use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};

/// The least that RFC 6265 asks a client to hold.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct Cookies(Vec<Cookie>);

struct Cookie {
    name: String,
    value: String,
    expires: Option<SystemTime>,
}

impl Cookies {
    pub(super) fn store(&mut self, response: &HeaderMap) {
        for cookie in response.get_all(SET_COOKIE).iter().filter_map(Cookie::parse) {
            self.0.retain(|kept| kept.name != cookie.name);
            if self.0.len() == MAX_COOKIES {
                self.0.remove(0);
            }
            self.0.push(cookie);
        }
    }

    /// Adds them after any that the user gave.
    pub(super) fn attach(&mut self, request: &mut HeaderMap) {
        self.0.retain(|cookie| cookie.expires.is_none_or(|end| end > SystemTime::now()));
        if self.0.is_empty() {
            return;
        }
        let given = request.get_all(COOKIE).iter().map(|value| value.as_bytes().to_vec());
        let kept = self.0.iter().map(|Cookie { name, value, .. }| format!("{name}={value}").into());
        let pairs: Vec<Vec<u8>> = given.chain(kept).collect();
        if let Ok(value) = HeaderValue::from_bytes(&pairs.join(&b"; "[..])) {
            request.insert(COOKIE, value);
        }
    }
}

impl Cookie {
    fn parse(header: &HeaderValue) -> Option<Self> {
        let text = header.to_str().ok().filter(|text| text.len() <= MAX_COOKIE_BYTES)?;
        let mut pairs = text.split(';').map(|pair| pair.split_once('='));
        let (name, value) = pairs.next()?.filter(|(name, _)| !name.trim().is_empty())?;
        let attribute = |wanted: &str| {
            let found =
                pairs.clone().flatten().find(|(key, _)| key.trim().eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.trim())
        };
        let expires = match attribute("max-age").and_then(|age| age.parse::<i64>().ok()) {
            Some(age @ 1..) => {
                SystemTime::now().checked_add(Duration::from_secs(age.unsigned_abs()))
            }
            Some(_) => Some(SystemTime::UNIX_EPOCH),
            None => attribute("expires")
                .and_then(|date| httpdate::parse_http_date(&date.replace('-', " ")).ok()),
        };
        Some(Self { name: name.trim().into(), value: value.trim().into(), expires })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const LIVE: &str = "(; Path=/|; Max-Age=9223372036854775807|; max-age=60|; expires=[ -:]{0,9})";
    const DEAD: &str = "(; MAX-AGE=(0|-1)|; Expires=Thu, 01-Jan-1970 00:00:01 GMT)";

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_last_live_value_of_each_name_is_sent(
            cookies in vec(("[a-d]", "[a-z=\"]{0,4}", LIVE, proptest::option::of(DEAD)), 0..12),
        ) {
            let (mut response, mut live) = (HeaderMap::new(), BTreeMap::new());
            for (name, value, kept, ended) in cookies {
                let header = format!(" {name} = {value}{}", ended.as_ref().unwrap_or(&kept));
                response.append(SET_COOKIE, header.parse().unwrap());
                live.insert(name.clone(), ended.is_none().then(|| format!("{name}={value}")));
            }
            let (mut jar, mut request) = (Cookies::default(), HeaderMap::new());
            jar.store(&response);
            jar.attach(&mut request);
            let header = request.get(COOKIE).map_or("", |header| header.to_str().unwrap());
            let mut sent: Vec<_> = header.split_terminator("; ").collect();
            sent.sort_unstable();
            prop_assert_eq!(sent, live.into_values().flatten().collect::<Vec<_>>());
        }
    }
}
