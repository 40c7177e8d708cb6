//! Holds one request, so that a test can act at an exact point of an exchange.

use tokio::sync::{oneshot, watch};

use crate::within;

/// A kind of request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Either metadata document.
    Discover,
    Register,
    Authorize,
    Exchange,
    Refresh,
    Revoke,
    /// Any request to a resource.
    Call,
}

/// Whether the server has acted on the request by the time that it is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Before,
    After,
}

/// A held request, from [`Strict::hold`](super::Strict::hold). Dropping it lets the request go on.
#[derive(Debug)]
pub struct Gate {
    reached: watch::Receiver<bool>,
    lose: oneshot::Sender<()>,
}

#[derive(Debug, Default)]
pub(super) struct Gates(Vec<(Step, When, Barrier)>);

#[derive(Debug)]
pub(super) struct Barrier {
    reached: watch::Sender<bool>,
    lost: oneshot::Receiver<()>,
}

impl Gate {
    /// Waits until a request is held here.
    pub async fn reached(&self) {
        let mut reached = self.reached.clone();
        within("a request at the gate", reached.wait_for(|reached| *reached)).await.unwrap();
    }

    /// Lets the request go on. The server acts on it even if its sender is gone.
    pub fn open(self) {}

    /// Hangs up: the network lost the request (before) or the answer (after).
    pub fn lose(self) {
        let _ = self.lose.send(());
    }
}

impl Gates {
    pub(super) fn add(&mut self, step: Step, when: When) -> Gate {
        let ((announce, reached), (lose, lost)) = (watch::channel(false), oneshot::channel());
        self.0.push((step, when, Barrier { reached: announce, lost }));
        Gate { reached, lose }
    }

    pub(super) fn take(&mut self, step: Step, when: When) -> Option<Barrier> {
        let index = self.0.iter().position(|gate| (gate.0, gate.1) == (step, when))?;
        Some(self.0.remove(index).2)
    }
}

impl Barrier {
    /// Waits for the test's decision.
    pub(super) async fn loses_request(self) -> bool {
        self.reached.send_replace(true);
        self.lost.await.is_ok()
    }
}
