use std::os::windows::process::CommandExt;
use std::process::Command;

use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use crate::platform::security::current_user;

pub const MANAGER: &str = "Task Scheduler";

/// The service manager's own command.
pub fn manager() -> Command {
    let mut command = Command::new("schtasks");
    command.creation_flags(CREATE_NO_WINDOW);
    command
}

/// All users of a machine share one list of tasks.
pub fn task_name() -> String {
    format!("oauth-broker-{}", current_user().unwrap_or_default())
}

/// Starts the service unless it is running.
pub fn start() -> Command {
    let mut command = manager();
    command.args(["/Run", "/TN", &task_name()]);
    command
}
