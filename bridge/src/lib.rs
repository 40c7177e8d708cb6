//! Relays MCP between a host on stdio and a remote server, through oauth-broker. It knows MCP and
//! no OAuth: the daemon adds the credential.
//!
//! A request passes through these modules in order:
//!
//! | Module | Job |
//! |---|---|
//! | `stdio` | Lines in and out |
//! | `relay` | One reply for each request; batches, cancellation and limits |
//! | `front` | Stands in for a server that cannot be reached, and offers `sign_in` |
//! | `server` | Finds out what the server speaks, and keeps a session with it |
//! | `server::wire` | One HTTP request, through the daemon |
//!
//! What a server says of its own accord goes straight to `host`. `server` never calls `front`: its
//! one signal upward is `Outage::request_catch_up`, which says that the host may have missed a
//! change. Everything runs on one thread, and a message stays the bytes that it came as unless it
//! has to change.

mod fault;
mod front;
mod host;
mod json;
mod message;
mod outage;
mod platform;
mod probe;
mod relay;
mod server;
mod stdio;
mod tasks;
#[cfg(test)]
mod testing;

use std::io;
use std::time::Duration;

use broker_client::{Client, Home, Target};
use http::{HeaderMap, HeaderName};
use tokio::task::LocalSet;

pub use fault::Fault;
pub use probe::{ServerSummary, probe};

/// What to relay to, and how.
#[derive(Clone, Debug)]
pub struct Options {
    /// A grant's name, or the server's URL.
    pub target: Target,
    /// Sent with every request. See [`is_reserved_header`].
    pub headers: HeaderMap,
    /// Where the server's last known capabilities and tools are kept.
    pub home: Option<Home>,
    /// The longest that one request may take.
    pub timeout: Duration,
}

/// Relays between this process's stdin and stdout and the target, until the host is gone.
pub async fn run(broker: &Client, options: Options) -> io::Result<()> {
    LocalSet::new().run_until(relay::run(broker, options)).await
}

/// Whether the transport sets this header, so that [`Options::headers`] must not.
pub fn is_reserved_header(name: &HeaderName) -> bool {
    const NAMES: [&str; 10] = [
        "accept",
        "content-length",
        "content-type",
        "host",
        "last-event-id",
        "mcp-method",
        "mcp-name",
        "mcp-protocol-version",
        "mcp-session-id",
        "transfer-encoding",
    ];
    let name = name.as_str();
    NAMES.contains(&name)
        || name.starts_with("mcp-param-")
        || name.starts_with(broker_client::proto::send::PREFIX)
}
