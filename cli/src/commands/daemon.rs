use std::time::Duration;

use broker_client::{Client, Error};

use crate::failure::{DONE, Outcome};
use crate::output::note;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Start the daemon. Every other command does so when needed
    Start,
    /// Let refreshes finish, and return once the daemon is gone
    Stop {
        /// Stop even if that loses a refresh token that could not be written to disk
        #[arg(long)]
        force: bool,
    },
}

impl Command {
    pub(super) async fn run(self, broker: &Client) -> Outcome {
        match self {
            Self::Start => {
                let daemon = broker.status().await?.daemon;
                note(format_args!(
                    "brokerd {} is running as process {}.",
                    daemon.version, daemon.pid
                ));
            }
            Self::Stop { force } => match stop(broker, force).await? {
                true => note("brokerd has stopped."),
                false => note("brokerd was not running."),
            },
        }
        DONE
    }
}

async fn stop(broker: &Client, force: bool) -> Result<bool, Error> {
    let mut stopped = std::pin::pin!(broker.stop_daemon(force));
    if let Ok(result) = tokio::time::timeout(Duration::from_secs(2), &mut stopped).await {
        return result;
    }
    note("Waiting for a server to answer a refresh or a request...");
    stopped.await
}
