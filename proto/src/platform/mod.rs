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
