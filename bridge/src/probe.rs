//! One handshake through the relay's own code, to see what a server is.

use std::rc::Rc;
use std::time::Duration;

use broker_client::proto::text::excerpt;
use broker_client::{Client, Target};
use http::HeaderMap;
use tokio::task::LocalSet;
use tokio::time::timeout;

use crate::fault::{Fault, Kind};
use crate::host::Host;
use crate::server::{Cause, Server};

const TIMEOUT: Duration = Duration::from_secs(30);

/// What a server says of itself. The texts are safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerSummary {
    pub name: String,
    pub version: String,
    /// The MCP revision that the bridge speaks with it.
    pub revision: String,
    /// Absent when it offers no tools.
    pub tools: Option<usize>,
}

/// Opens a session as the relay would, lists the tools, and ends the session.
pub async fn probe(broker: &Client, target: &Target) -> Result<ServerSummary, Fault> {
    let (host, _) = Host::new();
    let server = Server::new(broker, target, &HeaderMap::new(), Rc::new(host), Rc::default());
    let visit = async {
        let summary = timeout(TIMEOUT, summarize(&server)).await;
        server.close().await;
        summary.map_err(|_| Fault::new(Kind::Unavailable, "the server did not answer in time"))?
    };
    LocalSet::new().run_until(visit).await
}

async fn summarize(server: &Server) -> Result<ServerSummary, Fault> {
    let session = server.ready_session(Cause::Host).await?;
    let welcome = session.welcome();
    let tools = match welcome.object("capabilities").has("tools") {
        true => Some(server.all_tools(Cause::Host).await?.len()),
        false => None,
    };
    let about = |key| excerpt(&welcome.object("serverInfo").text(key).unwrap_or_default());
    let revision = excerpt(&session.revision());
    Ok(ServerSummary { name: about("name"), version: about("version"), revision, tools })
}
