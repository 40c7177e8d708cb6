//! A model authorization server. It rotates, and revokes a whole family when a spent refresh token
//! comes back outside its grace window.

use std::collections::HashMap;
use std::time::Duration;

use crate::oauth::{Failure, FailureKind, Issued, Reply, Tokens};

/// A refresh token: its family, and its place in the family's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Serial {
    pub(super) family: usize,
    pub(super) number: u64,
}

impl Serial {
    /// Access tokens carry the serial of the refresh token that came with them.
    pub(super) fn of(token: &str) -> Self {
        let mut numbers = token.split('-').skip(1).map(|number| number.parse::<u64>().unwrap());
        Self { family: numbers.next().unwrap() as usize, number: numbers.next().unwrap() }
    }
}

#[derive(Default)]
pub(super) struct Family {
    pub(super) newest: u64,
    rotated_at: Duration,
    pub(super) is_revoked: bool,
}

#[derive(Default)]
pub(super) struct Model {
    pub(super) grace: Duration,
    pub(super) lifetime: Duration,
    pub(super) families: Vec<Family>,
    /// When each access token ends.
    pub(super) access_tokens: HashMap<String, Duration>,
    pub(super) requests: usize,
}

impl Model {
    pub(super) fn log_in(&mut self, now: Duration) -> Tokens {
        self.families.push(Family::default());
        self.issue(self.families.len() - 1, now)
    }

    pub(super) fn refresh(&mut self, sent: Serial, now: Duration) -> Reply {
        let family = &mut self.families[sent.family];
        if sent.number == family.newest {
            family.newest += 1;
            family.rotated_at = now;
        } else if sent.number + 1 != family.newest || now >= family.rotated_at + self.grace {
            family.is_revoked = true;
        }
        if family.is_revoked {
            return Failure::new(FailureKind::Refused { client_unknown: false }, "invalid_grant")
                .into();
        }
        Reply { tokens: self.issue(sent.family, now), failure: None }
    }

    fn issue(&mut self, family: usize, now: Duration) -> Tokens {
        let serial = format!("{family}-{}", self.families[family].newest);
        let value = format!("access-{serial}-{}", self.access_tokens.len());
        self.access_tokens.insert(value.clone(), now + self.lifetime);
        let access = Issued { value: value.into(), lifetime: Some(self.lifetime), is_bound: false };
        Tokens {
            access: Some(access),
            refresh_token: Some(format!("refresh-{serial}").into()),
            ..Tokens::default()
        }
    }
}
