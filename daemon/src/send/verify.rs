//! Asks a resource whether it accepts a token, where a 401 is missing or in doubt.
//!
//! A host runs its header helper again after a 401, without saying why. Refreshing at each run
//! would be a storm, and never refreshing would leave the host stuck. So the daemon asks the
//! resource, and refreshes only on a real 401.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use broker_proto::ApiError;
use http::StatusCode;
use parking_lot::Mutex;

use super::Sender;
use super::outgoing::authorize;
use crate::caller::Caller;
use crate::grant::{Ask, Grant, Served};
use crate::net::Connection;
use crate::oauth::{Challenge, Knock};
use crate::platform::uptime;

/// A token that was issued or tried this recently is not tried again.
const TRUSTED_FOR: Duration = Duration::from_secs(2);
/// Helpers have ten seconds in all, and a resource that is slow gets the benefit of the doubt.
const WAIT: Duration = Duration::from_secs(2);
/// A resource that refuses a new token too may refuse this request whatever the token.
const USELESS_FOR: Duration = Duration::from_secs(600);
/// How long a grant's 401s are checked at its resource, after one that was not the token's fault.
const MISLEADING_FOR: Duration = Duration::from_secs(60);

/// Uptimes, by grant.
#[derive(Default)]
pub(super) struct Trials {
    /// Until when nothing is tried for helpers. They queue on it, and so share a try.
    quiet: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Duration>>>>,
    misled: Mutex<HashMap<String, Duration>>,
}

impl Trials {
    pub(super) fn note_misleading(&self, grant_id: &str) {
        self.misled.lock().insert(grant_id.to_owned(), uptime());
    }

    pub(super) fn has_misled(&self, grant_id: &str) -> bool {
        self.misled.lock().get(grant_id).is_some_and(|at| uptime() < *at + MISLEADING_FOR)
    }
}

impl Sender {
    pub(crate) async fn verified_token(
        &self,
        grant: &Arc<Grant>,
        ask: &Ask,
        caller: &Caller,
        wait: Duration,
    ) -> Result<Served, ApiError> {
        let served = grant.token(ask, caller, wait).await?;
        // With no other token to give, a misleading 401 could only cost the login.
        if !served.is_renewable
            || served.token.is_bound
            || uptime() < served.token.received + TRUSTED_FOR
        {
            return Ok(served);
        }
        let trial = self.trials.quiet.lock().entry(grant.id.clone()).or_default().clone();
        let mut quiet_until = trial.lock().await;
        if uptime() >= *quiet_until {
            let mut quiet_for = TRUSTED_FOR;
            if self.is_refused(&served).await {
                let rejected = Some(served.token.fingerprint.clone());
                let renewed = grant.token(&Ask { rejected, ..ask.clone() }, caller, wait).await?;
                quiet_for = if self.is_refused(&renewed).await { USELESS_FOR } else { TRUSTED_FOR };
            }
            *quiet_until = uptime() + quiet_for;
        }
        drop(quiet_until);
        // Another caller's try may have replaced it, or a logout ended it.
        match grant.check_lease(&served.generation, &served.token.fingerprint) {
            Ok(()) => Ok(served),
            Err(_) => grant.token(ask, caller, wait).await,
        }
    }

    pub(super) async fn is_refused(&self, served: &Served) -> bool {
        let terms = &served.terms;
        // A server that had to be named is not an MCP server, and gets no POST with a credential.
        let is_mcp = terms.options.issuer.is_none() && terms.options.token_endpoint.is_none();
        let mut request =
            if is_mcp { Knock::ListTools } else { Knock::Get }.request(terms.url.clone(), None);
        if authorize(&mut request, served).is_err() {
            return false;
        }
        let response = self
            .services
            .net
            .open_within(&terms.authority.route, Connection::Pooled, request, WAIT)
            .await;
        response.is_ok_and(|response| {
            let challenge = Challenge::read(response.headers()).unwrap_or_default();
            response.status() == StatusCode::UNAUTHORIZED && !challenge.has_error("use_dpop_nonce")
        })
    }
}
