//! One flight: write the intent, send, write the result, then hand out. It is the daemon's own
//! task, so no caller can cancel it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::machine::{Disk, Revocable, Settled};
use super::record::{Record, Terms};
use super::world::{Task, World};
use super::{Files, Grant};
use crate::audit::Outcome;
use crate::caller::Caller;
use crate::clock::Moment;
use crate::oauth::{Failure, FailureKind, Reply};

/// Until the write succeeds a crash loses the login, so it is retried briskly.
const RETRY_WRITE_AFTER: Duration = Duration::from_secs(1);

/// A record whose refresh token may be sent, because the intent to do so is on disk. Only this
/// module can make one.
pub(crate) struct Cleared(Record);

impl Cleared {
    pub(super) fn record(&self) -> &Record {
        &self.0
    }
}

impl<W: World> Grant<W> {
    /// Runs the flight that the machine has just begun.
    pub(super) fn take_off(self: &Arc<Self>, caller: Option<Caller>) {
        let generation = self.machine.lock().record().generation.clone();
        let grant = self.clone();
        self.world
            .spawn(Task::Essential, async move { grant.fly(&generation, caller.as_ref()).await });
    }

    async fn fly(self: &Arc<Self>, generation: &str, caller: Option<&Caller>) {
        // The lock is not held while an orphan is revoked, since the next login's flight needs it.
        let (terms, orphan) = {
            let _rotation = self.rotation.lock().await;
            let terms = self.terms();
            let Some(cleared) = self.clear(generation).await else { return };
            let sent = self.world.now();
            let reply = self.send(cleared, &terms, caller).await;
            (terms, self.take_reply(generation, reply, sent).await)
        };
        if let Some(token) = orphan {
            let _ = self.revoke_token(&terms, token, None).await;
        }
    }

    /// Checks the generation again and writes the intent. `None` when the flight has become void.
    async fn clear(self: &Arc<Self>, generation: &str) -> Option<io::Result<Cleared>> {
        let files = self.disk.lock().await;
        let record = self.machine.lock().record().clone();
        if record.generation != generation {
            return None;
        }
        if record.refresh_token.is_none() {
            return Some(Ok(Cleared(record)));
        }
        Some(self.write_intent(&files).await.map(|()| Cleared(record)))
    }

    async fn write_intent(self: &Arc<Self>, files: &Files) -> io::Result<()> {
        self.save_if_unsaved(files).await?;
        self.world.write_intent().await
    }

    async fn send(
        &self,
        cleared: io::Result<Cleared>,
        terms: &Terms,
        caller: Option<&Caller>,
    ) -> Reply {
        let reply = match cleared {
            Ok(cleared) => self.world.renew(&cleared).await,
            Err(error) => Reply::from(Failure::not_spent(format!(
                "the vault cannot be written, so the refresh token was not spent: {error}"
            ))),
        };
        let detail = reply.failure.as_ref().map(|failure| failure.summary.as_str());
        self.world.audit(outcome(&reply), terms, caller, detail);
        reply
    }

    /// Writes the result and hands it out. After a logout, returns the token that nobody will hold.
    async fn take_reply(
        self: &Arc<Self>,
        generation: &str,
        reply: Reply,
        sent: Moment,
    ) -> Option<Revocable> {
        let files = self.disk.lock().await;
        let was_standing = !self.has_ended();
        let settled = self.machine.lock().settle(generation, reply, sent);
        let (disk, landing) = match settled {
            Settled::Current(disk, landing) => (disk, landing),
            Settled::Void(orphan) => return orphan,
        };
        // Neither failure stops the hand-out: `save` keeps trying, and a stale intent is harmless.
        let _ = match disk {
            Disk::Write => self.save(&files).await,
            Disk::ClearIntent => self.world.clear_intent().await,
            Disk::Leave => Ok(()),
        };
        self.machine.lock().land(landing, self.world.now(), self.world.jitter());
        self.changed.notify_waiters();
        if was_standing && self.has_ended() {
            self.call_for_login();
        } else {
            self.announce();
        }
        self.plan_resend();
        None
    }

    fn has_ended(&self) -> bool {
        self.machine.lock().record().ended.is_some()
    }

    /// Writes the record as it is now, so no write can bring back an older one. `files` shows that
    /// the `disk` lock is held.
    pub(super) async fn save(self: &Arc<Self>, files: &Files) -> io::Result<()> {
        let record = self.machine.lock().record().clone();
        let result = match files {
            Files::Owned => self.world.write(&record).await,
            Files::GivenUp => Ok(()),
        };
        let has_changed = self.machine.lock().set_unsaved(result.is_err());
        if !has_changed {
            return result;
        }
        match &result {
            Ok(()) => self.world.audit(Outcome::WriteRecovered, &record.terms, None, None),
            Err(error) => {
                let detail = error.to_string();
                self.world.audit(Outcome::WriteFailed, &record.terms, None, Some(&detail));
                self.keep_trying_to_save();
            }
        }
        self.announce();
        result
    }

    async fn save_if_unsaved(self: &Arc<Self>, files: &Files) -> io::Result<()> {
        let is_unsaved = self.machine.lock().is_unsaved();
        if is_unsaved { self.save(files).await } else { Ok(()) }
    }

    pub(super) fn save_soon(self: &Arc<Self>) {
        let grant = self.clone();
        self.world.spawn(Task::Essential, async move {
            let files = grant.disk.lock().await;
            // It keeps trying by itself.
            let _ = grant.save(&files).await;
        });
    }

    /// Returns whether the disk has the newest record now.
    pub(super) async fn flush(self: &Arc<Self>) -> bool {
        let files = self.disk.lock().await;
        self.save_if_unsaved(&files).await.is_ok()
    }

    pub(super) fn keep_trying_to_save(self: &Arc<Self>) {
        let grant = self.clone();
        let retries: std::pin::Pin<Box<dyn Future<Output = ()> + Send>> = Box::pin(async move {
            loop {
                sleep(RETRY_WRITE_AFTER).await;
                if grant.flush().await {
                    return;
                }
            }
        });
        self.world.spawn(Task::Background, retries);
    }

    pub(super) async fn landed(&self) {
        let _rotation = self.rotation.lock().await;
    }

    /// For a daemon that is stopping: the next one may come after the server's grace window.
    pub(crate) fn resend_now(self: &Arc<Self>) {
        if self.machine.lock().resend_early() {
            self.take_off(None);
        }
    }

    /// The only timer that leads to a request.
    pub(super) fn plan_resend(self: &Arc<Self>) {
        let Some(due) = self.machine.lock().resend_at() else { return };
        let wait = due.saturating_sub(self.world.now().uptime);
        let grant = self.clone();
        self.world.spawn(Task::Background, async move {
            // A little longer, since the timer's clock and the machine's are not the same one.
            sleep(wait + wait / 64).await;
            if grant.world.may_fly() && grant.machine.lock().resend_if_due(grant.world.now()) {
                grant.take_off(None);
            }
        });
    }
}

fn outcome(reply: &Reply) -> Outcome {
    match reply.failure.as_ref().map(|failure| &failure.kind) {
        None => Outcome::Refreshed,
        Some(FailureKind::Refused { .. }) => Outcome::RefreshRefused,
        Some(FailureKind::NotSpent | FailureKind::Blocked(_)) => Outcome::RefreshNotSpent,
        Some(FailureKind::Unknown) => Outcome::RefreshUnknown,
    }
}
