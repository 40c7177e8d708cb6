use broker_client::Client;
use broker_client::proto::text::printable;
use broker_client::proto::{KeyPlace, VaultStatus};

use crate::failure::{DONE, Outcome};
use crate::output::note;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Move the vault key between the keyring and a file. Logins keep working
    Move {
        /// Where to [default: the other place]
        to: Option<Place>,
    },
    /// Set aside a vault whose key is lost, so that you can log in again. Nothing is deleted
    Reset,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Place {
    Keyring,
    File,
}

impl Command {
    pub(super) async fn run(self, broker: &Client) -> Outcome {
        match self {
            Self::Move { to } => {
                let to = match to {
                    Some(Place::Keyring) => KeyPlace::Keyring,
                    None if broker.status().await?.vault.key == Some(KeyPlace::File) => {
                        KeyPlace::Keyring
                    }
                    Some(Place::File) | None => KeyPlace::File,
                };
                note(format_args!("Vault key: {}", key_place(&broker.move_vault_key(to).await?)));
            }
            Self::Reset => {
                let moved_to = printable(&broker.reset_vault().await?.moved_to);
                note(format_args!(
                    "The old vault is now at {moved_to}. Log in to each resource again."
                ));
            }
        }
        DONE
    }
}

pub(super) fn key_place(vault: &VaultStatus) -> String {
    match (vault.key, &vault.key_file) {
        (Some(KeyPlace::Keyring), _) => "in the OS keyring".into(),
        (_, Some(file)) => format!("in the file {}, not in a keyring", printable(file)),
        _ if vault.problem.is_some() => "not available".into(),
        _ => "none yet; the first login makes one".into(),
    }
}
