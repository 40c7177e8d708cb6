//! One socket's connections: who may come in, and how many.
//!
//! No connection is timed out, so an idle daemon never wakes. When the seats run out, the
//! connection that is doing least gives up its own, so stalled clients cannot lock others out.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::response::IntoResponse;
use broker_proto::{ApiError, ErrorCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use super::intake::Intake;
use super::wire::Refusal;
use crate::access::Access;
use crate::audit::{Line, Outcome};
use crate::broker::Broker;
use crate::caller::Caller;
use crate::platform::{self, Listener, Peer, Stream};

const OWNER_SEATS: usize = 4096;
const SHARE_SEATS: usize = 256;
/// Kept from connections, for the vault, the log and calls to servers.
const RESERVED_DESCRIPTORS: usize = 32;
/// The most that a connection buffers, and so the largest head of a request.
const BUFFER_BYTES: usize = 64 * 1024;
/// Strangers who are being told why they are refused. More are simply cut off.
const MAX_REFUSALS: usize = 8;

/// The users who may connect besides the owner.
#[derive(Default)]
pub(crate) struct Guests(pub(crate) Vec<u32>);

/// Dropping it cuts its connections.
pub(crate) struct Door {
    intake: Arc<Intake>,
    guests: Guests,
    capacity: usize,
    seats: Arc<Seats>,
    refusals: Arc<Semaphore>,
}

type Seats = Mutex<HashMap<u64, (Arc<Activity>, AbortHandle)>>;

/// What a connection is doing and since when, as one number that is lowest for the first to go.
pub(super) struct Activity(AtomicU64);

#[derive(Clone, Copy)]
pub(super) enum Doing {
    /// Idle, or slow to send its request.
    Nothing,
    Streaming,
    /// Waiting for the daemon. It keeps its seat.
    Waiting,
}

impl Activity {
    pub(super) fn set(&self, doing: Doing) {
        self.0.store((doing as u64) << 62 | tick(), Ordering::Relaxed);
    }
}

impl Door {
    pub(crate) fn new(broker: Arc<Broker>, access: Access, guests: Guests) -> Self {
        // Each connection may need a second descriptor, for its request to a server.
        let affordable = platform::descriptor_limit().saturating_sub(RESERVED_DESCRIPTORS) / 2;
        let capacity = if access.is_owner() {
            OWNER_SEATS.min(affordable)
        } else {
            SHARE_SEATS.min(affordable / 8)
        };
        let intake = Arc::new(Intake::new(broker, access));
        Self {
            intake,
            guests,
            capacity: capacity.max(4),
            seats: Arc::default(),
            refusals: Arc::new(Semaphore::new(MAX_REFUSALS)),
        }
    }

    pub(crate) async fn serve(&self, listener: &mut Listener) -> Infallible {
        loop {
            match listener.accept().await {
                Ok((stream, peer))
                    if peer.is_owner
                        || peer.uid.is_some_and(|uid| self.guests.0.contains(&uid)) =>
                {
                    self.seat(stream, peer).await
                }
                Ok((stream, peer)) => self.refuse(stream, peer),
                Err(error) => {
                    // Most likely the descriptors have run out.
                    tracing::debug!(%error, "a connection could not be accepted");
                    self.evict();
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
            }
        }
    }

    async fn seat(&self, stream: Stream, peer: Peer) {
        if self.seats.lock().len() >= self.capacity {
            // Lets those who have just come in begin their request, and the evicted one close.
            tokio::task::yield_now().await;
            if !self.evict() {
                return;
            }
        }
        let (id, activity) = (tick(), Arc::new(Activity(AtomicU64::new(tick()))));
        let seat = Seat { id, seats: Arc::downgrade(&self.seats) };
        let (intake, shown) = (self.intake.clone(), activity.clone());
        let task = tokio::spawn(async move {
            let (_seat, caller) = (seat, Caller::identify(peer.pid));
            let service = service_fn(|request| intake.answer(request, &caller, &shown));
            let _ = http().serve_connection(TokioIo::new(stream), service).await;
        });
        self.seats.lock().insert(id, (activity, task.abort_handle()));
    }

    /// Returns whether any connection could go.
    fn evict(&self) -> bool {
        let mut seats = self.seats.lock();
        let ranked =
            seats.iter().map(|(id, (activity, _))| (activity.0.load(Ordering::Relaxed), *id));
        let least = ranked.min().filter(|(rank, _)| rank >> 62 < Doing::Waiting as u64);
        least.and_then(|(_, id)| seats.remove(&id)).map(|(_, task)| task.abort()).is_some()
    }

    fn refuse(&self, stream: Stream, peer: Peer) {
        let Ok(permit) = self.refusals.clone().try_acquire_owned() else { return };
        tokio::spawn(async move {
            let uid = peer.uid.map_or("another user".into(), |uid| format!("uid {uid}"));
            Line::by(&Caller::identify(peer.pid)).detail(&uid).write(Outcome::PeerRefused);
            let error = ApiError::new(
                ErrorCode::Forbidden,
                format_args!("this socket does not serve {uid}"),
            );
            let service = service_fn(|_| async {
                Ok::<_, Infallible>(Refusal(error.clone()).into_response())
            });
            // The permit is kept for the whole second, which also limits what strangers add to the
            // log.
            let second = tokio::time::Instant::now() + Duration::from_secs(1);
            let _ = tokio::time::timeout_at(
                second,
                http().keep_alive(false).serve_connection(TokioIo::new(stream), service),
            )
            .await;
            tokio::time::sleep_until(second).await;
            drop(permit);
        });
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        let seats = std::mem::take(&mut *self.seats.lock());
        seats.values().for_each(|(_, task)| task.abort());
    }
}

struct Seat {
    id: u64,
    seats: Weak<Seats>,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seats.upgrade().and_then(|seats| seats.lock().remove(&self.id));
    }
}

fn http() -> http1::Builder {
    let mut http = http1::Builder::new();
    http.max_buf_size(BUFFER_BYTES).max_header_size(BUFFER_BYTES).auto_date_header(false);
    http
}

fn tick() -> u64 {
    static TICKS: AtomicU64 = AtomicU64::new(0);
    TICKS.fetch_add(1, Ordering::Relaxed)
}
