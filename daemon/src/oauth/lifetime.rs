//! How long a token is good for. Times are in seconds, and `now` is by the server's clock.

use std::time::Duration;

use super::document::Document;

pub(super) const LONGEST_SECS: u64 = 10 * 365 * 86_400;

/// What the answer's `fields` say comes before the token's own `claims`.
pub(super) fn of_access_token(fields: &Document, claims: &Document, now: u64) -> Option<Duration> {
    stated_span(fields, now)
        .or_else(|| until_stated_end(fields, now))
        .or_else(|| claimed(claims, now))
        .map(capped)
}

/// A server may hand back an ID token that it made earlier, so one that has ended has no life.
pub(super) fn of_id_token(claims: &Document, now: u64) -> Option<Duration> {
    let [whole, left] = claimed_spans(claims, now)?;
    Some(capped(whole.min(left)))
}

fn stated_span(fields: &Document, now: u64) -> Option<u64> {
    let seconds = fields.seconds("expires_in")?;
    let is_timestamp = seconds > LONGEST_SECS && seconds > now;
    Some(if is_timestamp { seconds - now } else { seconds })
}

fn until_stated_end(fields: &Document, now: u64) -> Option<u64> {
    let end = fields.seconds("expires_at").or(fields.seconds("expires_on"))?;
    (end > now).then(|| end - now)
}

/// An end in the past more likely means that a clock is wrong.
fn claimed(claims: &Document, now: u64) -> Option<u64> {
    claimed_spans(claims, now)?.into_iter().filter(|seconds| *seconds > 0).min()
}

/// A JWT's whole life, and what is left of it.
fn claimed_spans(claims: &Document, now: u64) -> Option<[u64; 2]> {
    let end = claims.seconds("exp")?;
    let start = claims.seconds("iat").unwrap_or(now);
    Some([end.saturating_sub(start), end.saturating_sub(now)])
}

fn capped(seconds: u64) -> Duration {
    Duration::from_secs(seconds.min(LONGEST_SECS))
}
