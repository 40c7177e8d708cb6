//! Where each system keeps the folder and the socket, and how it keeps them private.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod imp;
pub mod service;

pub use imp::*;
