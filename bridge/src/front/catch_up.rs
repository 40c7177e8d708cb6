//! Brings the host up to date after an outage. Nothing here starts the daemon.

use std::time::Duration;

use tokio::time::timeout;

use super::Front;
use crate::fault::{Fault, Kind};
use crate::server::Cause;

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(60);

impl Front {
    pub(super) async fn keep_up(&self) {
        let outage = &self.outage;
        let mut backoff = outage.backoff();
        loop {
            outage.catch_up_requested().await;
            backoff.wait().await;
            // The next login sets this going again.
            if self.login.borrow().is_absent() || !self.server.has_met_host() {
                continue;
            }
            match timeout(CATCH_UP_TIMEOUT, Box::pin(self.catch_up())).await {
                Ok(Ok(())) => {}
                Ok(Err(fault)) if matches!(fault.kind, Kind::Refused | Kind::TokenRejected) => {}
                Ok(Err(fault)) if fault.is_login_required() => drop(self.notice(fault).await),
                _ => outage.request_catch_up(),
            }
        }
    }

    async fn catch_up(&self) -> Result<(), Fault> {
        let tools = self.server.all_tools(Cause::Background).await?;
        self.remember_session();
        if self.record_tools(tools).await {
            self.announce("tools").await;
        }
        if self.owes_lists.take() {
            self.announce("prompts").await;
            self.announce("resources").await;
        }
        Ok(())
    }
}
