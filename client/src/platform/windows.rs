use std::io;
use std::os::windows::io::AsHandle;
use std::path::Path;
use std::time::Duration;

use broker_proto::platform::security::{Descriptor, current_user};
use tokio::net::windows::named_pipe::ClientOptions;
pub(crate) use tokio::net::windows::named_pipe::NamedPipeClient as Stream;
use tokio::time::{Instant, sleep};

const ERROR_PIPE_BUSY: i32 = 231;
const ERROR_NO_DATA: i32 = 232;
const SECURITY_IDENTIFICATION: u32 = 1 << 16;
/// A pipe has no queue: clients take turns at the one instance that is listening.
const TURN_WITHIN: Duration = Duration::from_secs(5);

/// What Windows' own libraries need, and an `on_login_required` command.
pub(crate) const INHERITED: &[&str] = &[
    "SystemRoot",
    "SystemDrive",
    "windir",
    "ComSpec",
    "PATHEXT",
    "USERPROFILE",
    "USERNAME",
    "APPDATA",
    "LOCALAPPDATA",
    "ProgramData",
    "TEMP",
    "TMP",
];

/// Not through `interprocess`, whose client lets whoever serves the pipe act as this user.
pub(crate) async fn connect(pipe: &Path) -> io::Result<Stream> {
    let give_up = Instant::now() + TURN_WITHIN;
    loop {
        match ClientOptions::new().security_qos_flags(SECURITY_IDENTIFICATION).open(pipe) {
            Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY) => {}
            opened => return opened,
        }
        if Instant::now() >= give_up {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        sleep(Duration::from_millis(1)).await;
    }
}

/// Anyone may make a pipe of any name, but only an administrator can give it another's ownership.
pub(crate) fn is_same_user(stream: &Stream) -> io::Result<bool> {
    Ok(Descriptor::of(stream.as_handle())?.owner()? == current_user()?)
}

/// Whether this error shows that the daemon went away without reading the whole request. Only a
/// write fails in this way.
pub(crate) fn proves_unread(error: &io::Error) -> bool {
    error.raw_os_error() == Some(ERROR_NO_DATA)
}

pub(crate) type BlockingStream = std::fs::File;

/// A blocking read of a pipe can have no time limit, so every call takes the async path.
pub(crate) fn connect_blocking(_socket: &Path, _checks_owner: bool) -> Option<BlockingStream> {
    None
}

pub(crate) fn limit_reads(_stream: &BlockingStream, _limit: Duration) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// For the blocking client. A thread closes pipes between calls, because a handle to a stopped
/// daemon's pipe keeps the next daemon from making the first instance.
pub(crate) fn runtime() -> tokio::runtime::Builder {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(1);
    builder
}
