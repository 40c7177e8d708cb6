//! Hides the bearer in what a server sends back, so that an endpoint which echoes its request does
//! not hand the token to a caller who should never hold it.
//!
//! The mask keeps the length and every escape's form, so Content-Length and JSON stay valid.

use broker_proto::Secret;
use bytes::{Bytes, BytesMut};
use memchr::memmem;

/// JSON in JSON in JSON.
const MAX_BACKSLASHES: usize = 7;
/// Real tokens cost far less. Only one that repeats itself, against a body made to match, costs
/// more.
const MAX_STEPS_PER_BYTE: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("the answer resembles the token too closely to be masked in reasonable time")]
pub(super) struct TooAlike;

pub(super) struct Masker {
    token: Secret,
    /// The end of the last chunk, which may be the start of the token.
    held: BytesMut,
}

enum Match {
    No {
        steps: usize,
    },
    /// It matches as far as the data goes.
    Begun,
    Whole {
        length: usize,
    },
}

impl Masker {
    pub(super) fn new(token: Secret) -> Self {
        Self { token, held: BytesMut::new() }
    }

    /// Returns all that is safe to pass on. A chunk with no trace of the token is not copied.
    pub(super) fn push(&mut self, mut chunk: Bytes) -> Result<Bytes, TooAlike> {
        if !self.held.is_empty() {
            self.held.extend_from_slice(&chunk);
            chunk = std::mem::take(&mut self.held).freeze();
        }
        let token = self.token.expose().as_bytes();
        let (mut found, mut safe, mut next) = (Vec::new(), chunk.len(), 0);
        let mut budget = chunk.len().saturating_mul(MAX_STEPS_PER_BYTE);
        for start in candidates(token, &chunk) {
            if start < next {
                continue;
            }
            match compare(token, &chunk[start..]) {
                Match::No { steps } => budget = budget.checked_sub(steps).ok_or(TooAlike)?,
                Match::Whole { length } => {
                    next = start + length;
                    found.push(start..next);
                }
                Match::Begun => {
                    safe = start;
                    break;
                }
            }
        }
        self.held.extend_from_slice(&chunk[safe..]);
        chunk.truncate(safe);
        if found.is_empty() {
            return Ok(chunk);
        }
        let mut masked = BytesMut::from(chunk);
        found.into_iter().for_each(|range| blot(token, &mut masked[range]));
        Ok(masked.freeze())
    }

    /// What was held back, once it is clear that no more follows.
    pub(super) fn finish(&mut self) -> Bytes {
        std::mem::take(&mut self.held).freeze()
    }

    pub(super) fn mask_whole(&mut self, text: Bytes) -> Result<Bytes, TooAlike> {
        let (start, end) = (self.push(text)?, self.finish());
        Ok(if end.is_empty() { start } else { [start, end].concat().into() })
    }
}

/// Where the token might begin, in order. Vectorized searches for its possible first bytes keep
/// this near the speed of memory.
fn candidates(token: &[u8], data: &[u8]) -> Vec<usize> {
    let Some(&first) = token.first() else { return Vec::new() };
    let mut starts = Vec::new();
    let mut search = |needle: &[u8]| {
        let finder = memmem::Finder::new(needle);
        let find_from = |from: usize| finder.find(&data[from..]).map(|at| from + at);
        starts.extend(std::iter::successors(find_from(0), |at| find_from(at + 1)));
    };
    search(&token[..token.len().min(2)]);
    if memchr::memchr(b'\\', data).is_some() {
        search(&[first, b'\\']);
        search(b"\\u00");
        if has_short_escape(first) {
            search(&[b'\\', first]);
        }
    }
    // Too near the end for a search to see.
    starts.extend(data.len().saturating_sub(3)..data.len());
    starts.sort_unstable();
    starts
}

fn compare(token: &[u8], data: &[u8]) -> Match {
    if data.starts_with(token) {
        return Match::Whole { length: token.len() };
    }
    let mut at = 0;
    for byte in token {
        match spelling(*byte, &data[at..]) {
            Match::Whole { length } => at += length,
            Match::No { .. } => return Match::No { steps: at },
            Match::Begun => return Match::Begun,
        }
    }
    Match::Whole { length: at }
}

/// Whether `data` begins with `byte`, as itself or as a JSON escape.
fn spelling(byte: u8, data: &[u8]) -> Match {
    let backslashes =
        data.iter().take(MAX_BACKSLASHES).take_while(|found| **found == b'\\').count();
    let whole = |length| Match::Whole { length: backslashes + length };
    let digits = || [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
    match &data[backslashes..] {
        _ if byte == b'\\' && backslashes >= 2 => Match::Whole { length: 2 },
        [] => Match::Begun,
        [found, ..] if *found == byte && (backslashes == 0 || has_short_escape(byte)) => whole(1),
        [b'u', rest @ ..] if backslashes > 0 => {
            let ([high, low], seen) = (digits(), rest.len().min(4));
            match rest[..seen].eq_ignore_ascii_case(&[b'0', b'0', high, low][..seen]) {
                true if seen == 4 => whole(5),
                true => Match::Begun,
                false => Match::No { steps: 0 },
            }
        }
        _ if byte == b'\\' && backslashes == 1 => whole(0),
        _ => Match::No { steps: 0 },
    }
}

fn has_short_escape(byte: u8) -> bool {
    matches!(byte, b'/' | b'"')
}

/// Turns one whole match into stars.
fn blot(token: &[u8], mut found: &mut [u8]) {
    if found == token {
        return found.fill(b'*');
    }
    for byte in token {
        let Match::Whole { length } = spelling(*byte, found) else { return found.fill(b'*') };
        let (spelled, rest) = found.split_at_mut(length);
        match spelled {
            [plain] => *plain = b'*',
            [.., b'u', _, _, high, low] => (*high, *low) = (b'2', b'a'),
            _ => {}
        }
        found = rest;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn masked(token: &str, body: &str, cuts: &[usize]) -> String {
        let (mut masker, mut rest, mut output) =
            (Masker::new(token.into()), Bytes::from(body.to_owned()), Vec::new());
        for cut in cuts.iter().chain([&usize::MAX]) {
            output.extend(masker.push(rest.split_to(rest.len().min(*cut))).unwrap());
        }
        output.extend(masker.finish());
        String::from_utf8(output).unwrap()
    }

    #[test]
    fn escapes_keep_their_form() {
        assert_eq!(
            masked("ab/c=", r#"ab/c= "\u0061b\/c\u003D" ab\\\/c="#, &[]),
            r#"***** "\u002a*\/*\u002a" **\\\/**"#
        );
    }

    #[test]
    fn only_a_possible_start_is_held_back() {
        let mut masker = Masker::new("token".into());
        assert_eq!(masker.push("data: to be\n\n".into()).unwrap(), "data: to be\n\n");
        assert_eq!(masker.push("a tok".into()).unwrap(), "a ");
        assert_eq!(masker.push("ay".into()).unwrap(), "tokay");
    }

    #[test]
    fn a_body_made_to_be_slow_is_refused() {
        let mut masker = Masker::new(("a".repeat(5000) + "b").into());
        assert!(masker.push("a".repeat(100_000).into()).is_err());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_spelling_or_cut_lets_the_token_through(
            token in "[abu0/=\"]{6,12}",
            forms in prop::collection::vec(0..4u8, 12),
            (before, after) in ("[abu0/ ]{0,9}", "[abu0/ ]{0,9}"),
            cuts in prop::collection::vec(0..9usize, 0..20),
        ) {
            let spelled: String = token.chars().zip(forms).map(|(c, form)| match (form, c) {
                (0, _) => format!("\\u{:04x}", c as u8),
                (1, _) => format!("\\u{:04X}", c as u8),
                (2, '/') | (_, '"') => format!("\\{c}"),
                _ => c.to_string(),
            }).collect();
            let body = format!("\"{before} {spelled} {after}\"");
            let output = masked(&token, &body, &cuts);
            prop_assert_eq!(output.len(), body.len());
            prop_assert_eq!(&output, &masked(&token, &body, &[]));
            prop_assert!(!serde_json::from_str::<String>(&output).unwrap().contains(&token));
        }

        #[test]
        fn a_body_without_the_token_is_untouched(
            body in r"[tokeu0\\ ]{0,60}",
            cuts in prop::collection::vec(0..9usize, 0..20),
        ) {
            prop_assert_eq!(masked("token", &body, &cuts), body);
        }
    }
}
