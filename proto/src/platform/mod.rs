//! Where each system keeps the folder and the socket, and how it keeps them private.

#[cfg_attr(unix, path = "unix.rs")]
mod imp;

pub use imp::*;
