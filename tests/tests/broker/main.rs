//! The daemon and the core commands, as a user meets them: real binaries against real sockets.

mod bad_servers;
mod crashes;
mod demo;
#[cfg(target_os = "linux")]
mod linux;
mod login;
mod login_errors;
mod logout;
mod oidc_provider;
mod outages;
mod races;
mod rotation;
mod secrets;
mod server_modes;
mod startup;
mod status;
mod strict_server;
mod support;
mod vault;
