//! What differs between systems: stdio, signals and the allocator.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "portable.rs")]
mod imp;

pub(crate) use imp::*;

pub(crate) type Stdin = Box<dyn tokio::io::AsyncRead + Unpin>;
pub(crate) type Stdout = Box<dyn tokio::io::AsyncWrite + Unpin>;

/// Hands freed memory back to the system. glibc keeps up to 64 MiB of it otherwise.
pub(crate) fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "the standard library has no such call")]
    // SAFETY: it takes no pointer, and may be called at any time from any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Lets a large message through a pipe with fewer switches between the two processes.
pub(crate) fn widen_stdout() {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(std::io::stdout(), 1024 * 1024);
}
