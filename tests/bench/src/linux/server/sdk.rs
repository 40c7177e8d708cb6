//! An MCP server on the official TypeScript SDK, as most real ones are.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Child;

use crate::linux::bench::Bench;
use crate::linux::payload::BLOCK;
use crate::linux::program::{MCP_SDK, NODE};

const RIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../rig");

/// Dropping it kills it.
pub(crate) struct Sdk {
    pub(super) address: SocketAddr,
    node: Child,
}

impl Sdk {
    /// Its logins are those of the benchmark's own server. `None` when it is not installed.
    pub(crate) fn start(bench: &Bench) -> Option<Self> {
        let package = Path::new(RIG).join("node_modules").join(MCP_SDK.name);
        bench.expect(MCP_SDK, package.is_dir().then_some(package))?;
        let (user, script) = (bench.user(), format!("{RIG}/bench.mjs"));
        fs::write(user.path("block"), BLOCK.as_bytes()).unwrap();
        let args = [&script, bench.server.origin(), "block"];
        let mut node = user.command(bench.find(NODE)?, &args).spawn().unwrap();
        let port = BufReader::new(node.stdout.take().unwrap()).lines().next();
        let port = port.expect("the SDK's server has ended").unwrap().parse().unwrap();
        Some(Self { address: (Ipv4Addr::LOCALHOST, port).into(), node })
    }
}

impl Drop for Sdk {
    fn drop(&mut self) {
        let _ = self.node.kill();
        let _ = self.node.wait();
    }
}
