//! One grant: what a login leaves, and the rotation that keeps it alive.
//!
//! `machine` decides, and this module and `rotation` carry its decisions out in a [`World`]. Locks
//! are taken in the order `rotation`, `disk`, `machine`. Only `rotation` is held while a server is
//! waited for, so a slow server delays no status, login or logout.

mod held;
mod live;
mod machine;
mod name;
mod pacing;
mod record;
mod registry;
mod rotation;
#[cfg(test)]
mod simulation;
pub(crate) mod unattended;
mod world;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use broker_proto::{ApiError, GrantStatus};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use self::live::Live;
pub(crate) use self::machine::{Ask, Kind, Served};
use self::machine::{Machine, Patience, Revocable, Step};
use self::name::account_label;
pub(crate) use self::name::{check_name, derive_name};
pub(crate) use self::record::{Record, Terms, grant_id};
pub(crate) use self::registry::{Lookup, Registry, Wanted};
use self::world::World;
use crate::audit::Outcome;
use crate::caller::{Caller, Usage};
use crate::clock::Moment;
use crate::oauth::{Failure, Revocation, Tokens};
use crate::vault::Leftover;

pub(crate) struct Grant<W: World = Live> {
    pub(crate) id: String,
    world: W,
    /// The one `Mutex` per resource and account, held over re-check, request and durable write.
    rotation: Mutex<()>,
    /// Held over each write and the check of the generation before it.
    disk: Mutex<Files>,
    machine: parking_lot::Mutex<Machine>,
    /// Fires when a flight lands or the generation changes.
    changed: Notify,
    until_logout: parking_lot::Mutex<CancellationToken>,
    usage: parking_lot::Mutex<Usage>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Files {
    Owned,
    /// The grant is forgotten, and a new one may be using the same names.
    GivenUp,
}

/// What the next login builds on.
pub(crate) struct History {
    /// Without its tokens.
    pub(crate) record: Record,
    /// What callers have asked for since, and not got.
    pub(crate) wanted_scopes: Vec<String>,
}

/// A login that is ready to be stored.
pub(crate) struct NewLogin {
    pub(crate) terms: Terms,
    pub(crate) tokens: Tokens,
    /// When the tokens were asked for.
    pub(crate) sent: Moment,
}

/// A logout that has been done here, and has yet to be done at the server.
#[must_use]
pub(crate) struct LoggedOut {
    terms: Arc<Terms>,
    token: Option<Revocable>,
    pub(crate) erased: io::Result<()>,
    pub(crate) caveat: Option<&'static str>,
}

impl<W: World> Grant<W> {
    /// A grant from the vault. It finishes what the last daemon left open.
    fn restore(id: String, world: W, record: Record, leftover: Leftover) -> Arc<Self> {
        let machine = Machine::restored(record, leftover, world.now());
        let grant = Self::new(id, world, machine);
        grant.plan_resend();
        if leftover == Leftover::UnsavedResult {
            grant.keep_trying_to_save();
        }
        grant
    }

    async fn create(id: String, world: W, login: NewLogin) -> io::Result<Arc<Self>> {
        let machine =
            Machine::logged_in(login.terms, world.new_generation(), login.tokens, login.sent);
        world.write(machine.record()).await?;
        Ok(Self::new(id, world, machine))
    }

    fn new(id: String, world: W, machine: Machine) -> Arc<Self> {
        Arc::new(Self {
            id,
            world,
            rotation: Mutex::default(),
            disk: Mutex::new(Files::Owned),
            machine: parking_lot::Mutex::new(machine),
            changed: Notify::new(),
            until_logout: parking_lot::Mutex::default(),
            usage: parking_lot::Mutex::default(),
        })
    }

    /// A token that meets `ask`. Giving up, or dropping this future, does not stop a refresh.
    pub(crate) async fn token(
        self: &Arc<Self>,
        ask: &Ask,
        caller: &Caller,
        wait: Duration,
    ) -> Result<Served, ApiError> {
        let mut now = self.world.now();
        self.usage.lock().count(caller, now.timestamp());
        self.want(&ask.scopes);
        let (mut patience, mut deadline) = (Patience::Fresh, None);
        loop {
            let changed = self.changed.notified();
            let step = self
                .decide(caller, |machine| machine.ask(ask, patience, self.world.may_fly(), now));
            match step? {
                Step::Serve(served) => return Ok(served),
                Step::Fly => self.take_off(Some(caller.clone())),
                Step::Wait => {}
            }
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + wait);
            patience = match timeout_at(deadline, changed).await {
                Ok(()) => Patience::Waited,
                Err(_elapsed) => Patience::Spent,
            };
            now = self.world.now();
        }
    }

    /// Notes a rejection without asking for another token.
    pub(crate) fn reject(self: &Arc<Self>, fingerprint: &str, caller: &Caller) {
        self.decide(caller, |machine| machine.reject(fingerprint));
    }

    /// Notes scopes that a caller needs, for the next login to ask for.
    pub(crate) fn want(&self, scopes: &[String]) {
        if !scopes.is_empty() && self.machine.lock().want(scopes) {
            self.call_for_login();
        }
    }

    pub(crate) fn drop_wanted_scopes(&self) -> Vec<String> {
        let dropped = self.machine.lock().take_wanted_scopes();
        if !dropped.is_empty() {
            self.announce();
        }
        dropped
    }

    pub(crate) fn check_scopes(&self, scopes: &[String]) -> Result<(), ApiError> {
        self.machine.lock().check_scopes(scopes)
    }

    /// Whether this is still the same login.
    pub(crate) fn check_generation(&self, generation: &str) -> Result<(), ApiError> {
        self.machine.lock().check_generation(generation)
    }

    /// Whether this token of this login may still be sent.
    pub(crate) fn check_lease(&self, generation: &str, fingerprint: &str) -> Result<(), ApiError> {
        self.machine.lock().check_lease(generation, fingerprint, self.world.now())
    }

    /// The old login serves and rotates until the new one is on disk. If the write fails, it stays.
    async fn replace(&self, login: NewLogin) -> io::Result<()> {
        let _disk = self.disk.lock().await;
        let machine =
            Machine::logged_in(login.terms, self.world.new_generation(), login.tokens, login.sent);
        self.world.write(machine.record()).await?;
        *self.machine.lock() = machine;
        self.changed.notify_waiters();
        Ok(())
    }

    /// Changes the generation, erases the tokens from memory and disk, and ends streams and waits.
    async fn log_out(self: &Arc<Self>, forget: bool) -> LoggedOut {
        let mut files = self.disk.lock().await;
        let terms = self.terms();
        let caveat = self.machine.lock().revocation_caveat();
        let token = self.machine.lock().log_out(self.world.new_generation());
        std::mem::take(&mut *self.until_logout.lock()).cancel();
        self.changed.notify_waiters();
        let erased = if forget {
            self.erase_files(&mut files).await
        } else {
            self.erase_tokens(&files).await
        };
        if *files == Files::Owned {
            self.announce();
        }
        LoggedOut { terms, token, erased, caveat }
    }

    async fn erase_tokens(self: &Arc<Self>, files: &Files) -> io::Result<()> {
        if self.save(files).await.is_ok() {
            return Ok(());
        }
        // A full disk still lets the file go. The retried write brings back the name and options.
        self.world.erase().await
    }

    async fn erase_files(self: &Arc<Self>, files: &mut Files) -> io::Result<()> {
        if let Err(error) = self.world.erase().await {
            // The file stays, so at least its tokens must go.
            self.save(files).await?;
            return Err(error);
        }
        *files = Files::GivenUp;
        Ok(())
    }

    /// `None` when there was no token to revoke.
    pub(crate) async fn revoke(
        &self,
        logout: &mut LoggedOut,
        caller: &Caller,
    ) -> Option<Result<Revocation, Failure>> {
        let token = logout.token.take()?;
        Some(self.revoke_token(&logout.terms, token, Some(caller)).await)
    }

    async fn revoke_token(
        &self,
        terms: &Terms,
        token: Revocable,
        caller: Option<&Caller>,
    ) -> Result<Revocation, Failure> {
        let result = self.world.revoke(terms, token).await;
        match &result {
            Ok(Revocation::Done) => self.world.audit(Outcome::Revoked, terms, caller, None),
            Ok(Revocation::NotOffered) => {}
            Err(failure) => {
                self.world.audit(Outcome::RevocationFailed, terms, caller, Some(&failure.summary))
            }
        }
        result
    }

    /// Cancelled at the next logout. A new login does not cancel it.
    pub(crate) fn until_logout(&self) -> CancellationToken {
        self.until_logout.lock().clone()
    }

    pub(crate) fn terms(&self) -> Arc<Terms> {
        self.machine.lock().record().terms.clone()
    }

    pub(crate) fn history(&self) -> History {
        let machine = self.machine.lock();
        History {
            record: Record { refresh_token: None, lasting_token: None, ..machine.record().clone() },
            wanted_scopes: machine.wanted_scopes().to_vec(),
        }
    }

    pub(crate) fn status(&self) -> GrantStatus {
        self.machine.lock().status(self.world.now())
    }

    pub(crate) fn status_with_programs(&self) -> GrantStatus {
        GrantStatus { programs: self.usage.lock().programs(), ..self.status() }
    }

    fn announce(&self) {
        self.world.announce(self.status());
    }

    /// Announces the change by which a login became necessary, other than a logout.
    fn call_for_login(&self) {
        let status = self.status();
        self.world.notify_person(&status);
        self.world.announce(status);
    }

    /// Runs a decision that may find that a login which cannot be renewed is over.
    fn decide<T>(self: &Arc<Self>, caller: &Caller, decision: impl FnOnce(&mut Machine) -> T) -> T {
        let (result, ending) = {
            let mut machine = self.machine.lock();
            let was_standing = machine.record().ended.is_none();
            let result = decision(&mut machine);
            (result, machine.record().ended.clone().filter(|_| was_standing))
        };
        if let Some(ending) = ending {
            self.world.audit(
                Outcome::LoginEnded,
                &self.terms(),
                Some(caller),
                Some(ending.reason()),
            );
            self.call_for_login();
            self.save_soon();
        }
        result
    }
}
