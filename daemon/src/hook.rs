//! Runs the user's `on_login_required` command.

use std::process::Stdio;
use std::time::Duration;

use broker_proto::GrantStatus;
use tokio::process::Command;

use crate::config::ConfigFile;
use crate::platform::{self, Hook};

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
    let reason = grant.reason.clone().unwrap_or_else(wanted);
    let variables = &[
        ("BROKER_NAME", &*grant.name),
        ("BROKER_RESOURCE", &*grant.resource),
        ("BROKER_ACCOUNT", &*grant.account),
        ("BROKER_REASON", &*reason),
    ];
    let hook = Hook { program, arguments, variables, time_limit: TIME_LIMIT };
    let child = Command::from(platform::hook_command(&hook))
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
