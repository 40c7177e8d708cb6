//! `cargo benchmark`: measures oauth-broker beside its peers. See `docs/performance.md`.

use std::process::ExitCode;

// It reads `/proc`, and relies on a subreaper to leave no process behind.
#[cfg(target_os = "linux")]
mod linux;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    linux::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("The benchmark runs on Linux only.");
    ExitCode::FAILURE
}
