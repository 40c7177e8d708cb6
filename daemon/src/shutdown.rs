//! The steps by which the daemon stops without losing a refresh.

use std::sync::atomic::{AtomicU8, Ordering};

use broker_proto::ApiError;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Running,
    /// No refresh or login begins. Cached tokens are still served.
    Draining,
    /// Every request is turned away, to try the next daemon.
    Closing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// Refused while a token or the vault key is only in memory.
    IfSaved,
    Regardless,
}

pub(crate) struct StopOrder {
    pub(crate) stop: Stop,
    pub(crate) verdict: oneshot::Sender<Result<(), ApiError>>,
}

pub(crate) struct Shutdown {
    phase: AtomicU8,
    essential: TaskTracker,
    requests: TaskTracker,
    orders: mpsc::UnboundedSender<StopOrder>,
    inbox: Mutex<mpsc::UnboundedReceiver<StopOrder>>,
}

impl Default for Shutdown {
    fn default() -> Self {
        let (orders, inbox) = mpsc::unbounded_channel();
        // A closed tracker still takes tasks, and its `wait` returns whenever it has none.
        let [essential, requests] = [(); 2].map(|()| TaskTracker::new());
        essential.close();
        requests.close();
        Self {
            phase: AtomicU8::new(Phase::Running as u8),
            essential,
            requests,
            orders,
            inbox: Mutex::new(inbox),
        }
    }
}

impl Shutdown {
    pub(crate) fn is_running(&self) -> bool {
        self.phase.load(Ordering::SeqCst) == Phase::Running as u8
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.phase.load(Ordering::SeqCst) == Phase::Closing as u8
    }

    pub(crate) fn enter(&self, phase: Phase) {
        self.phase.store(phase as u8, Ordering::SeqCst);
    }

    /// Runs work that a caller's leaving must not cancel, and that shutdown waits for.
    pub(crate) fn spawn_essential<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.essential.spawn(task)
    }

    pub(crate) async fn essential_work_done(&self) {
        self.essential.wait().await;
    }

    /// Marks a request that shutdown gives a little time to finish.
    pub(crate) fn request_in_progress(&self) -> TaskTrackerToken {
        self.requests.token()
    }

    pub(crate) async fn requests_done(&self) {
        self.requests.wait().await;
    }

    /// The verdict comes once the lock is free, or the daemon has refused to stop.
    pub(crate) fn request(&self, stop: Stop) -> oneshot::Receiver<Result<(), ApiError>> {
        let (verdict, receiver) = oneshot::channel();
        let _ = self.orders.send(StopOrder { stop, verdict });
        receiver
    }

    pub(crate) async fn next_order(&self) -> Option<StopOrder> {
        self.inbox.lock().await.recv().await
    }
}
