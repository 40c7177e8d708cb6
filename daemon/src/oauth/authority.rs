use serde::{Deserialize, Serialize};
use url::Url;

use super::client::{Client, Credential};
use super::dpop::DpopKey;
use super::endpoint::Server;
use crate::net::{Net, Route};

/// All that it takes to ask one authorization server for one grant's tokens.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Authority {
    /// Unknown for a server that was given by its endpoints alone.
    pub(crate) issuer: Option<String>,
    pub(crate) token_endpoint: Url,
    pub(crate) revocation_endpoint: Option<Url>,
    /// An assertion may stand without a client.
    pub(crate) client: Option<Client>,
    /// The `resource` parameter, byte for byte as it was published.
    pub(crate) resource: Option<String>,
    pub(crate) needs_scope_on_refresh: bool,
    pub(crate) dpop: Option<DpopKey>,
    pub(crate) route: Route,
}

impl Authority {
    pub(crate) fn of_public_client(token_endpoint: Url, client_id: &str, route: Route) -> Self {
        let client = Some(Client { id: client_id.to_owned(), credential: Credential::None });
        Self {
            issuer: None,
            token_endpoint,
            revocation_endpoint: None,
            client,
            resource: None,
            needs_scope_on_refresh: false,
            dpop: None,
            route,
        }
    }

    pub(crate) fn reached_by<'a>(&'a self, net: &'a Net) -> Server<'a> {
        Server { authority: self, net }
    }

    /// Whom an assertion is addressed to. Naming the issuer keeps another server, which lists this
    /// one's token endpoint as its own, from reusing it.
    pub(super) fn audience(&self) -> &str {
        self.issuer.as_deref().unwrap_or(self.token_endpoint.as_str())
    }
}
