//! All that differs between systems: the local transport, the process, the clock and the keyring.

#[cfg_attr(unix, path = "unix/mod.rs")]
mod imp;

pub(crate) use imp::*;

/// Who is at the other end of a connection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Peer {
    pub(crate) is_owner: bool,
    pub(crate) uid: Option<u32>,
    pub(crate) pid: Option<u32>,
}

/// Who the system lets connect to a socket. The daemon still checks each peer.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Audience {
    Owner,
    Anyone,
}

/// What the outside asks of the process.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Signal {
    Stop,
    /// A client could not connect, so the socket may have been deleted.
    CheckSocket,
}
