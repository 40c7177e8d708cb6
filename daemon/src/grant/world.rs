//! All that a grant does outside itself. The daemon's world is `Live`; the simulation has its own.

use std::io;

use broker_proto::GrantStatus;

use super::machine::Revocable;
use super::record::{Record, Terms};
use super::rotation::Cleared;
use crate::audit::Outcome;
use crate::caller::Caller;
use crate::clock::Moment;
use crate::oauth::{Failure, Reply, Revocation};

pub(crate) trait World: Send + Sync + 'static {
    fn now(&self) -> Moment;
    /// In `0.0..=1.0`.
    fn jitter(&self) -> f64;
    fn new_generation(&self) -> String;
    /// False once the daemon is stopping.
    fn may_fly(&self) -> bool;
    fn spawn(&self, kind: Task, task: impl Future<Output = ()> + Send + 'static);

    fn write_intent(&self) -> impl Future<Output = io::Result<()>> + Send;
    fn clear_intent(&self) -> impl Future<Output = io::Result<()>> + Send;
    /// Replaces the record and clears the intent, as one durable step.
    fn write(&self, record: &Record) -> impl Future<Output = io::Result<()>> + Send;
    fn erase(&self) -> impl Future<Output = io::Result<()>> + Send;

    fn renew(&self, cleared: &Cleared) -> impl Future<Output = Reply> + Send;
    fn revoke(
        &self,
        terms: &Terms,
        token: Revocable,
    ) -> impl Future<Output = Result<Revocation, Failure>> + Send;

    fn audit(&self, outcome: Outcome, terms: &Terms, caller: Option<&Caller>, detail: Option<&str>);
    fn announce(&self, status: GrantStatus);
    fn notify_person(&self, status: &GrantStatus);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Task {
    /// Shutdown waits for it.
    Essential,
    Background,
}
