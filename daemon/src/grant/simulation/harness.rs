//! One grant across the lives of many daemons. It checks the invariants that concern what callers
//! get.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use broker_proto::ApiError;
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;
use tokio::time::Instant;

use super::server::{Model, Serial};
use super::world::{Process, Sim, State};
use crate::caller::Caller;
use crate::digest::fingerprint;
use crate::grant::world::World;
use crate::grant::{Ask, Grant, NewLogin, Terms};
use crate::vault::Leftover;

pub(super) const DAY: Duration = Duration::from_secs(86_400);

static TERMS: LazyLock<Terms> = LazyLock::new(|| {
    let route = json!({"named_hosts": [], "reach": "public", "shell": {}});
    let authority = json!({
        "token_endpoint": "https://id.example/token",
        "needs_scope_on_refresh": false,
        "route": route,
    });
    let terms = json!({
        "name": "sim",
        "resource": "https://sim.example",
        "account": "default",
        "url": "https://sim.example",
        "options": {},
        "authority": authority,
        "asked_scopes": ["read", "admin"],
        "withheld_scopes": ["admin"],
        "widened_scopes": [],
        "logged_in_at": 0,
    });
    serde_json::from_value(terms).unwrap()
});

#[derive(Clone)]
pub(super) struct Harness {
    pub(super) sim: Sim,
    grant: Arc<Mutex<Option<Arc<Grant<Sim>>>>>,
    /// The registry's lock around storing a login and erasing one.
    changing: Arc<tokio::sync::Mutex<()>>,
    /// Families whose logout was reported as done, which no restart may bring back.
    erased: Arc<Mutex<HashSet<usize>>>,
}

impl Harness {
    pub(super) async fn logged_in(seed: u64, lifetime: Duration, grace: Duration) -> Self {
        let state = State {
            rng: fastrand::Rng::with_seed(seed),
            server: Model { grace, lifetime, ..Model::default() },
            start: Instant::now(),
            suspended: Duration::ZERO,
            wall_offset: 365 * DAY,
            script: Default::default(),
            fault_rate: 0.0,
            crash_rate: 0.0,
            disk: Default::default(),
            stored: None,
            has_intent: false,
            written: Default::default(),
            notifications: 0,
            process: Process::default(),
        };
        let harness = Self {
            sim: Sim(Arc::new(Mutex::new(state))),
            grant: Arc::default(),
            changing: Arc::default(),
            erased: Arc::default(),
        };
        harness.log_in().await;
        harness
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.sim.0.lock()
    }

    pub(super) fn grant(&self) -> Option<Arc<Grant<Sim>>> {
        self.grant.lock().clone()
    }

    /// `None` when there is no grant.
    pub(super) async fn token(
        &self,
        mut ask: Ask,
        rejected: Option<String>,
    ) -> Option<Result<String, ApiError>> {
        let grant = self.grant()?;
        ask.rejected = rejected.as_ref().map(fingerprint);
        self.state().process.rejected.extend(rejected);
        let served = grant.token(&ask, &caller(), Duration::from_secs(30)).await;
        Some(served.map(|served| {
            let (token, state) = (served.token.value.expose(), self.state());
            let serial = Serial::of(token);
            assert!(
                state.server.access_tokens[token] > state.time() + ask.min_ttl,
                "an expired token, or one too short-lived, was handed out"
            );
            assert!(!state.process.rejected.contains(token), "a rejected token was handed out");
            assert!(
                !state.process.logged_out.contains(&serial.family)
                    && !self.erased.lock().contains(&serial.family),
                "a token came back after logout"
            );
            assert!(
                state.written.contains_key(&serial),
                "a token was handed out before its refresh token was written"
            );
            token.to_owned()
        }))
    }

    pub(super) async fn log_in(&self) {
        let _changing = self.changing.lock().await;
        let (sent, mut tokens) = (self.sim.now(), {
            let mut state = self.state();
            let (family, now) = (state.server.families.len(), state.time());
            state.process.newest_known.insert(family, 0);
            state.process.is_out = false;
            state.process.must_revoke = None;
            state.server.log_in(now)
        });
        tokens.scope_texts = vec!["read".into()];
        let login = NewLogin { terms: TERMS.clone(), tokens, sent };
        match self.grant() {
            Some(grant) => {
                let _ = grant.replace(login).await;
            }
            None => {
                let created = Grant::create("id".into(), self.sim.clone(), login).await;
                *self.grant.lock() = created.ok();
            }
        }
    }

    pub(super) async fn log_out(&self, forget: bool) {
        let changing = self.changing.lock().await;
        let Some(grant) = self.grant() else { return };
        let mut logout = grant.log_out(forget).await;
        if let Some(family) =
            logout.token.as_ref().map(|revocable| Serial::of(revocable.token.expose()).family)
        {
            let mut state = self.state();
            state.process.logged_out.insert(family);
            state.process.is_out = true;
            self.erased.lock().extend(logout.erased.is_ok().then_some(family));
        }
        if forget && logout.erased.is_ok() {
            *self.grant.lock() = None;
            self.state().process.in_flight = None;
        }
        drop(changing);
        grant.revoke(&mut logout, &caller()).await;
    }

    /// Kills the daemon if it still runs, and starts another from what is on the disk.
    pub(super) async fn restart(&self) {
        self.state().crash();
        let mut tasks = std::mem::take(&mut self.state().process).tasks;
        while let Some(ended) = tasks.join_next().await {
            if let Err(Ok(panic)) = ended.map_err(|error| error.try_into_panic()) {
                std::panic::resume_unwind(panic);
            }
        }
        let (stored, has_intent) = {
            let mut state = self.state();
            let serial = state
                .stored
                .as_ref()
                .and_then(|record| record.refresh_token.as_ref())
                .map(|token| Serial::of(token.expose()));
            assert!(
                serial.is_none_or(|serial| !self.erased.lock().contains(&serial.family)),
                "a token is on disk after logout"
            );
            state.process.newest_known.extend(serial.map(|serial| (serial.family, serial.number)));
            (state.stored.clone(), state.has_intent)
        };
        let leftover = if has_intent { Leftover::Intent } else { Leftover::Nothing };
        *self.grant.lock() =
            stored.map(|record| Grant::restore("id".into(), self.sim.clone(), record, leftover));
    }
}

fn caller() -> Caller {
    Caller { pid: None, program: "sim".into() }
}
