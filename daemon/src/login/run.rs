//! What the steps of one login share, whichever flow it takes.

use std::sync::Arc;
use std::time::Duration;

use broker_proto::{Event, LoginRequest, LoginStep};
use parking_lot::Mutex;

use super::attempt::Attempt;
use super::plan::Plan;
use super::refusal::refusal;
use super::table::{Memo, Table};
use crate::clock::Moment;
use crate::grant::Registry;
use crate::net::Net;
use crate::oauth::{Failure, Obstacle, Purpose, Registration, Reply, Tokens, register};
use crate::services::Services;

pub(super) const TIME_TO_APPROVE: Duration = Duration::from_secs(10 * 60);

pub(super) struct Run {
    pub(super) services: Arc<Services>,
    pub(super) registry: Arc<Registry>,
    pub(super) table: Arc<Mutex<Table>>,
    pub(super) attempt: Arc<Attempt>,
    pub(super) request: LoginRequest,
}

pub(super) struct Obtained {
    pub(super) tokens: Tokens,
    pub(super) sent: Moment,
}

impl Run {
    /// Takes the last registration out of the plan, and returns one that could be used again. A
    /// configured client comes before any.
    pub(super) fn known_registration(
        &self,
        plan: &mut Plan,
        purpose: Purpose,
    ) -> Option<Registration> {
        let memo = self.memo();
        let stored = plan.registration.take().filter(|_| !memo.client_unknown);
        if plan.authority.client.is_some() {
            return None;
        }
        let suits =
            |known: &Registration| known.suits(&plan.server, purpose, Moment::now().timestamp());
        memo.registration.filter(suits).or(stored.filter(suits))
    }

    /// For the browser flow with `redirect_uri`, and for the device flow without.
    pub(super) async fn register(
        &self,
        plan: &mut Plan,
        redirect_uri: Option<&str>,
    ) -> Result<(), Obstacle> {
        let endpoint = plan.registration_endpoint()?;
        let route = &plan.authority.route;
        let registration =
            register(self.net(), route, &plan.server, endpoint, redirect_uri, &plan.scopes)
                .await
                .map_err(|failure| not_registered(plan, &failure))?;
        self.remember(|memo| memo.registration = Some(registration.clone()));
        plan.use_registration(registration);
        Ok(())
    }

    pub(super) fn accept(
        &self,
        step: &str,
        reply: Reply,
        sent: Moment,
    ) -> Result<Obtained, Obstacle> {
        let Some(failure) = reply.failure else {
            return Ok(Obtained { tokens: reply.tokens, sent });
        };
        if failure.is_client_unknown() {
            self.remember(|memo| {
                memo.registration = None;
                memo.client_unknown = true;
            });
        }
        Err(refusal(step, &failure))
    }

    pub(super) fn show(&self, plan: &mut Plan, step: LoginStep, time: Duration) {
        self.attempt.show(step, plan.scopes.clone(), std::mem::take(&mut plan.notes), time);
        if let Some(login) = self.attempt.summary() {
            self.services.publish(Event::LoginStarted { login: Box::new(login) });
        }
    }

    pub(super) fn net(&self) -> &Net {
        &self.services.net
    }

    pub(super) fn memo(&self) -> Memo {
        self.table.lock().memo(&self.attempt.subject.grant_id)
    }

    pub(super) fn remember(&self, change: impl FnOnce(&mut Memo)) {
        change(self.table.lock().memo_mut(&self.attempt.subject.grant_id));
    }
}

fn not_registered(plan: &Plan, failure: &Failure) -> Obstacle {
    if ["redirect", "callback", "loopback"].iter().any(|word| failure.mentions(word)) {
        let hint = "name a callback that the server accepts, as in --redirect-uri \
                    https://app.example.com/callback, and paste the address where the browser ends \
                    up";
        return Obstacle::at("registration", failure, hint);
    }
    if failure.is_verdict() {
        return plan.needs_client(failure);
    }
    refusal("registration", failure)
}
