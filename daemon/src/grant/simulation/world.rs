//! A grant's world in virtual time: a disk, a network and two clocks that all misbehave. It checks
//! the invariants that concern what the grant sends.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use broker_proto::GrantStatus;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::server::{Model, Serial};
use crate::audit::Outcome;
use crate::caller::Caller;
use crate::clock::Moment;
use crate::grant::machine::Revocable;
use crate::grant::rotation::Cleared;
use crate::grant::world::{Task, World};
use crate::grant::{Record, Terms};
use crate::oauth::{Failure, FailureKind, Reply, Revocation};

/// What becomes of one refresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Answered,
    Slow,
    NeverSent,
    RequestLost,
    RateLimited,
    ServerError,
    AnswerLost,
    /// Only the refresh token can be read from the answer.
    AnswerGarbled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum DiskState {
    #[default]
    Sound,
    /// Files can still be removed.
    Full,
    ReadOnly,
}

#[derive(Clone)]
pub(super) struct Sim(pub(super) Arc<Mutex<State>>);

pub(super) struct State {
    pub(super) rng: fastrand::Rng,
    pub(super) server: Model,
    pub(super) start: Instant,
    pub(super) suspended: Duration,
    /// How far the wall clock is from the server's.
    pub(super) wall_offset: Duration,
    /// The next refreshes' fates, and after those the chance of a bad one.
    pub(super) script: VecDeque<Fate>,
    pub(super) fault_rate: f64,
    /// The chance of a crash before and after each step on the disk or the network.
    pub(super) crash_rate: f64,
    pub(super) disk: DiskState,
    pub(super) stored: Option<Record>,
    pub(super) has_intent: bool,
    /// Refresh tokens that the grant has tried to store, and whether one try succeeded.
    pub(super) written: HashMap<Serial, bool>,
    pub(super) notifications: usize,
    pub(super) process: Process,
}

/// All that a crash ends.
#[derive(Default)]
pub(super) struct Process {
    pub(super) tasks: JoinSet<()>,
    pub(super) is_dead: bool,
    /// The family whose refresh is in flight. A forgotten grant's no longer counts.
    pub(super) in_flight: Option<usize>,
    /// For each family, the newest refresh token that this process has been given.
    pub(super) newest_known: HashMap<usize, u64>,
    pub(super) rejected: HashSet<String>,
    pub(super) logged_out: HashSet<usize>,
    /// Logged out, with no login begun since.
    pub(super) is_out: bool,
    pub(super) must_revoke: Option<Serial>,
}

impl State {
    /// The server's time.
    pub(super) fn time(&self) -> Duration {
        self.start.elapsed() + self.suspended
    }

    pub(super) fn crash(&mut self) {
        self.process.tasks.abort_all();
        self.process.is_dead = true;
    }

    fn next_fate(&mut self) -> Fate {
        use Fate::*;
        const BAD: [Fate; 7] =
            [Slow, NeverSent, RequestLost, RateLimited, ServerError, AnswerLost, AnswerGarbled];
        let drawn = if self.rng.f64() < self.fault_rate {
            BAD[self.rng.usize(..BAD.len())]
        } else {
            Answered
        };
        self.script.pop_front().unwrap_or(drawn)
    }

    fn arrive(&mut self, sent: Serial) -> Reply {
        let was_revoked = self.server.families[sent.family].is_revoked;
        let reply = self.server.refresh(sent, self.time());
        let family = &self.server.families[sent.family];
        if family.is_revoked && !was_revoked {
            let newest = Serial { number: family.newest, ..sent };
            assert_ne!(
                self.written.get(&newest),
                Some(&true),
                "a login was lost although its newest token had reached the disk"
            );
        }
        reply
    }

    fn deliver(&mut self, reply: &Reply) {
        let Some(received) =
            reply.tokens.refresh_token.as_ref().map(|token| Serial::of(token.expose()))
        else {
            return;
        };
        self.process.newest_known.insert(received.family, received.number);
        if self.process.is_out && self.process.logged_out.contains(&received.family) {
            self.process.must_revoke = Some(received);
        }
    }
}

impl Sim {
    /// Time passes, during which the process may die.
    async fn step(&self, longest_ms: u64) {
        let (crashes, pause) = {
            let mut state = self.0.lock();
            (state.rng.f64() < state.crash_rate, state.rng.u64(..=longest_ms))
        };
        if crashes {
            self.0.lock().crash();
            std::future::pending::<()>().await;
        }
        sleep(Duration::from_millis(pause)).await;
    }

    async fn on_disk(&self, needs_room: bool, change: impl FnOnce(&mut State)) -> io::Result<()> {
        self.step(3).await;
        let disk = self.0.lock().disk;
        if disk == DiskState::ReadOnly || (disk == DiskState::Full && needs_room) {
            return Err(io::Error::other("the disk fails"));
        }
        change(&mut self.0.lock());
        self.step(3).await;
        Ok(())
    }

    async fn travel(&self, sent: Serial, fate: Fate) -> Reply {
        let unknown = || Failure::new(FailureKind::Unknown, "no answer");
        self.step(50).await;
        let reply = match fate {
            Fate::NeverSent => return Failure::not_spent("cannot connect").into(),
            Fate::RequestLost => unknown().into(),
            Fate::ServerError => Failure::with_status(FailureKind::Unknown, 503).into(),
            Fate::RateLimited => {
                let mut failure = Failure::not_spent("429");
                failure.retry_after = Some(Duration::from_secs(20));
                failure.into()
            }
            _ => self.0.lock().arrive(sent),
        };
        self.step(if matches!(fate, Fate::Slow | Fate::RequestLost) { 120_000 } else { 50 }).await;
        match fate {
            Fate::AnswerLost => unknown().into(),
            Fate::AnswerGarbled => {
                let mut garbled = Reply::from(unknown());
                garbled.tokens.refresh_token = reply.tokens.refresh_token;
                garbled
            }
            _ => reply,
        }
    }
}

impl World for Sim {
    fn now(&self) -> Moment {
        let state = self.0.lock();
        Moment { wall: state.time() + state.wall_offset, uptime: state.time() }
    }

    fn jitter(&self) -> f64 {
        self.0.lock().rng.f64()
    }

    fn new_generation(&self) -> String {
        self.0.lock().rng.u64(..).to_string()
    }

    fn may_fly(&self) -> bool {
        true
    }

    fn spawn(&self, _: Task, task: impl Future<Output = ()> + Send + 'static) {
        self.0.lock().process.tasks.spawn(task);
    }

    async fn write_intent(&self) -> io::Result<()> {
        self.on_disk(true, |state| state.has_intent = true).await
    }

    async fn clear_intent(&self) -> io::Result<()> {
        self.on_disk(false, |state| state.has_intent = false).await
    }

    async fn write(&self, record: &Record) -> io::Result<()> {
        let serial = record.refresh_token.as_ref().map(|token| Serial::of(token.expose()));
        let written = self.on_disk(true, |state| {
            state.stored = Some(record.clone());
            state.has_intent = false;
            state.written.extend(serial.map(|serial| (serial, true)));
        });
        written.await.inspect_err(|_| {
            serial
                .into_iter()
                .for_each(|serial| _ = self.0.lock().written.entry(serial).or_insert(false))
        })
    }

    async fn erase(&self) -> io::Result<()> {
        self.on_disk(false, |state| (state.stored, state.has_intent) = (None, false)).await
    }

    async fn renew(&self, cleared: &Cleared) -> Reply {
        let sent = Serial::of(cleared.record().refresh_token.as_ref().unwrap().expose());
        let fate = {
            let mut state = self.0.lock();
            assert!(
                state.process.in_flight.replace(sent.family).is_none(),
                "two refreshes are in flight"
            );
            assert_eq!(
                state.process.newest_known[&sent.family], sent.number,
                "a refresh token was sent while a newer one was held"
            );
            assert!(
                state.has_intent && state.written[&sent],
                "a refresh token was sent before it and the intent were on disk"
            );
            assert!(
                !state.process.logged_out.contains(&sent.family),
                "a refresh token was sent after logout"
            );
            state.server.requests += 1;
            state.next_fate()
        };
        let reply = self.travel(sent, fate).await;
        let mut state = self.0.lock();
        state.process.in_flight.take_if(|family| *family == sent.family);
        state.deliver(&reply);
        reply
    }

    async fn revoke(&self, _: &Terms, revocable: Revocable) -> Result<Revocation, Failure> {
        let serial = Serial::of(revocable.token.expose());
        self.step(50).await;
        let mut state = self.0.lock();
        state.process.must_revoke.take_if(|due| *due == serial);
        // Half of them fail, so that only the grant keeps a token from coming back.
        if state.rng.f64() < 0.5 {
            return Err(Failure::not_spent("cannot connect"));
        }
        state.server.families[serial.family].is_revoked = true;
        Ok(Revocation::Done)
    }

    fn audit(&self, _: Outcome, _: &Terms, _: Option<&Caller>, _: Option<&str>) {}

    fn announce(&self, _: GrantStatus) {}

    fn notify_person(&self, _: &GrantStatus) {
        self.0.lock().notifications += 1;
    }
}
