//! Logins in progress: at most one per grant, owned by the daemon. A pending, failed or cancelled
//! login changes nothing.

mod attempt;
mod browser;
mod callback;
mod device;
mod diagnosis;
mod flow;
mod options;
mod page;
mod plan;
mod redirect;
mod store;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use broker_proto::{
    ApiError, ErrorCode, Event, LoginOutcome, LoginRequest, PendingLogin, Resource, Secret, Target,
};
use parking_lot::Mutex;

use self::attempt::{Attempt, Subject};
use self::flow::Run;
use self::redirect::Redirect;
use crate::audit::{Line, Outcome};
use crate::caller::Caller;
use crate::grant::{Lookup, Registry, Wanted, check_name, derive_name, grant_id};
use crate::oauth::{Failure, FailureKind, Obstacle, Registration};
use crate::services::Services;

/// Each may hold a port.
const MAX_PENDING: usize = 64;
/// Logins whose result can still be asked for, and grants with a memo.
const MAX_REMEMBERED: usize = 256;

pub(crate) struct Logins {
    services: Arc<Services>,
    registry: Arc<Registry>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// By grant id.
    pending: HashMap<String, Arc<Attempt>>,
    recent: VecDeque<Arc<Attempt>>,
    memos: HashMap<String, Memo>,
}

/// What a login that was not stored leaves for the next one. It is kept in memory only.
#[derive(Clone, Default)]
struct Memo {
    registration: Option<Registration>,
    never_called_back: bool,
    /// The server no longer knows the stored registration.
    client_unknown: bool,
}

impl Logins {
    pub(crate) fn new(services: Arc<Services>, registry: Arc<Registry>) -> Arc<Self> {
        Arc::new(Self { services, registry, table: Mutex::default() })
    }

    /// Returns once there is something for the person to do.
    pub(crate) async fn start(
        self: &Arc<Self>,
        mut request: LoginRequest,
        caller: &Caller,
    ) -> Result<PendingLogin, ApiError> {
        /// Stops a login whose starter left before learning its id.
        struct Unclaimed(Option<Arc<Attempt>>);
        impl Drop for Unclaimed {
            fn drop(&mut self) {
                self.0.take().inspect(|attempt| attempt.stop("whoever started it has left"));
            }
        }

        request.options = options::check(request.options)?;
        self.registry.open().await?;
        let is_own = !request.join;
        let attempt = self.begin(request, caller)?;
        let mut unclaimed = Unclaimed(is_own.then(|| attempt.clone()));
        let started = attempt.started().await;
        unclaimed.0 = None;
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
        let cause =
            match Redirect::from_pasted(address.expose()).map(|redirect| attempt.offer(redirect)) {
                Some(true) => return Ok(()),
                Some(false) => "that address is from another login",
                None => "that is not the address where the browser ended up",
            };
        Err(ApiError::new(ErrorCode::BadRequest, cause)
            .with_hint("approve the login, then paste the whole address, which has `code=` in it"))
    }

    /// Stops the target's pending login and waits for its end. Returns its name if there was one.
    pub(crate) async fn cancel_for_logout(&self, target: &Target, forget: bool) -> Option<String> {
        let grant_id = self.subject(&self.table.lock(), target, None).ok()?.grant_id;
        let attempt = self.table.lock().pending.get(&grant_id).cloned();
        if let Some(attempt) = &attempt {
            attempt.stop("a logout ended it");
            let _ = attempt.ended().await;
        }
        if forget {
            self.table.lock().memos.remove(&grant_id);
        }
        attempt.map(|attempt| attempt.subject.name.clone())
    }

    pub(crate) fn cancel_all(&self) {
        for attempt in self.table.lock().pending.values() {
            attempt.cancel("the daemon is stopping");
        }
    }

    pub(crate) fn pending(&self) -> Vec<PendingLogin> {
        let mut logins: Vec<_> =
            self.table.lock().pending.values().filter_map(|attempt| attempt.summary()).collect();
        logins.sort_by(|a, b| a.name.cmp(&b.name));
        logins
    }

    fn begin(
        self: &Arc<Self>,
        request: LoginRequest,
        caller: &Caller,
    ) -> Result<Arc<Attempt>, ApiError> {
        let mut table = self.table.lock();
        let target = Target { target: request.target.clone(), account: request.account.clone() };
        let subject = self.subject(&table, &target, request.name.as_deref())?;
        let predecessor = table.pending.get(&subject.grant_id).cloned();
        match &predecessor {
            _ if !self.services.shutdown.is_running() => {
                return Err(ApiError::new(ErrorCode::Stopping, "the daemon is stopping"));
            }
            Some(pending) if request.join && !pending.is_stopping() => return Ok(pending.clone()),
            None if table.pending.len() >= MAX_PENDING => {
                let message = format!("{MAX_PENDING} logins are pending already");
                return Err(ApiError::new(ErrorCode::Unavailable, message)
                    .with_hint("finish or cancel some; `brokerctl status` lists them"));
            }
            _ => {}
        }
        let attempt = Attempt::new(subject);
        predecessor.iter().for_each(|pending| pending.replace_with(attempt.clone()));
        table.pending.insert(attempt.subject.grant_id.clone(), attempt.clone());
        table.recent.truncate(MAX_REMEMBERED - 1);
        table.recent.push_front(attempt.clone());
        let run = Run { logins: self.clone(), attempt: attempt.clone(), request };
        self.services.shutdown.spawn_essential(drive(run, predecessor, caller.clone()));
        Ok(attempt)
    }

    /// The grant that a target means, with the name that it has or will get.
    fn subject(
        &self,
        table: &Table,
        target: &Target,
        wished_name: Option<&str>,
    ) -> Result<Subject, ApiError> {
        let wanted = Wanted::parse(target)?;
        let stored = self.registry.find(&wanted, Lookup::Exact).map(|grant| grant.terms());
        let owner_of = |name: &str| {
            let pending = table.pending.values().find(|attempt| attempt.subject.name == name);
            self.registry.owner_of(name).or(pending.map(|attempt| attempt.subject.grant_id.clone()))
        };
        let (mut url, account) = match (&wanted, &stored) {
            (Wanted::Url { url, account }, _) => (url.clone(), account.clone()),
            (Wanted::Name { .. }, Some(terms)) => (terms.url.clone(), terms.account.clone()),
            (Wanted::Name { name, .. }, None) => {
                match owner_of(name).and_then(|id| table.pending.get(&id)) {
                    Some(pending) => (pending.subject.url.clone(), pending.subject.account.clone()),
                    None => {
                        return Err(self.registry.explain_miss(
                            &wanted,
                            Lookup::Exact,
                            ErrorCode::BadRequest,
                        ));
                    }
                }
            }
        };
        url.set_fragment(None);
        let grant_id = grant_id(&Resource::from(&url), &account);
        let is_taken = |name: &str| owner_of(name).is_some_and(|owner| owner != grant_id);
        let usual_name = stored
            .map(|terms| terms.name.clone())
            .or_else(|| Some(table.pending.get(&grant_id)?.subject.name.clone()));
        let name = match wished_name.map(check_name).transpose()?.or(usual_name) {
            Some(name) if is_taken(&name) => {
                let hint = format!(
                    "choose another with --name, or run `brokerctl logout {name} --forget`"
                );
                return Err(ApiError::new(
                    ErrorCode::BadRequest,
                    format_args!("another login is named {name}"),
                )
                .with_hint(hint));
            }
            Some(name) => name,
            None => derive_name(&url, &account, is_taken),
        };
        Ok(Subject { grant_id, name, url, account })
    }

    fn by_id(&self, id: &str) -> Result<Arc<Attempt>, ApiError> {
        let table = self.table.lock();
        table
            .pending
            .values()
            .chain(&table.recent)
            .find(|attempt| attempt.id == id)
            .cloned()
            .ok_or_else(|| {
                ApiError::new(
                    ErrorCode::NotFound,
                    "there is no such login; the daemon may have restarted",
                )
                .with_hint("run `brokerctl status`, and log in again if need be")
            })
    }
}

impl Table {
    fn memo(&mut self, grant_id: &str) -> &mut Memo {
        if self.memos.len() >= MAX_REMEMBERED {
            self.memos.retain(|id, _| self.pending.contains_key(id));
        }
        self.memos.entry(grant_id.to_owned()).or_default()
    }
}

async fn drive(run: Run, predecessor: Option<Arc<Attempt>>, caller: Caller) {
    let Run { logins, attempt, .. } = &run;
    let Subject { grant_id, name, url, .. } = &attempt.subject;
    let resource = Resource::from(url);
    let line = Line { grant: Some((name, &resource)), ..Line::by(&caller) };
    if let Some(predecessor) = predecessor {
        let _ = predecessor.ended().await;
    }
    line.write(Outcome::LoginStarted);
    let result = run.complete().await;

    let mut table = logins.table.lock();
    if table.pending.get(grant_id).is_some_and(|pending| Arc::ptr_eq(pending, attempt)) {
        table.pending.remove(grant_id);
    }
    match &result {
        Ok(_) => {
            table.memos.remove(grant_id);
            line.write(Outcome::LoginStored);
        }
        Err(error) if error.code == ErrorCode::LoginCancelled => {
            line.write(Outcome::LoginCancelled)
        }
        // Only the step, since the rest may quote the server.
        Err(error) => {
            Line { detail: error.message.split_once(" failed: ").map(|(step, _)| step), ..line }
                .write(Outcome::LoginFailed)
        }
    }
    logins.services.publish(Event::LoginEnded {
        id: attempt.id.clone(),
        name: name.clone(),
        error: result.as_ref().err().cloned(),
    });
    attempt.finish(result);
}

/// A server's refusal of a step, with the flag that is most likely to help.
fn refusal(step: &str, failure: &Failure) -> Obstacle {
    let hint = match failure.code.as_deref().unwrap_or_default() {
        "access_denied" => "the consent was declined; run `brokerctl login` again and approve it",
        "invalid_scope" => {
            "run `brokerctl login` with --scope, naming scopes that the server grants"
        }
        "invalid_target" | "invalid_resource" => {
            "run `brokerctl login` with --no-resource, or name the right one with --resource"
        }
        "invalid_dpop_proof" => {
            "run `brokerctl login` with --dpop; if you did, `brokerctl doctor URL` checks the clock"
        }
        "invalid_client" | "unauthorized_client" => {
            "check the client's ID and secret; a registered client is made anew at the next `brokerctl login`"
        }
        _ if failure.mentions("resource") => {
            "if the server rejects the resource parameter, run `brokerctl login` with --no-resource"
        }
        _ if failure.is_temporary() => "run `brokerctl login` again later",
        _ => "run `brokerctl login` again; `brokerctl doctor URL` shows what the server offers",
    };
    let obstacle = Obstacle::at(step, failure, failure.hint.unwrap_or(hint));
    match &failure.kind {
        FailureKind::Blocked(error) => ApiError::clone(error).into(),
        _ if failure.is_temporary() => obstacle.temporary(),
        _ => obstacle,
    }
}
