//! Follows the login. Only a request from the host starts the daemon.

use std::time::Duration;

use broker_client::proto::DEFAULT_ACCOUNT;
use broker_client::{ErrorCode, Event, GrantState, GrantStatus};
use tokio::time::sleep;

use super::Front;
use crate::fault::{Fault, Kind};
use crate::server::Cause;

const EVENTS_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Login {
    pub(super) grant: Option<GrantStatus>,
    pub(super) was_ever_needed: bool,
    /// A request of this bridge has been refused for want of a login or a scope.
    is_challenged: bool,
    is_needed: bool,
    /// The daemon has said that there is no grant, so requests go without a credential.
    is_anonymous: bool,
}

impl Login {
    /// Whether no request can get through, unlike when only a scope is missing.
    pub(super) fn is_absent(&self) -> bool {
        self.grant.as_ref().map_or(self.is_challenged, |grant| grant.state == GrantState::Required)
    }

    fn is_short_of_scopes(&self) -> bool {
        self.grant.as_ref().is_some_and(|grant| !grant.wanted_scopes.is_empty())
    }

    fn update(&mut self, grant: Option<GrantStatus>) {
        self.is_anonymous = grant.is_none();
        self.grant = grant;
        self.is_challenged &= self.is_absent() || self.is_short_of_scopes();
        self.is_needed = self.is_absent() || self.is_challenged;
        self.was_ever_needed |= self.is_needed;
    }

    /// Changes with each login and logout, and not with a refresh.
    fn stamp(&self) -> Option<u64> {
        let live = self.grant.as_ref().filter(|grant| grant.state == GrantState::Authorized);
        live.map(|grant| grant.logged_in_at)
    }
}

impl Front {
    pub(super) fn needs_login(&self) -> bool {
        self.login.borrow().is_needed
    }

    /// Learns from a failed request, and adds what the host can do about it.
    pub(super) async fn notice(&self, mut fault: Fault) -> Fault {
        match fault.kind {
            Kind::LoginRequired => {
                self.login.borrow_mut().is_challenged = true;
                let _ = self.review_login(Cause::Background).await;
                // A name that no login has leads to no server to sign in to.
                let is_known = self.target.is_url() || self.login.borrow().grant.is_some();
                if self.needs_login() && is_known {
                    let tool = self.sign_in_name();
                    fault.message += &format!(". Or call the `{tool}` tool for a link to open");
                }
            }
            Kind::Unavailable | Kind::OutcomeUnknown => {
                self.is_failing.set(true);
                self.outage.request_catch_up();
            }
            Kind::TokenRejected => self.is_failing.set(true),
            _ => {}
        }
        fault
    }

    /// Asks the daemon about the grant, and acts on what has changed.
    pub(super) async fn review_login(&self, cause: Cause) -> Result<(), Fault> {
        let _in_order = self.reviewing.lock().await;
        let grant = self.grant(cause).await?;
        self.memory.locate(grant.as_ref());
        let (was_needed, before) = (self.needs_login(), self.login.borrow().stamp());
        let was_short_of_scopes = self.login.borrow().is_short_of_scopes();
        let was_anonymous = self.login.borrow().is_anonymous;
        self.login.borrow_mut().update(grant);
        let (is_needed, after) = (self.needs_login(), self.login.borrow().stamp());
        let has_changed = after != before && (before.is_some() || was_anonymous);
        // A new login may be another person's. After a step-up the session is worth keeping.
        if has_changed && !(after.is_some() && was_short_of_scopes) {
            self.server.forget_login();
        }
        if has_changed || (was_needed && !is_needed) {
            self.outage.record_login();
        }
        if was_needed != is_needed {
            self.announce("tools").await;
        }
        Ok(())
    }

    /// The grant that requests are sent with, if there is one.
    pub(super) async fn grant(&self, cause: Cause) -> Result<Option<GrantStatus>, Fault> {
        let broker = if cause == Cause::Host { &self.broker } else { &self.observer };
        let grants = match Box::pin(broker.status_of(self.target.clone())).await {
            Ok(status) => status.grants,
            Err(error) if error.code() == Some(ErrorCode::NotFound) => Vec::new(),
            Err(error) if error.is_login_required() => Vec::new(),
            Err(error) => return Err(error.into()),
        };
        let account = self.target.account.as_deref().unwrap_or(DEFAULT_ACCOUNT).trim();
        let is_ours = |grant: &GrantStatus| {
            !self.target.is_url() || grant.account.eq_ignore_ascii_case(account)
        };
        Ok(grants.into_iter().filter(is_ours).max_by_key(|grant| grant.resource.len()))
    }

    pub(super) async fn follow_events(&self) {
        let mut events = self.broker.events();
        loop {
            match events.next().await {
                Ok(Event::Sync) => self.outage.ease(),
                Ok(Event::Grant { .. } | Event::Forgotten { .. }) => {}
                Ok(_) => continue,
                Err(_) => sleep(EVENTS_PAUSE).await,
            }
            let _ = self.review_login(Cause::Background).await;
        }
    }
}
