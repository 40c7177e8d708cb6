//! What the end-to-end tests, the demo and the benchmark stand on.
//!
//! ```no_run
//! use broker_tests::{Sandbox, Strict};
//!
//! # async fn run() {
//! let (server, sandbox) = (Strict::start(), Sandbox::new());
//! sandbox.login(&[&server.resource()]).await.success();
//! let token = sandbox.token(&server.resource()).await;
//! assert!(server.accepts(&token));
//! # }
//! ```
//!
//! | Need | Use |
//! |---|---|
//! | The real binaries in a throw-away home | [`Sandbox`] |
//! | A server that punishes every mistake | [`Strict`] |
//! | A server that answers as scripted | [`Mock`] |
//! | Servers that others wrote (needs Node) | [`Rig`] |
//! | The person at the browser | [`browser`] |
//!
//! Servers listen on loopback, run on threads of their own, and stop when dropped. Everything here
//! panics when it cannot do its job, or has waited for [`PATIENCE`].

mod binaries;
pub mod browser;
pub mod mock;
mod platform;
mod process;
mod rig;
mod sandbox;
mod serve;
pub mod strict;
mod wait;

pub use binaries::{Binaries, binaries};
pub use browser::http_client;
pub use mock::Mock;
pub use process::{Output, Running};
pub use rig::Rig;
pub use sandbox::Sandbox;
pub use serve::{Server, free_port, hang_up};
pub use strict::Strict;
pub use wait::{PATIENCE, eventually, within};
