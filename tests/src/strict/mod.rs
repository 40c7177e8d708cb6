//! An authorization server and MCP server that punish every mistake, after a production one.
//!
//! - Each connection, `/mcp/connections/{uuid}`, is its own resource and audience.
//! - `resource` is required on every leg, PKCE is S256 only, codes are single-use, and redirects
//!   carry `iss`. Consent is given at once.
//! - A refresh consumes the refresh token and kills the old access token. Reuse revokes the family.
//! - MCP is stateless. Its tools are `echo {text}`, `blob {bytes}`, `progress {steps}` and
//!   `sleep {ms}`. Any path under a connection is a plain API that answers `{method, path, body}`.

mod authorize;
mod clients;
mod direct;
mod gate;
mod knobs;
mod ledger;
mod resource;
mod routes;
mod token;
mod tools;

use std::sync::{Arc, Mutex, MutexGuard};

pub use self::direct::{Changes, Direct};
pub use self::gate::{Gate, Step, When};
pub use self::knobs::{Counts, Knobs, Registration};
use self::ledger::Ledger;
use crate::Server;

/// The strict server. Dropping it stops it.
pub struct Strict {
    server: Server,
    ledger: Shared,
}

type Shared = Arc<Mutex<Ledger>>;

impl Strict {
    pub fn start() -> Self {
        Self::with(Knobs::default())
    }

    pub fn with(knobs: Knobs) -> Self {
        let ledger = Shared::default();
        let server = Server::start(|origin| {
            *ledger.lock().unwrap() = Ledger { issuer: origin.into(), knobs, ..Ledger::default() };
            routes::router(ledger.clone())
        });
        Self { server, ledger }
    }

    /// `http://127.0.0.1:PORT`. The endpoints are `/oauth/{register,authorize,token,revoke}`.
    pub fn issuer(&self) -> &str {
        self.server.origin()
    }

    /// The URL of connection 0.
    pub fn resource(&self) -> String {
        self.connection(0)
    }

    /// The URL of any connection.
    pub fn connection(&self, number: usize) -> String {
        format!("{}/mcp/connections/7c9e6679-7425-40de-944b-{number:012x}", self.issuer())
    }

    /// Changes knobs while it runs.
    pub fn set(&self, change: impl FnOnce(&mut Knobs)) {
        change(&mut self.ledger().knobs);
    }

    pub fn counts(&self) -> Counts {
        self.ledger().counts
    }

    /// Every code, token, client secret, `state` and PKCE value that it has issued or been sent.
    pub fn secrets(&self) -> Vec<String> {
        self.ledger().secrets.clone()
    }

    /// The refresh tokens that would work now.
    pub fn live_refresh_tokens(&self) -> Vec<String> {
        self.ledger().live().filter_map(|family| family.refresh_token.clone()).collect()
    }

    /// Whether [`Self::resource`] would take this access token now.
    pub fn accepts(&self, token: &str) -> bool {
        self.accepts_at(&self.resource(), token)
    }

    pub fn accepts_at(&self, resource: &str, token: &str) -> bool {
        self.ledger().bearer(resource, token).is_some()
    }

    /// Refuses every access token issued so far. Refresh tokens keep working.
    pub fn expire_access_tokens(&self) {
        self.ledger().access_tokens.clear();
    }

    /// Widens a connection's permissions, which revokes its grants.
    pub fn widen(&self, resource: &str) {
        let mut ledger = self.ledger();
        for family in ledger.families.iter_mut().filter(|family| family.resource == resource) {
            family.revoked = true;
        }
    }

    /// Registers a client by hand. One with a secret must use `client_secret_basic`. A loopback
    /// `redirect_uri` with no port stands for any port. An https `id` stands for a client ID
    /// metadata document that the server has fetched.
    pub fn add_client(&self, id: &str, secret: Option<&str>, redirect_uri: &str) {
        let mut ledger = self.ledger();
        ledger.secrets.extend(secret.map(str::to_owned));
        let client = clients::Client {
            secret: secret.map(str::to_owned),
            redirect_uris: vec![redirect_uri.into()],
        };
        ledger.clients.insert(id.into(), client);
    }

    /// Holds the next request of this kind, before or after the server acts on it.
    pub fn hold(&self, step: Step, when: When) -> Gate {
        self.ledger().gates.add(step, when)
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }
}
