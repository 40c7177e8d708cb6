//! What programs do with a login: authorized requests, leases, shared sockets, the notification
//! hook and the API's description.

mod answers;
#[cfg(unix)]
mod hook;
mod leases;
#[cfg(unix)]
mod openapi;
mod requests;
#[cfg(unix)]
mod share;
mod support;
