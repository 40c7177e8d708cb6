//! The OAuth protocol: liberal about the shape of an answer, strict about whom to trust.

mod authority;
mod challenge;
mod client;
mod discovery;
mod document;
mod dpop;
mod endpoint;
mod explorer;
mod failure;
mod jwt;
mod lifetime;
mod metadata;
mod probe;
mod registration;
mod reply;
pub(crate) mod scope;
mod vendor;

pub(crate) use authority::Authority;
pub(crate) use challenge::{Challenge, Overheard};
pub(crate) use client::{Client, Credential};
pub(crate) use discovery::Discovery;
pub(crate) use dpop::{DpopKey, Party};
pub(crate) use endpoint::{DeviceCode, Revocation, Server};
pub(crate) use explorer::{Explorer, Obstacle, Remedy};
pub(crate) use failure::{Failure, FailureKind};
pub(crate) use jwt::{SigningKey, User};
pub(crate) use metadata::{ServerMetadata, issuer_in};
pub(crate) use probe::Knock;
pub(crate) use registration::{Purpose, Registration, register};
pub(crate) use reply::{Issued, Reply, Tokens};
