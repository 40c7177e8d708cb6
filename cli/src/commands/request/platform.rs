//! Stdout for a body of any size. The standard one searches every write for its last line end.

use std::fs::File;
use std::io;

#[cfg(unix)]
pub(super) fn unbuffered_stdout() -> io::Result<File> {
    // A wider pipe takes fewer switches between the two processes.
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(io::stdout(), 1024 * 1024);
    Ok(std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?.into())
}

#[cfg(windows)]
pub(super) fn unbuffered_stdout() -> io::Result<File> {
    Ok(std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned()?.into())
}
