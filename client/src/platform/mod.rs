//! The client's end of the local transport, one file per system.

#[cfg_attr(unix, path = "unix.rs")]
mod imp;

pub(crate) use imp::*;
