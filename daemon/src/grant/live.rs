//! A grant's world in the running daemon: the real clock, vault and servers.

use std::io;
use std::sync::{Arc, Weak};

use broker_proto::{Event, GrantStatus};
use zeroize::Zeroizing;

use super::machine::Revocable;
use super::record::{Record, Terms};
use super::registry::Registry;
use super::rotation::Cleared;
use super::unattended;
use super::world::{Task, World};
use crate::audit::{Line, Outcome};
use crate::caller::Caller;
use crate::clock::Moment;
use crate::digest::random_id;
use crate::oauth::{Failure, Reply, Revocation};
use crate::services::Services;
use crate::task;
use crate::vault::Slot;

pub(crate) struct Live {
    pub(super) services: Arc<Services>,
    /// For a grant whose identity comes from another.
    pub(super) registry: Weak<Registry>,
    pub(super) slot: Arc<Slot>,
}

impl Live {
    async fn ask_server(&self, record: &Record) -> Reply {
        let terms = &record.terms;
        let server = terms.authority.reached_by(&self.services.net);
        if let Some(token) = &record.refresh_token {
            return server.refresh(token, &record.scopes_to_repeat()).await;
        }
        let Some(registry) = self.registry.upgrade() else {
            return Failure::not_spent("the daemon is stopping").into();
        };
        unattended::obtain(&registry, &server, &terms.options, &terms.asked_scopes, &terms.name)
            .await
    }

    async fn on_disk(
        &self,
        action: impl FnOnce(&Slot) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        self.services.check_ownership()?;
        let slot = self.slot.clone();
        task::blocking(move || action(&slot)).await
    }
}

impl World for Live {
    fn now(&self) -> Moment {
        Moment::now()
    }

    fn jitter(&self) -> f64 {
        fastrand::f64()
    }

    fn new_generation(&self) -> String {
        random_id()
    }

    fn may_fly(&self) -> bool {
        self.services.shutdown.is_running()
    }

    fn spawn(&self, kind: Task, task: impl Future<Output = ()> + Send + 'static) {
        match kind {
            Task::Essential => self.services.shutdown.spawn_essential(task),
            Task::Background => tokio::spawn(task),
        };
    }

    async fn write_intent(&self) -> io::Result<()> {
        self.on_disk(Slot::write_intent).await
    }

    async fn clear_intent(&self) -> io::Result<()> {
        self.on_disk(Slot::clear_intent).await
    }

    async fn write(&self, record: &Record) -> io::Result<()> {
        // Room enough that growing seldom leaves a copy behind in freed memory.
        let mut json = Zeroizing::new(Vec::with_capacity(16 * 1024));
        serde_json::to_writer(&mut *json, record)?;
        let terms = record.terms.clone();
        self.on_disk(move |slot| slot.write(&terms.name, &json)).await
    }

    async fn erase(&self) -> io::Result<()> {
        self.on_disk(Slot::erase).await
    }

    async fn renew(&self, cleared: &Cleared) -> Reply {
        let mut reply = self.ask_server(cleared.record()).await;
        if cleared.record().terms.is_bound {
            reply.require_binding();
        }
        reply
    }

    async fn revoke(&self, terms: &Terms, token: Revocable) -> Result<Revocation, Failure> {
        terms.authority.reached_by(&self.services.net).revoke(&token.token, token.type_hint).await
    }

    fn audit(
        &self,
        outcome: Outcome,
        terms: &Terms,
        caller: Option<&Caller>,
        detail: Option<&str>,
    ) {
        Line { grant: Some((&terms.name, &terms.resource)), caller, detail }.write(outcome);
    }

    fn announce(&self, status: GrantStatus) {
        self.services.publish(Event::Grant { grant: Box::new(status) });
    }

    fn notify_person(&self, status: &GrantStatus) {
        crate::hook::run(&self.services.config, status);
    }
}
