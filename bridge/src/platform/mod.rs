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

/// A buffer for a message of known size. A large one gets huge pages where there are any, because
/// faulting it in page by page takes longer than receiving it.
pub(crate) fn buffer(size: usize) -> Vec<u8> {
    #[allow(unused_mut, reason = "only Linux takes advice")]
    let mut buffer = Vec::<u8>::with_capacity(size);
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 * 1024 * 1024;
        let start = buffer.as_mut_ptr().align_offset(HUGE_PAGE).min(size);
        let pages = &mut buffer.spare_capacity_mut()[start..size];
        if pages.len() >= HUGE_PAGE {
            #[expect(unsafe_code, reason = "the standard library has no such call")]
            // SAFETY: the range is inside the buffer, and this advice changes none of its bytes.
            unsafe {
                libc::madvise(pages.as_mut_ptr().cast(), pages.len(), libc::MADV_HUGEPAGE);
            }
        }
    }
    buffer
}
