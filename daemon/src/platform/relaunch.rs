//! Detaching where there is no `fork`, or where the system's libraries do not survive one: the
//! process starts a copy of itself, and ends with that copy's verdict.

use std::convert::Infallible;
use std::io::{self, PipeWriter, Read, Write};

/// `spawn` starts the copy with the pipe as its stderr, and returns a way to wait for its exit
/// code.
pub(super) fn relaunch<Wait: FnOnce() -> io::Result<i32>>(
    spawn: impl FnOnce(PipeWriter) -> io::Result<Wait>,
) -> io::Result<Infallible> {
    let (mut reader, writer) = io::pipe()?;
    let wait = spawn(writer)?;
    // The copy closes its stderr once it listens, and writes there only to say why it cannot.
    let mut complaint = Vec::new();
    reader.read_to_end(&mut complaint)?;
    io::stderr().write_all(&complaint)?;
    std::process::exit(if complaint.is_empty() { 0 } else { wait()? })
}
