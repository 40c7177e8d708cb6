use std::process::Command;

pub const MANAGER: &str = "systemd";
pub const SOCKET_UNIT: &str = "oauth-broker.socket";
pub const SERVICE_UNIT: &str = "oauth-broker.service";

/// The service manager's own command, for this user.
pub fn manager() -> Command {
    let mut command = Command::new("systemctl");
    command.arg("--user");
    // MCP hosts and cron strip it, and `systemctl` has no default.
    if std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        command.env("XDG_RUNTIME_DIR", format!("/run/user/{}", rustix::process::geteuid()));
    }
    command
}

/// Starts the service unless it is running.
pub fn start() -> Command {
    let mut command = manager();
    command.args(["start", SERVICE_UNIT]);
    command
}
