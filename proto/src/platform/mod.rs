//! Where each system keeps the folder and the socket, and how it keeps them private.

#[cfg(unix)]
mod connection;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod imp;
pub mod service;

#[cfg(unix)]
pub use connection::Connection;
pub use imp::*;

/// For the start of a program that may be linked statically. Without `HOME`, the home folder comes
/// from the user database, and a static glibc crashes when it loads a module for that. So only
/// `/etc/passwd` is read, and a user who is not in it is told to set `BROKER_HOME`.
pub fn confine_user_lookup() {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
    #[expect(unsafe_code, reason = "glibc's own call for this has no safe form")]
    if std::env::var_os("HOME").is_none_or(|home| home.is_empty()) {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        // SAFETY: both texts end in a zero and last for ever.
        unsafe { __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr()) };
    }
}
