//! When background work tries again, and when the host is to be brought up to date.

use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

use crate::fault::{Fault, Kind};
use crate::host::note;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// After this long without a pause, the next failure is a new outage.
const RECOVERED: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Outage {
    catch_up: Notify,
    eased: watch::Sender<()>,
    logins: watch::Sender<()>,
}

/// Growing pauses, cut short when there is reason for hope.
pub(crate) struct Backoff {
    pause: Duration,
    woke: Instant,
    eased: watch::Receiver<()>,
    logins: watch::Receiver<()>,
}

impl Outage {
    /// The host's picture of the server may be out of date.
    pub(crate) fn request_catch_up(&self) {
        self.catch_up.notify_one();
    }

    pub(crate) async fn catch_up_requested(&self) {
        self.catch_up.notified().await;
    }

    /// A login has landed, a daemon has started, or a request has got through.
    pub(crate) fn ease(&self) {
        self.eased.send_replace(());
    }

    pub(crate) fn record_login(&self) {
        self.logins.send_replace(());
        self.request_catch_up();
        self.ease();
    }

    pub(crate) fn backoff(&self) -> Backoff {
        let (eased, logins) = (self.eased.subscribe(), self.logins.subscribe());
        Backoff { pause: FIRST_PAUSE, woke: Instant::now(), eased, logins }
    }
}

impl Backoff {
    /// Waits for the next login if the token was rejected, since each try would rotate it.
    pub(crate) async fn hold_after(&mut self, fault: &Fault) {
        if fault.kind == Kind::TokenRejected {
            note(format_args!("not listening for changes until the next login: {fault}"));
            let _ = self.logins.changed().await;
        }
    }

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
