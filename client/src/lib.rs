//! Access tokens from oauth-broker, the per-user daemon that owns your refresh tokens.
//!
//! ```no_run
//! # async fn run() -> Result<(), broker_client::Error> {
//! let broker = broker_client::Client::new()?;
//! let token = broker.token("https://mcp.example.com/mcp").await?;
//! let header = format!("Bearer {}", token.access_token.expose());
//! # Ok(()) }
//! ```
//!
//! [`Client`] starts the daemon when it is not running and rides out its restarts. Ask for a token
//! each time you need one: a cached answer takes microseconds. [`blocking::Client`] is the same
//! without `async`.
//!
//! | To | Use |
//! |---|---|
//! | Get a token, or report a refused one | [`Client::token`] |
//! | Have the daemon make the request, and never hold a token | [`Client::send`] |
//! | Send for yourself, and stop when the person logs out | [`Client::lease`] |
//! | Show a login in a GUI | [`Client::start_login`], [`Client::events`] |

pub mod blocking;
mod client;
mod direct;
mod error;
mod events;
mod launch;
mod lease;
mod platform;
#[cfg(feature = "rmcp")]
pub mod rmcp;
mod send;
mod transport;

pub use broker_proto as proto;
pub use broker_proto::{
    ApiError, ErrorCode, Event, GrantState, GrantStatus, Home, LoginRequest, LoginStep,
    PendingLogin, Secret, Status, Target, Token, TokenRequest,
};
pub use client::{Builder, Client};
pub use error::Error;
pub use events::Events;
pub use lease::{Bearer, Lease};
pub use send::{Body, Via};
