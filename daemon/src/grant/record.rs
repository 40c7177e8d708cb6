//! What the vault keeps of a grant. Its JSON is a stored format: see `docs/vault.md`.

use std::sync::Arc;

use broker_proto::{LoginOptions, Resource, Secret, Timestamp};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::digest::fingerprint;
use crate::oauth::{Authority, Challenge, Registration, User, scope};

/// Names a resource and account in file names and leases.
pub(crate) fn grant_id(resource: &Resource, account: &str) -> String {
    fingerprint(format!("{resource} {account}"))
}

/// What a login settles. Nothing but the next login changes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) name: String,
    pub(crate) resource: Resource,
    pub(crate) account: String,
    /// As the user gave it, since a server may tell `/mcp/` from `/mcp`.
    pub(crate) url: Url,
    pub(crate) options: LoginOptions,
    /// Refresh uses this and never rediscovers, so changed metadata cannot redirect a refresh
    /// token.
    pub(crate) authority: Authority,
    pub(crate) registration: Option<Registration>,
    pub(crate) asked_scopes: Vec<String>,
    /// Asked for and not granted.
    pub(crate) withheld_scopes: Vec<String>,
    /// Added by step-up, and asked for again at later logins.
    pub(crate) widened_scopes: Vec<String>,
    /// The challenge to a real request, for later logins. Once there is a grant, no request goes
    /// without a token to draw it again.
    pub(crate) overheard: Option<Challenge>,
    /// The login's access token was bound to the DPoP key, so every later one has to be.
    #[serde(default)]
    pub(crate) is_bound: bool,
    pub(crate) user: Option<User>,
    pub(crate) logged_in_at: Timestamp,
}

impl Terms {
    pub(crate) fn has_user(&self) -> bool {
        self.options.flow.as_ref().is_none_or(|flow| flow.has_user())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) terms: Arc<Terms>,
    /// Changes with each stored login and each logout. Work begun under another one is void.
    pub(crate) generation: String,
    pub(crate) scopes: Vec<String>,
    pub(crate) refresh_token: Option<Secret>,
    /// Stored only when nothing can renew it.
    pub(super) lasting_token: Option<LastingToken>,
    /// How many seconds the last token was good for.
    pub(crate) lifetime: Option<u64>,
    pub(super) refreshed_at: Option<Timestamp>,
    pub(crate) ended: Option<Ending>,
}

impl Record {
    pub(crate) fn is_renewable(&self) -> bool {
        let has_means = self.refresh_token.is_some() || !self.terms.has_user();
        has_means && self.ended != Some(Ending::LoggedOut)
    }

    /// For a server that needs scopes on refresh, which must not name any that it withheld.
    pub(super) fn scopes_to_repeat(&self) -> Vec<String> {
        let is_withheld = |asked: &String| {
            self.terms.withheld_scopes.contains(asked) && !scope::may_be_among(asked, &self.scopes)
        };
        self.terms.asked_scopes.iter().filter(|asked| !is_withheld(asked)).cloned().collect()
    }

    pub(crate) fn was_refused(&self) -> bool {
        matches!(self.ended, Some(Ending::Refused { .. }))
    }

    pub(crate) fn is_client_unknown(&self) -> bool {
        matches!(self.ended, Some(Ending::Refused { client_unknown: true, .. }))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LastingToken {
    pub(crate) value: Secret,
    pub(crate) expires_at: Option<Timestamp>,
    pub(crate) is_bound: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Ending {
    LoggedOut,
    Refused {
        reason: String,
        /// The server no longer knows the client, so its registration is of no use.
        client_unknown: bool,
    },
}

impl Ending {
    /// A refusal that does not blame the client.
    pub(super) fn refused(reason: &str) -> Self {
        Self::Refused { reason: reason.to_owned(), client_unknown: false }
    }

    pub(crate) fn reason(&self) -> &str {
        match self {
            Self::LoggedOut => "logged out",
            Self::Refused { reason, .. } => reason,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::Value;

    use super::*;
    use crate::oauth::Credential;
    use crate::vault::Vault;

    /// Whether all that `stored` holds is in `kept`, which may have newer fields too.
    fn is_kept(stored: &Value, kept: &Value) -> bool {
        match stored {
            Value::Object(fields) => fields.iter().all(|(name, field)| is_kept(field, &kept[name])),
            _ => stored == kept,
        }
    }

    #[test]
    fn a_vault_of_format_1_opens_whole() {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join("vault")).unwrap();
        for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/vault-1"))
            .unwrap()
            .map(Result::unwrap)
        {
            std::fs::copy(file.path(), home.path().join("vault").join(file.file_name())).unwrap();
        }
        let mut records = BTreeMap::new();
        for slot in Vault::new(home.path()).open().unwrap() {
            let json = slot.read().unwrap().unwrap().record;
            let record: Record = serde_json::from_slice(&json).unwrap();
            assert!(is_kept(
                &serde_json::from_slice(&json).unwrap(),
                &serde_json::to_value(&record).unwrap()
            ));
            assert_eq!(grant_id(&record.terms.resource, &record.terms.account), slot.id());
            records.insert(slot.name(), record);
        }

        assert_eq!(
            records.keys().collect::<Vec<_>>(),
            ["lasting", "machine", "out", "refused", "rotating"]
        );
        assert_eq!(records["rotating"].refresh_token, Some("refresh-rotating".into()));
        assert!(records["rotating"].terms.authority.dpop.is_some());
        assert_eq!(
            records["lasting"].lasting_token.as_ref().unwrap().value,
            "access-lasting".into()
        );
        let machine = records["machine"].terms.authority.client.as_ref().unwrap();
        assert_eq!(machine.credential, Credential::Basic("client-secret".into()));
        assert_eq!(records["out"].ended, Some(Ending::LoggedOut));
        assert!(records["refused"].ended.as_ref().unwrap().reason().contains("invalid_grant"));
    }
}
