//! One flight: write the intent, send, write the result, then hand out. It is the daemon's own
//! task, so no caller can cancel it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::Grant;
use super::machine::{Disk, Settled};
use super::record::Record;
use super::world::{Task, World};
use crate::audit::Outcome;
use crate::caller::Caller;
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
        let rotation = self.rotation.lock().await;
        let terms = self.terms();
        let Some(cleared) = self.clear(generation).await else { return };
        let sent = self.world.now();
        let reply = match cleared {
            Ok(cleared) => self.world.renew(&cleared).await,
            Err(error) => Failure::not_spent(format!(
                "the vault cannot be written, so the refresh token was not spent: {error}"
            ))
            .into(),
        };
        self.world.audit(
            outcome(&reply),
            &terms,
            caller,
            reply.failure.as_ref().map(|failure| failure.summary.as_str()),
        );

        let is_forgotten = self.disk.lock().await;
        let was_standing = self.machine.lock().record().ended.is_none();
        let settled = self.machine.lock().settle(generation, reply, sent);
        let (disk, landing) = match settled {
            Settled::Current(disk, landing) => (disk, landing),
            Settled::Void(orphan) => {
                drop((is_forgotten, rotation));
                if let Some(token) = orphan {
                    let _ = self.revoke_token(&terms, token, None).await;
                }
                return;
            }
        };
        // Neither failure stops the hand-out: `save` keeps trying, and a stale intent is harmless.
        let _ = match disk {
            Disk::Write => self.save(&is_forgotten).await,
            Disk::ClearIntent => self.world.clear_intent().await,
            Disk::Leave => Ok(()),
        };
        self.machine.lock().land(landing, self.world.now(), self.world.jitter());
        self.changed.notify_waiters();
        let has_ended = self.machine.lock().record().ended.is_some();
        self.announce(was_standing && has_ended);
        self.plan_resend();
    }

    /// Checks the generation again and writes the intent. `None` when the flight has become void.
    async fn clear(self: &Arc<Self>, generation: &str) -> Option<io::Result<Cleared>> {
        let is_forgotten = self.disk.lock().await;
        let (record, is_unsaved) = {
            let machine = self.machine.lock();
            (machine.record().clone(), machine.is_unsaved())
        };
        let write_intent = async {
            if is_unsaved {
                self.save(&is_forgotten).await?;
            }
            self.world.write_intent().await
        };
        match &record.refresh_token {
            _ if record.generation != generation => None,
            Some(_) => Some(write_intent.await.map(|()| Cleared(record))),
            None => Some(Ok(Cleared(record))),
        }
    }

    /// Writes the record as it is now, so no write can bring back an older one. The argument is what
    /// the `disk` lock guards, which shows that it is held.
    pub(super) async fn save(self: &Arc<Self>, is_forgotten: &bool) -> io::Result<()> {
        let record = self.machine.lock().record().clone();
        let result = if *is_forgotten { Ok(()) } else { self.world.write(&record).await };
        if self.machine.lock().set_unsaved(result.is_err()) {
            match &result {
                Ok(()) => self.world.audit(Outcome::WriteRecovered, &record.terms, None, None),
                Err(error) => {
                    self.world.audit(
                        Outcome::WriteFailed,
                        &record.terms,
                        None,
                        Some(&error.to_string()),
                    );
                    self.keep_trying_to_save();
                }
            }
            self.announce(false);
        }
        result
    }

    /// Returns whether the disk has the newest record now.
    pub(crate) async fn flush(self: &Arc<Self>) -> bool {
        let is_forgotten = self.disk.lock().await;
        let is_unsaved = self.machine.lock().is_unsaved();
        !is_unsaved || self.save(&is_forgotten).await.is_ok()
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
        drop(self.rotation.lock().await);
    }

    /// For a daemon that is stopping: the next one may come after the server's grace window.
    pub(crate) fn resend_now(self: &Arc<Self>) {
        if self.machine.lock().resend(None) {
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
            if grant.world.may_fly() && grant.machine.lock().resend(Some(grant.world.now())) {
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
