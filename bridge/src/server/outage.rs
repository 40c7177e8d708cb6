//! When background work tries again.

use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// After this long without a pause, the next failure is a new outage.
const RECOVERED: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Outage {
    behind: Notify,
    eased: watch::Sender<()>,
}

/// Growing pauses, cut short when there is reason for hope.
pub(crate) struct Backoff {
    pause: Duration,
    woke: Instant,
    eased: watch::Receiver<()>,
}

impl Outage {
    /// The host's picture of the server may be out of date.
    pub(crate) fn fall_behind(&self) {
        self.behind.notify_one();
    }

    pub(crate) async fn fallen_behind(&self) {
        self.behind.notified().await;
    }

    /// A login has landed, a daemon has started, or a request has got through.
    pub(crate) fn ease(&self) {
        self.eased.send_replace(());
    }

    pub(crate) fn backoff(&self) -> Backoff {
        Backoff { pause: FIRST_PAUSE, woke: Instant::now(), eased: self.eased.subscribe() }
    }
}

impl Backoff {
    pub(crate) async fn wait(&mut self) {
        if self.woke.elapsed() > RECOVERED {
            self.reset();
        }
        self.pause = match timeout(self.pause, self.eased.changed()).await {
            Ok(_) => FIRST_PAUSE,
            Err(_) => (self.pause * 2).min(LONGEST_PAUSE),
        };
        self.woke = Instant::now();
    }

    pub(crate) fn reset(&mut self) {
        self.pause = FIRST_PAUSE;
    }
}
