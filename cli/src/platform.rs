//! The entry point with glibc. Rust's own first parses `/proc/self/maps`, only to word its message
//! for a stack overflow, which a `brokerctl token` has no time for. This does the rest of its work,
//! except that a panic aborts, as it does in the packaged build on every system.

#![cfg(all(target_os = "linux", target_env = "gnu", not(test)))]
#![allow(unsafe_code, reason = "an entry point, and calls that have no safe form")]

use std::ffi::{c_char, c_int};

#[unsafe(export_name = "main")]
extern "C" fn enter() -> c_int {
    open_closed_stdio();
    // SAFETY: no handler is installed. A write to a closed pipe then fails, and does not kill.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    confine_user_lookup();
    crate::main();
    0
}

/// Otherwise a socket or file would get one of their numbers, and a token would be printed into it.
fn open_closed_stdio() {
    for descriptor in 0..=2 {
        // SAFETY: the path ends in a zero. `open` takes the lowest free number, which is this one.
        let is_open = unsafe {
            libc::fcntl(descriptor, libc::F_GETFD) != -1
                || libc::open(c"/dev/null".as_ptr(), libc::O_RDWR) == descriptor
        };
        if !is_open {
            std::process::abort();
        }
    }
}

/// Without `HOME`, the home folder comes from the user database, and a static glibc crashes when it
/// loads a module for that. So only `/etc/passwd` is read, and a user who is not in it is told to
/// set `BROKER_HOME`.
fn confine_user_lookup() {
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    let has_no_home = || std::env::var_os("HOME").is_none_or(|home| home.is_empty());
    if cfg!(target_feature = "crt-static") && has_no_home() {
        // SAFETY: both texts end in a zero and last for ever.
        unsafe { __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr()) };
    }
}
