//! Every way to log in, and the habits of real servers: real binaries against scripted servers.

mod challenges;
mod clients;
mod conformance;
mod discovery;
mod doctor;
mod dpop;
mod moves;
mod network;
mod oidc_provider;
mod people;
mod redirects;
mod registration;
mod support;
#[cfg(target_os = "linux")]
mod terminal;
mod token_answers;
mod tunnel;
mod unattended;
mod vendors;
