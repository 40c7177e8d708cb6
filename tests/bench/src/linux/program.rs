//! The programs that are not ours.

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Program {
    pub(super) name: &'static str,
    pub(super) install: &'static str,
}

pub(super) const OIDC_AGENT: Program =
    Program { name: "oidc-agent", install: "apt-get install oidc-agent-cli" };
pub(super) const HYPER_MCP_REMOTE: Program =
    Program { name: "hyper-mcp-remote", install: "cargo install hyper-mcp-remote --version 0.5.0" };
pub(super) const MCP_REMOTE: Program =
    Program { name: "mcp-remote", install: "npm install --global mcp-remote@0.18.3" };
pub(super) const NODE: Program = Program { name: "node", install: "apt-get install nodejs" };
pub(super) const MCP_SDK: Program =
    Program { name: "@modelcontextprotocol/sdk", install: "npm install --prefix tests/rig" };
pub(super) const CURL: Program = Program { name: "curl", install: "apt-get install curl" };
pub(super) const OPENSSL: Program = Program { name: "openssl", install: "apt-get install openssl" };
pub(super) const CC: Program = Program { name: "cc", install: "apt-get install gcc libc6-dev" };

/// By its whole path, since a search of `PATH` would be timed, and would rule out `posix_spawn`.
pub(super) fn locate(name: &str) -> Option<std::path::PathBuf> {
    let path = std::env::var_os("PATH")?;
    let found = std::env::split_paths(&path).map(|dir| dir.join(name)).find(|it| it.is_file())?;
    std::path::absolute(found).ok()
}
