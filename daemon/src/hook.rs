//! Runs the user's `on_login_required` command.

use std::process::Stdio;
use std::time::Duration;

use broker_proto::GrantStatus;
use tokio::process::Command;

use crate::config::ConfigFile;

/// Long enough for a notification that waits for a click, and a login after it.
const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);

/// The facts go in variables and never into the command, so a server's words cannot become syntax.
pub(crate) fn run(config: &ConfigFile, grant: &GrantStatus) {
    let words =
        config.working().ok().and_then(|config| Some(config.on_login_required.as_ref()?.words()));
    let Some((program, arguments)) = words.as_ref().and_then(|words| words.split_first()) else {
        return;
    };
    let wanted = || format!("programs want the scopes {}", grant.wanted_scopes.join(" "));
    let child = Command::new(program)
        .args(arguments)
        .env("BROKER_NAME", &grant.name)
        .env("BROKER_RESOURCE", &grant.resource)
        .env("BROKER_ACCOUNT", &grant.account)
        .env("BROKER_REASON", grant.reason.clone().unwrap_or_else(wanted))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn();
    match child {
        Ok(mut child) => {
            drop(tokio::spawn(async move { tokio::time::timeout(TIME_LIMIT, child.wait()).await }))
        }
        Err(error) => tracing::warn!(%error, "on_login_required could not be started"),
    }
}
