//! One login in progress, as those who wait on it see it.

use std::sync::Arc;
use std::time::Duration;

use broker_proto::{ApiError, ErrorCode, LoginOutcome, LoginStep, PendingLogin, Resource};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use url::Url;

use super::redirect::Redirect;
use crate::clock::Moment;
use crate::digest::{fingerprint, random_id};

pub(super) struct Attempt {
    pub(super) id: String,
    pub(super) subject: Subject,
    progress: watch::Sender<Progress>,
    expected: Mutex<Option<Expected>>,
}

/// The redirect that ends the wait for the browser.
struct Expected {
    state_fingerprint: String,
    uri: String,
    waiter: oneshot::Sender<Redirect>,
}

/// Why a redirect was not taken.
pub(super) enum Stray {
    OtherLogin,
    /// It should have been at this address.
    NotAt(String),
}

/// The grant that a login is for, which need not exist yet.
#[derive(Clone)]
pub(super) struct Subject {
    pub(super) grant_id: String,
    pub(super) name: String,
    pub(super) url: Url,
    pub(super) account: String,
}

#[derive(Default)]
struct Progress {
    shown: Option<(PendingLogin, Moment)>,
    /// The person has approved, and the code is being exchanged.
    is_redeeming: bool,
    /// Why it has been told to stop.
    stop: Option<&'static str>,
    successor: Option<Arc<Attempt>>,
    end: Option<Result<LoginOutcome, ApiError>>,
}

impl Attempt {
    pub(super) fn new(subject: Subject) -> Arc<Self> {
        Arc::new(Self {
            id: random_id(),
            subject,
            progress: watch::Sender::default(),
            expected: Mutex::default(),
        })
    }

    /// Publishes what the person has to do, and how long they have.
    pub(super) fn show(
        &self,
        step: LoginStep,
        scopes: Vec<String>,
        notes: Vec<String>,
        time: Duration,
    ) {
        let (Subject { name, url, account, .. }, end) =
            (self.subject.clone(), Moment::now().after(time));
        let resource = Resource::from(&url).to_string();
        let login = PendingLogin {
            id: self.id.clone(),
            name,
            resource,
            account,
            step: Some(step),
            scopes,
            expires_at: end.timestamp(),
            expires_in: time.as_secs(),
            notes,
        };
        self.progress.send_modify(|progress| progress.shown = Some((login, end)));
    }

    /// For status and events: without the step, whose `state` is the starter's business.
    pub(super) fn summary(&self) -> Option<PendingLogin> {
        self.shown().map(|login| PendingLogin { step: None, notes: Vec::new(), ..login })
    }

    /// Waits until there is something for the person to do, here or in a successor.
    pub(super) async fn started(self: Arc<Self>) -> Result<PendingLogin, ApiError> {
        let mut attempt = self;
        loop {
            attempt.until(|progress| progress.shown.is_some() || progress.end.is_some()).await;
            if let Some(login) = attempt.shown() {
                return Ok(login);
            }
            let error = attempt.ended().await.err();
            attempt =
                attempt.successor().ok_or(error.unwrap_or_else(|| cancelled("it has ended")))?;
        }
    }

    /// The result of this login, or of the one that replaced it.
    pub(super) async fn outcome(self: Arc<Self>) -> Result<LoginOutcome, ApiError> {
        let mut attempt = self;
        loop {
            match (attempt.ended().await, attempt.successor()) {
                (Err(_), Some(successor)) => attempt = successor,
                (end, _) => return end,
            }
        }
    }

    /// Its own result, once its port is free and nothing more will be stored.
    pub(super) async fn ended(&self) -> Result<LoginOutcome, ApiError> {
        loop {
            if let Some(end) = self.progress.borrow().end.clone() {
                return end;
            }
            self.until(|progress| progress.end.is_some()).await;
        }
    }

    /// Stops it, unless the person has already approved. On some servers the new login has then
    /// ended the old one, and dropping its tokens would lose both. Returns whether it was in time.
    pub(super) fn cancel(&self, reason: &'static str) -> bool {
        let is_too_late = {
            let progress = self.progress.borrow();
            progress.is_redeeming && progress.end.is_none()
        };
        if !is_too_late {
            self.stop(reason);
        }
        !is_too_late
    }

    pub(super) fn begin_redeeming(&self) {
        self.progress.send_modify(|progress| progress.is_redeeming = true);
    }

    /// For a logout or a newer login, after which its tokens would be of no use.
    pub(super) fn stop(&self, reason: &'static str) {
        self.progress.send_modify(|progress| progress.stop = progress.stop.or(Some(reason)));
    }

    pub(super) fn replace_with(&self, successor: Arc<Self>) {
        self.progress.send_modify(|progress| progress.successor = Some(successor));
        self.stop("another login replaced it");
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.progress.borrow().stop.is_some()
    }

    pub(super) async fn stopped(&self) -> ApiError {
        self.until(|progress| progress.stop.is_some()).await;
        let reason = self.progress.borrow().stop.unwrap_or_default();
        cancelled(reason).with_hint(format_args!(
            "run `brokerctl login {}` to try again",
            self.subject.as_target()
        ))
    }

    pub(super) fn finish(&self, result: Result<LoginOutcome, ApiError>) {
        self.expected.lock().take();
        self.progress.send_modify(|progress| progress.end = Some(result));
    }

    pub(super) fn expect_redirect(&self, state: &str, uri: &str) -> oneshot::Receiver<Redirect> {
        let (waiter, receiver) = oneshot::channel();
        *self.expected.lock() =
            Some(Expected { state_fingerprint: fingerprint(state), uri: uri.to_owned(), waiter });
        receiver
    }

    /// Takes the redirect if it is the one that the login waits for. Only the first one counts.
    pub(super) fn offer(&self, redirect: Redirect) -> Result<(), Stray> {
        // Digests are compared, so the time taken says nothing of the `state`.
        let offered = fingerprint(redirect.state.expose());
        let mut slot = self.expected.lock();
        let expected = slot.take_if(|expected| expected.state_fingerprint == offered);
        let expected = expected.ok_or(Stray::OtherLogin)?;
        if !redirect.is_at(&expected.uri) {
            return Err(Stray::NotAt(slot.insert(expected).uri.clone()));
        }
        expected.waiter.send(redirect).map_err(|_| Stray::OtherLogin)
    }

    fn shown(&self) -> Option<PendingLogin> {
        let (login, end) = self.progress.borrow().shown.clone()?;
        Some(PendingLogin {
            expires_in: Moment::now().until(end).as_secs_f64().round() as u64,
            ..login
        })
    }

    fn successor(&self) -> Option<Arc<Self>> {
        self.progress.borrow().successor.clone()
    }

    async fn until(&self, condition: impl FnMut(&Progress) -> bool) {
        // It fails only without a sender, and `self` is one.
        let _ = self.progress.subscribe().wait_for(condition).await;
    }
}

impl Subject {
    fn as_target(&self) -> broker_proto::Target {
        broker_proto::Target::from(self.url.as_str()).with_account(&self.account)
    }
}

pub(super) fn not_approved(hint: &str) -> ApiError {
    cancelled("nobody approved it in time").with_hint(hint)
}

fn cancelled(reason: &str) -> ApiError {
    ApiError::new(ErrorCode::LoginCancelled, format_args!("the login was cancelled: {reason}"))
}
