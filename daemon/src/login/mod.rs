//! Logins in progress: at most one per grant, owned by the daemon. A pending, failed or cancelled
//! login changes nothing.

mod attempt;
mod brief;
mod browser;
mod callback;
mod device;
mod diagnosis;
mod flow;
mod options;
mod page;
mod plan;
mod redirect;
mod refusal;
mod run;
mod store;
mod table;

use std::sync::Arc;

use broker_proto::{ApiError, ErrorCode, LoginOutcome, LoginRequest, PendingLogin, Secret, Target};
use parking_lot::Mutex;

use self::attempt::{Attempt, Stray};
use self::redirect::Redirect;
use self::run::Run;
use self::table::Table;
use crate::caller::Caller;
use crate::grant::Registry;
use crate::services::Services;

pub(crate) struct Logins {
    services: Arc<Services>,
    registry: Arc<Registry>,
    table: Arc<Mutex<Table>>,
}

impl Logins {
    pub(crate) fn new(services: Arc<Services>, registry: Arc<Registry>) -> Arc<Self> {
        Arc::new(Self { services, registry, table: Arc::default() })
    }

    /// Returns once there is something for the person to do.
    pub(crate) async fn start(
        self: &Arc<Self>,
        mut request: LoginRequest,
        caller: &Caller,
    ) -> Result<PendingLogin, ApiError> {
        request.options = options::check(request.options)?;
        self.registry.open().await?;
        let is_own = !request.join;
        let attempt = self.begin(request, caller)?;
        let unclaimed = Unclaimed(is_own.then(|| attempt.clone()));
        let started = attempt.started().await;
        unclaimed.claim();
        started
    }

    pub(crate) async fn wait(&self, id: &str) -> Result<LoginOutcome, ApiError> {
        self.by_id(id)?.outcome().await
    }

    /// A login that replaced this one goes on.
    pub(crate) async fn cancel(&self, id: &str) -> Result<(), ApiError> {
        let attempt = self.by_id(id)?;
        if !attempt.cancel("a program asked for that") {
            let message = "it is too late to cancel: the login was approved, and will be stored";
            let hint = format!("to undo it, run `brokerctl logout {}`", attempt.subject.name);
            return Err(ApiError::new(ErrorCode::Forbidden, message).with_hint(hint));
        }
        let _ = attempt.ended().await;
        Ok(())
    }

    pub(crate) fn paste(&self, id: &str, address: &Secret) -> Result<(), ApiError> {
        let attempt = self.by_id(id)?;
        let offered = Redirect::from_pasted(address.expose()).map(|pasted| attempt.offer(pasted));
        let cause = match offered {
            Some(Ok(())) => return Ok(()),
            Some(Err(Stray::OtherLogin)) => "that address is from another login",
            Some(Err(Stray::NotAt(uri))) => {
                let cause =
                    format!("that address is not at {uri}, which is this login's redirect URI");
                return Err(ApiError::new(ErrorCode::BadRequest, cause)
                    .with_hint("if that page sent you on, paste only the part after the `?`"));
            }
            None => "that is not the address where the browser ended up",
        };
        Err(ApiError::new(ErrorCode::BadRequest, cause)
            .with_hint("approve the login, then paste the whole address, which has `code=` in it"))
    }

    /// Stops the target's pending login and waits for its end. Returns its name if there was one.
    pub(crate) async fn cancel_for_logout(&self, target: &Target, forget: bool) -> Option<String> {
        let grant_id = self.table.lock().subject(&self.registry, target, None).ok()?.grant_id;
        let attempt = self.table.lock().pending_for(&grant_id);
        if let Some(attempt) = &attempt {
            attempt.stop("a logout ended it");
            let _ = attempt.ended().await;
        }
        if forget {
            self.table.lock().forget_memo(&grant_id);
        }
        attempt.map(|attempt| attempt.subject.name.clone())
    }

    pub(crate) fn cancel_all(&self) {
        for attempt in self.table.lock().pending() {
            attempt.cancel("the daemon is stopping");
        }
    }

    pub(crate) fn pending(&self) -> Vec<PendingLogin> {
        let mut logins: Vec<_> =
            self.table.lock().pending().filter_map(|attempt| attempt.summary()).collect();
        logins.sort_by(|a, b| a.name.cmp(&b.name));
        logins
    }

    fn begin(&self, request: LoginRequest, caller: &Caller) -> Result<Arc<Attempt>, ApiError> {
        let mut table = self.table.lock();
        let target = Target { target: request.target.clone(), account: request.account.clone() };
        let subject = table.subject(&self.registry, &target, request.name.as_deref())?;
        if !self.services.shutdown.is_running() {
            return Err(ApiError::new(ErrorCode::Stopping, "the daemon is stopping"));
        }
        let predecessor = table.pending_for(&subject.grant_id);
        if let Some(pending) = &predecessor
            && request.join
            && !pending.is_stopping()
        {
            return Ok(pending.clone());
        }
        let attempt = table.add(subject)?;
        let run = Run {
            services: self.services.clone(),
            registry: self.registry.clone(),
            table: self.table.clone(),
            attempt: attempt.clone(),
            request,
        };
        self.services.shutdown.spawn_essential(flow::drive(run, predecessor, caller.clone()));
        Ok(attempt)
    }

    fn by_id(&self, id: &str) -> Result<Arc<Attempt>, ApiError> {
        self.table.lock().by_id(id).ok_or_else(|| {
            let message = "there is no such login; the daemon may have restarted";
            ApiError::new(ErrorCode::NotFound, message)
                .with_hint("run `brokerctl status`, and log in again if need be")
        })
    }
}

/// Stops a login whose starter left before learning its id.
struct Unclaimed(Option<Arc<Attempt>>);

impl Unclaimed {
    fn claim(mut self) {
        self.0 = None;
    }
}

impl Drop for Unclaimed {
    fn drop(&mut self) {
        if let Some(attempt) = &self.0 {
            attempt.stop("whoever started it has left");
        }
    }
}
