//! Reads and edits the settings of MCP hosts, for `connect`, `disconnect` and `adopt`.

mod backup;
pub(crate) mod bridge;
pub(crate) mod catalog;
pub(crate) mod document;
mod platform;
pub(crate) mod probe;
pub(crate) mod remote;
pub(crate) mod review;
pub(crate) mod settings;
