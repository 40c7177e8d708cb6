//! Ending a process that is not our child, and what a program cannot run without.

#[cfg(unix)]
pub(crate) const ESSENTIAL_VARIABLES: &[&str] = &["PATH"];
#[cfg(windows)]
pub(crate) const ESSENTIAL_VARIABLES: &[&str] = &["PATH", "SystemRoot", "ComSpec", "PATHEXT"];

#[cfg(unix)]
pub(crate) fn kill(pid: u32) {
    use rustix::process::{Pid, Signal, kill_process};
    let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL);
}

#[cfg(windows)]
pub(crate) fn kill(pid: u32) {
    let _ = std::process::Command::new("taskkill").args(["/F", "/PID", &pid.to_string()]).output();
}
