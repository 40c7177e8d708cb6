//! What the socket that a request came through lets it see and use.

use std::sync::Arc;

use broker_proto::{ApiError, ErrorCode, GrantStatus};
use parking_lot::RwLock;

use crate::grant::{Grant, Lookup, Registry, Wanted};

#[derive(Clone)]
pub(crate) enum Access {
    Owner,
    /// These grants, by id, and no sign that there are others.
    Shared(Arc<RwLock<Vec<String>>>),
}

impl Access {
    pub(crate) fn is_owner(&self) -> bool {
        matches!(self, Self::Owner)
    }

    /// Through a shared socket, finding nothing is an error, and the same one whatever exists.
    pub(crate) fn find(
        &self,
        registry: &Registry,
        wanted: &Wanted,
    ) -> Result<Option<Arc<Grant>>, ApiError> {
        if self.is_owner() {
            return Ok(registry.find(wanted, Lookup::Covering));
        }
        let fits = |grant: &Arc<Grant>| match (wanted, grant.terms()) {
            (Wanted::Name { name, account }, terms) => {
                terms.name == *name
                    && account.as_ref().is_none_or(|account| *account == terms.account)
            }
            (Wanted::Url { url, account }, terms) => {
                terms.account == *account && terms.resource.covers(url)
            }
        };
        let longest = self
            .grants(registry)
            .into_iter()
            .filter(fits)
            .max_by_key(|grant| grant.terms().resource.as_str().len());
        longest.map(Some).ok_or_else(|| {
            ApiError::new(
                ErrorCode::Forbidden,
                "this socket shares no login for that target and account",
            )
            .with_hint("`brokerctl status` lists what it shares")
        })
    }

    /// In order of name.
    pub(crate) fn grants(&self, registry: &Registry) -> Vec<Arc<Grant>> {
        let Self::Shared(ids) = self else { return registry.all() };
        let mut grants: Vec<_> = ids.read().iter().filter_map(|id| registry.by_id(id)).collect();
        grants.sort_by_key(|grant| grant.terms().name.clone());
        grants
    }

    /// A grant's failure may name the grant that its identity comes from, or a path.
    pub(crate) fn screen(&self, error: ApiError, name: &str) -> ApiError {
        match error.code {
            _ if self.is_owner() => error,
            ErrorCode::LoginRequired => {
                ApiError::new(error.code, format_args!("{name} needs a login"))
                    .with_hint(format_args!("run `brokerctl login {name}` outside the sandbox"))
            }
            code => ApiError::new(code, format_args!("there is no token for {name} just now"))
                .with_hint("try again later; `brokerctl status` outside the sandbox says why"),
        }
    }

    /// The same for a status, which also tells who the person is.
    pub(crate) fn screen_status(&self, status: GrantStatus) -> GrantStatus {
        if self.is_owner() {
            status
        } else {
            GrantStatus {
                user: None,
                problem: None,
                programs: Vec::new(),
                wanted_scopes: Vec::new(),
                ..status
            }
        }
    }
}
