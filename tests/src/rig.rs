use std::path::Path;

use serde_json::Value;
use tokio::process::Command;

use crate::{Running, http_client};

/// `oidc-provider` and an MCP server on the official TypeScript SDK, from `tests/rig`. It needs
/// Node 22 on `PATH` and `npm install` in that folder. Dropping it stops it.
#[derive(Debug)]
pub struct Rig {
    pub issuer: String,
    /// The MCP server's URL.
    pub resource: String,
    _node: Running,
}

impl Rig {
    /// `tests/rig`, whose `node_modules` holds every Node package that a test needs.
    pub fn folder() -> &'static Path {
        Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/rig"))
    }

    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// With variables for `rig.mjs`, such as `TLS_CERT` and `TLS_KEY`.
    pub async fn start_with(variables: &[(&str, &str)]) -> Self {
        let mut node = Command::new("node");
        node.arg("rig.mjs").current_dir(Self::folder()).envs(variables.iter().copied());
        let mut node = Running::spawn(&mut node);
        let ready: Value = loop {
            // oidc-provider prints notices there too.
            if let Ok(ready) = serde_json::from_str(&node.line().await) {
                break ready;
            }
        };
        let text = |name: &str| ready[name].as_str().unwrap().to_owned();
        Self { issuer: text("issuer"), resource: text("resource"), _node: node }
    }

    /// The counters that `rig.mjs` lists.
    pub async fn stats(&self) -> Value {
        http_client().get(self.control("stats")).send().await.unwrap().json().await.unwrap()
    }

    /// Changes knobs, as in `ttl=3&delayAfter=200`.
    pub async fn set(&self, knobs: &str) {
        self.post(&format!("set?{knobs}")).await;
    }

    /// Has the MCP server refuse every access token issued so far.
    pub async fn expire(&self) {
        self.post("expire").await;
    }

    async fn post(&self, action: &str) {
        http_client().post(self.control(action)).send().await.unwrap().error_for_status().unwrap();
    }

    fn control(&self, action: &str) -> String {
        format!("{}/rig/{action}", self.resource.trim_end_matches("/mcp"))
    }
}
