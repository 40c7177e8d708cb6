use broker_client::Client;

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
    pub(crate) async fn run(self, broker: &Client) -> Outcome {
        match self {
            Self::Start => {
                let daemon = broker.status().await?.daemon;
                note(format_args!(
                    "brokerd {} is running as process {}.",
                    daemon.version, daemon.pid
                ));
            }
            Self::Stop { force } => match broker.stop_daemon(force).await? {
                true => note("brokerd has stopped."),
                false => note("brokerd was not running."),
            },
        }
        DONE
    }
}
