//! MCP clients built on `rmcp`, with the broker's login.
//!
//! ```no_run
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let broker = broker_client::Client::new()?;
//! let mcp = broker_client::rmcp::connect(&broker, "https://mcp.example.com/mcp", ()).await?;
//! println!("{} tools", mcp.list_all_tools().await?.len());
//! # Ok(()) }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Keep a connection, and never hold a token | [`connect`], or [`Backend`] for your own settings |
//! | Make one call that is never repeated and that a logout stops | [`Scoped`] |

mod backend;
mod leased;
mod scoped;

use rmcp::model::ProtocolVersion;
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle,
};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};
use rmcp::{RoleClient, Service, ServiceError};

pub use self::backend::Backend;
pub use self::scoped::{Scoped, ScopedError};
use crate::{Client, Error, Target};

/// Why [`connect`] failed.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// For example, a login is required.
    #[error(transparent)]
    Broker(Error),
    #[error(transparent)]
    Mcp(Box<ClientInitializeError>),
}

/// Connects `handler` to the target's server, in the newest revision that both speak. `()` is a
/// handler that takes no requests from the server.
pub async fn connect<S: Service<RoleClient>>(
    broker: &Client,
    target: impl Into<Target>,
    handler: S,
) -> Result<RunningService<RoleClient, S>, ConnectError> {
    serve(Backend::new(broker, target), Default::default(), handler).await
}

/// The broker's error behind a failed request, such as that a login is required.
pub fn broker_error(error: &ServiceError) -> Option<&Error> {
    let ServiceError::TransportSend(error) = error else { return None };
    match error.error.downcast_ref() {
        Some(StreamableHttpError::Client(error)) => Some(error),
        _ => None,
    }
}

async fn serve<S: Service<RoleClient>>(
    backend: Backend,
    config: StreamableHttpClientTransportConfig,
    handler: S,
) -> Result<RunningService<RoleClient, S>, ConnectError> {
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let transport = StreamableHttpClientTransport::with_client(backend, config);
    Ok(serve_client_with_lifecycle(handler, transport, lifecycle).await?)
}

impl From<ClientInitializeError> for ConnectError {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => (*fallback).into(),
            ClientInitializeError::TransportError { error, context } => match unwrap(error) {
                Ok(error) => Self::Broker(error),
                Err(error) => {
                    Self::Mcp(ClientInitializeError::TransportError { error, context }.into())
                }
            },
            error => Self::Mcp(error.into()),
        }
    }
}

/// The broker's error inside a transport's, or else that one back.
fn unwrap(mut outer: DynamicTransportError) -> Result<Error, DynamicTransportError> {
    outer.error = match outer.error.downcast::<StreamableHttpError<Error>>().map(|inner| *inner) {
        Ok(StreamableHttpError::Client(error)) => return Ok(error),
        Ok(other) => Box::new(other),
        Err(other) => other,
    };
    Err(outer)
}
