//! The daemon's own rotation code, run in virtual time through seeded schedules of callers and
//! faults.
//!
//! `SCHEDULES` sets how many are run, and `SEED` the first. A failure prints its seed.

mod harness;
mod scenarios;
mod server;
mod world;

use std::panic::catch_unwind;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Builder;
use tokio::time::sleep;

use self::harness::{DAY, Harness};
use self::server::Serial;
use self::world::DiskState;
use super::Ask;
use super::world::{Task, World};

const ACTIONS: usize = 24;

/// How a schedule left its login.
#[derive(Clone, Copy)]
enum End {
    Working,
    LoggedOut,
    Lost,
}

#[test]
fn no_schedule_breaks_an_invariant() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |value| value.parse().unwrap());
    let (first, count): (u64, u64) = (setting("SEED", 0), setting("SCHEDULES", 10_000));
    let (seeds, ends) = (Mutex::new(first..first + count), Mutex::new([0; 3]));
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                for seed in std::iter::from_fn(|| seeds.lock().next()) {
                    let end = run_alone(seed);
                    ends.lock()[end as usize] += 1;
                }
            });
        }
    });
    let ends = ends.into_inner();
    println!("working, logged out, lost in the one unsurvivable way: {ends:?}");
    // Otherwise the schedules are too mild or too harsh to show anything.
    assert!(count < 1000 || ends.iter().all(|times| *times > count / 50), "{ends:?}");
}

fn run_alone(seed: u64) -> End {
    let runtime =
        || Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let end = catch_unwind(|| runtime().block_on(run(seed)));
    end.unwrap_or_else(|_| panic!("repeat this schedule with SEED={seed} SCHEDULES=1"))
}

async fn run(seed: u64) -> End {
    let mut rng = fastrand::Rng::with_seed(seed);
    let lifetime = Duration::from_secs([3, 60, 3600][rng.usize(..3)]);
    let grace = Duration::from_secs([0, 30][rng.usize(..2)]);
    let harness = Harness::logged_in(rng.u64(..), lifetime, grace).await;
    harness.state().fault_rate = [0.0, 0.1, 0.5][rng.usize(..3)];
    harness.state().crash_rate = [0.0, 0.01, 0.08][rng.usize(..3)];
    let handed_out = Arc::default();
    for _ in 0..ACTIONS {
        if harness.state().process.is_dead {
            harness.restart().await;
        }
        act(&harness, &mut rng, &handed_out, lifetime);
        let longest_ms = [0, 10, 100, 2000, lifetime.as_millis() as u64][rng.usize(..5)];
        sleep(Duration::from_millis(rng.u64(..=longest_ms))).await;
    }
    heal(&harness).await
}

fn act(
    harness: &Harness,
    rng: &mut fastrand::Rng,
    handed_out: &Arc<Mutex<Vec<String>>>,
    lifetime: Duration,
) {
    let actor = harness.clone();
    match rng.u8(..100) {
        0..68 => {
            let recent = handed_out.lock().iter().rev().nth(rng.usize(..3) / 2).cloned();
            let rejected = recent.filter(|_| rng.u8(..3) == 0);
            let min_ttl =
                if rng.u8(..4) == 0 { lifetime.mul_f64(rng.f64()) } else { Duration::ZERO };
            for _ in 0..rng.usize(1..3) {
                let (actor, rejected, handed_out) =
                    (actor.clone(), rejected.clone(), handed_out.clone());
                harness.sim.spawn(Task::Background, async move {
                    let token = actor.token(Ask { min_ttl, ..Ask::default() }, rejected).await;
                    handed_out.lock().extend(token.and_then(Result::ok));
                });
            }
        }
        68..76 => harness.sim.spawn(Task::Background, async move { actor.log_in().await }),
        choice @ 76..80 => {
            harness.sim.spawn(Task::Background, async move { actor.log_out(choice == 76).await })
        }
        80..88 => {
            harness.state().disk =
                [DiskState::Sound, DiskState::Sound, DiskState::Full, DiskState::ReadOnly]
                    [rng.usize(..4)]
        }
        88..92 => harness.state().suspended += lifetime.mul_f64(2.0 * rng.f64()),
        92..97 => {
            harness.state().wall_offset = 365 * DAY - lifetime + lifetime.mul_f64(2.0 * rng.f64())
        }
        _ => harness.state().crash(),
    }
}

/// Ends every fault, and checks that the login then works unless something was entitled to end it.
async fn heal(harness: &Harness) -> End {
    {
        let mut state = harness.state();
        state.fault_rate = 0.0;
        state.crash_rate = 0.0;
        state.disk = DiskState::Sound;
    }
    if harness.state().process.is_dead {
        harness.restart().await;
    }
    sleep(DAY).await;
    let requests = harness.state().server.requests;
    sleep(DAY).await;
    assert_eq!(harness.state().server.requests, requests, "an idle daemon sent a request");
    assert_eq!(
        harness.state().process.must_revoke,
        None,
        "a token that came after logout was not revoked"
    );

    let before = harness.token(Ask::default(), None).await.is_some_and(|token| token.is_ok());
    harness.restart().await;
    let after = harness.token(Ask::default(), None).await.is_some_and(|token| token.is_ok());
    assert_eq!(before, after, "a restart changed whether the login works");
    harness.restart().await;
    let state = harness.state();
    let stored = state.stored.as_ref().and_then(|record| record.refresh_token.as_ref());
    match stored.map(|token| state.server.families[Serial::of(token.expose()).family].is_revoked) {
        _ if after => End::Working,
        None => End::LoggedOut,
        Some(true) => End::Lost,
        Some(false) => panic!("a login was given up although the server had not refused it"),
    }
}
