//! An inherited pipe cannot be polled on Windows, so tokio's threads carry stdio.

use std::future::pending;
use std::io;

use super::{Stdin, Stdout};

pub(crate) struct Modes;

pub(crate) fn stdio() -> io::Result<(Stdin, Stdout, Modes)> {
    Ok((Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout()), Modes))
}

/// Only a write can tell here.
pub(crate) async fn stdout_closed() {
    pending().await
}

pub(crate) async fn told_to_stop() {
    if tokio::signal::ctrl_c().await.is_err() {
        pending().await
    }
}
