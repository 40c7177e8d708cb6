use std::process::Command;

pub const MANAGER: &str = "launchd";
pub const LABEL: &str = "oauth-broker.brokerd";

/// The service manager's own command.
pub fn manager() -> Command {
    Command::new("/bin/launchctl")
}

/// The user's desktop session, which is the one that can show a Keychain prompt.
pub fn domain() -> String {
    format!("gui/{}", rustix::process::geteuid())
}

/// The agent, as `launchctl` names it.
pub fn agent() -> String {
    format!("{}/{LABEL}", domain())
}

/// Starts the service unless it is running.
pub fn start() -> Command {
    let mut command = manager();
    command.args(["kickstart", &agent()]);
    command
}
