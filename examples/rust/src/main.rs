//! Lists an MCP server's tools with rmcp. It holds no token and has no OAuth code.

use std::error::Error;
use std::process::ExitCode;

use broker_client::Client;
use broker_client::proto::text::printable;
use broker_client::rmcp::{ConnectError, connect};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = list_tools().await else {
        return ExitCode::SUCCESS;
    };
    eprintln!("{}", printable(&error.to_string()));
    if let Some(ConnectError::Broker(error)) = error.downcast_ref() {
        eprintln!("{}", error.hint().unwrap_or_default());
    }
    ExitCode::FAILURE
}

async fn list_tools() -> Result<(), Box<dyn Error>> {
    let target = std::env::args().nth(1).ok_or("usage: example-rmcp TARGET")?;
    let mcp = connect(&Client::new()?, target, ()).await?;
    for tool in mcp.list_all_tools().await? {
        println!("{}", printable(&tool.name));
    }
    mcp.cancel().await?;
    Ok(())
}
