//! One login from start to end: plan, obtain tokens, store. Until the last step it changes nothing.

use std::sync::Arc;
use std::time::Duration;

use broker_proto::{ApiError, ErrorCode, Event, Flow, LoginOutcome, LoginRequest, LoginStep};

use super::attempt::Attempt;
use super::plan::{Brief, Plan};
use super::{Logins, Memo, browser, device, refusal, store};
use crate::clock::Moment;
use crate::grant::unattended;
use crate::net::Net;
use crate::oauth::{Explorer, FailureKind, Obstacle, Registration, Reply, Tokens, register};
use crate::vault::Slot;

pub(super) const TIME_TO_APPROVE: Duration = Duration::from_secs(10 * 60);

pub(super) struct Run {
    pub(super) logins: Arc<Logins>,
    pub(super) attempt: Arc<Attempt>,
    pub(super) request: LoginRequest,
}

pub(super) struct Obtained {
    pub(super) tokens: Tokens,
    pub(super) sent: Moment,
}

impl Run {
    pub(super) async fn complete(&self) -> Result<LoginOutcome, ApiError> {
        let (slot, plan, obtained) = tokio::select! {
            biased;
            error = self.attempt.stopped() => return Err(error),
            obtained = self.obtain() => obtained.map_err(|obstacle| obstacle.error)?,
        };
        // Past this point a cancellation comes too late, so that no write is left half done.
        store::store(self, slot, plan, obtained).await
    }

    async fn obtain(&self) -> Result<(Slot, Plan, Obtained), Obstacle> {
        let (subject, registry) = (&self.attempt.subject, &self.logins.registry);
        let history = registry.by_id(&subject.grant_id).map(|grant| grant.history());
        let brief = Brief {
            url: subject.url.clone(),
            given: self.request.options.clone(),
            shell: self.request.shell.clone(),
            history,
        };
        let config = self.logins.services.config.current()?;
        let mut plan = brief.plan(&mut Explorer::new(self.net(), brief.route().await?)).await?;
        if config.network.proxy.is_some()
            && plan
                .authority
                .route
                .shell
                .proxy
                .as_ref()
                .is_some_and(|proxy| Some(proxy) != config.network.proxy.as_ref())
        {
            plan.notes.push(
                "The proxy setting in config.toml is used, not the one in this shell.".into(),
            );
        }

        let flow = plan.flow();
        // It would work once, and replace the login that it depends on.
        if matches!(&flow, Flow::Idp { grant } if registry.owner_of(grant).as_ref() == Some(&subject.grant_id))
        {
            let error =
                ApiError::new(ErrorCode::BadRequest, "a grant cannot be its own identity provider");
            return Err(error.with_hint("give --idp the name of another grant").into());
        }
        let tries_device = self.request.prefer_device
            && plan.options.flow.is_none()
            && plan.check(&Flow::Device).is_ok();
        if !tries_device {
            plan.check(&flow)?;
        }
        let slot = registry.prepare_login(&subject.grant_id, &subject.name).await?;
        let obtained = match flow {
            Flow::Browser if tries_device => self.by_device_if_possible(&mut plan).await,
            Flow::Browser => browser::obtain(self, &mut plan).await,
            Flow::Device => {
                let code = device::begin(self, &mut plan).await?;
                device::wait(self, &mut plan, code).await
            }
            _ => self.unattended(&mut plan).await,
        }?;
        Ok((slot, plan, obtained))
    }

    /// A server that has the device flow may not allow it to this client.
    async fn by_device_if_possible(&self, plan: &mut Plan) -> Result<Obtained, Obstacle> {
        let before = (plan.authority.client.clone(), plan.registration.clone());
        if let Ok(code) = device::begin(self, plan).await {
            plan.notes.push("There is no browser here, so this uses a device code. --no-browser gives an address to open instead.".into());
            return device::wait(self, plan, code).await;
        }
        (plan.authority.client, plan.registration) = before;
        plan.check(&Flow::Browser)?;
        browser::obtain(self, plan).await
    }

    async fn unattended(&self, plan: &mut Plan) -> Result<Obtained, Obstacle> {
        plan.registration = None;
        self.show(plan, LoginStep::None, TIME_TO_APPROVE);
        let (registry, name) = (&self.logins.registry, &self.attempt.subject.name);
        loop {
            let (server, sent) = (plan.authority.reached_by(self.net()), Moment::now());
            let reply =
                unattended::obtain(registry, &server, &plan.options, &plan.scopes, name).await;
            if !plan.move_secret_to_body(reply.failure.as_ref()) {
                return self.accept("the token request", reply, sent);
            }
        }
    }

    /// Takes out of the plan the registration that could be used again, unless a client is configured.
    pub(super) fn known_registration(
        &self,
        plan: &mut Plan,
        by_browser: bool,
    ) -> Option<Registration> {
        let memo = self.memo();
        let stored = plan.registration.take().filter(|_| !memo.client_unknown);
        let suits = |known: &Registration| {
            plan.authority.client.is_none()
                && known.suits(&plan.server, by_browser, Moment::now().timestamp())
        };
        memo.registration.into_iter().chain(stored).find(suits)
    }

    pub(super) async fn register(
        &self,
        plan: &mut Plan,
        redirect_uri: Option<&str>,
    ) -> Result<(), Obstacle> {
        let endpoint = plan.registration_endpoint()?;
        let registration = register(self.net(), &plan.authority.route, &plan.server, endpoint, redirect_uri, &plan.scopes).await.map_err(|failure| {
            if ["redirect", "callback", "loopback"].iter().any(|word| failure.mentions(word)) {
                let hint = "name a callback that the server accepts, as in --redirect-uri https://app.example.com/callback, and paste the address where the browser ends up";
                Obstacle::at("registration", failure, hint)
            } else if failure.is_verdict() {
                plan.needs_client(failure)
            } else {
                refusal("registration", &failure)
            }
        })?;
        self.remember(|memo| memo.registration = Some(registration.clone()));
        (plan.authority.client, plan.registration) =
            (Some(registration.client.clone()), Some(registration));
        Ok(())
    }

    pub(super) fn accept(
        &self,
        step: &str,
        reply: Reply,
        sent: Moment,
    ) -> Result<Obtained, Obstacle> {
        let tokens = reply.into_result().map_err(|failure| {
            if failure.kind == (FailureKind::Refused { client_unknown: true }) {
                self.remember(|memo| (memo.registration, memo.client_unknown) = (None, true));
            }
            refusal(step, &failure)
        })?;
        Ok(Obtained { tokens, sent })
    }

    pub(super) fn show(&self, plan: &mut Plan, step: LoginStep, time: Duration) {
        self.attempt.show(step, plan.scopes.clone(), std::mem::take(&mut plan.notes), time);
        if let Some(login) = self.attempt.summary() {
            self.logins.services.publish(Event::LoginStarted { login: Box::new(login) });
        }
    }

    pub(super) fn net(&self) -> &Net {
        &self.logins.services.net
    }

    pub(super) fn memo(&self) -> Memo {
        self.logins
            .table
            .lock()
            .memos
            .get(&self.attempt.subject.grant_id)
            .cloned()
            .unwrap_or_default()
    }

    pub(super) fn remember(&self, change: impl FnOnce(&mut Memo)) {
        change(self.logins.table.lock().memo(&self.attempt.subject.grant_id));
    }
}
