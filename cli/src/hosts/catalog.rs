//! Which hosts there are, and where and how each keeps its servers.

use std::env;
use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::document::{Entry, Syntax};
use super::platform::{claude_desktop_folder, config_folder, folder_from, zed_folder};
use crate::failure::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Host {
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Cursor,
    Gemini,
    Vscode,
    Zed,
}

/// How a host writes down its servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub(crate) title: &'static str,
    pub(super) syntax: Syntax,
    /// The top-level key that holds them.
    pub(super) key: &'static str,
    /// Whether an entry says `"type": "stdio"`.
    pub(super) typed: bool,
}

const OTHER_HOST: Layout =
    Layout { title: "Other host", syntax: Syntax::Jsonc, key: "mcpServers", typed: false };

/// One host's file, which need not exist yet.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) layout: Layout,
    pub(super) path: PathBuf,
}

#[derive(Debug, clap::Args)]
pub(crate) struct PlaceArgs {
    /// Only this host [default: each one that is installed]
    #[arg(long = "host", value_name = "HOST", ignore_case = true)]
    hosts: Vec<Host>,
    /// Edit the project's files in this folder, not the user's
    #[arg(long)]
    project: bool,
    /// Edit this file, in the form that it has or that of the --host
    #[arg(long, conflicts_with = "project")]
    file: Option<PathBuf>,
}

impl Place {
    /// Tells whose a file is that was named without a host, by its keys or else by its name.
    pub(super) fn recognise(&mut self, root: &Entry) {
        let has = |layout: &Layout| root.get(layout.key).is_some_and(|table| table.is_object());
        if self.layout != OTHER_HOST {
            return;
        }
        let path = std::path::absolute(&self.path).unwrap_or_default();
        let is_vscode = [".vscode/mcp.json", "User/mcp.json"].iter().any(|end| path.ends_with(end));
        let by_key = [OTHER_HOST, Host::Vscode.layout(), Host::Zed.layout()].into_iter().find(has);
        self.layout = by_key.or(is_vscode.then(|| Host::Vscode.layout())).unwrap_or(OTHER_HOST);
    }
}

impl PlaceArgs {
    /// For commands that add no entry, to which a missing --file is a mistake.
    pub(crate) fn find_existing(&self) -> Result<Vec<Place>, Failure> {
        match &self.file {
            Some(path) if matches!(path.try_exists(), Ok(false)) => {
                Err(Failure::failed(format_args!("there is no file {}", path.display()))
                    .with_hint("check the path after --file"))
            }
            _ => self.find(),
        }
    }

    pub(crate) fn find(&self) -> Result<Vec<Place>, Failure> {
        if let Some(path) = &self.file {
            let layout = match self.hosts[..] {
                [] if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml")) => {
                    Host::Codex.layout()
                }
                [] => OTHER_HOST,
                [host] => host.layout(),
                _ => return Err(Failure::usage("--file takes one --host at most")),
            };
            return Ok(vec![Place { layout, path: path.clone() }]);
        }
        let home = env::home_dir().ok_or_else(|| {
            Failure::failed("this user has no home folder").with_hint("name the file with --file")
        })?;
        let mut places = Vec::new();
        for &host in Host::value_variants() {
            let named = self.hosts.contains(&host);
            if !named && !self.hosts.is_empty() {
                continue;
            }
            let (user_file, own_folder) = host.user_file(&home);
            let (path, in_use) = match (self.project, host.project_file()) {
                (false, _) => (user_file.clone(), false),
                (true, Some(file)) => (file.into(), Path::new(file).exists()),
                (true, None) if named => {
                    return Err(Failure::usage(format_args!(
                        "{} has no project file",
                        host.layout().title
                    )));
                }
                (true, None) => continue,
            };
            if named || in_use || user_file.exists() || own_folder.is_dir() {
                places.push(Place { layout: host.layout(), path });
            }
        }
        if places.is_empty() {
            return Err(Failure::failed("found no MCP host on this machine")
                .with_hint("start yours once, or name it with --host, or its file with --file"));
        }
        Ok(places)
    }
}

impl Host {
    fn layout(self) -> Layout {
        let (title, syntax, key, typed) = match self {
            Self::ClaudeCode => ("Claude Code", Syntax::Json, "mcpServers", true),
            Self::ClaudeDesktop => ("Claude Desktop", Syntax::Json, "mcpServers", false),
            Self::Codex => ("Codex", Syntax::Toml, "mcp_servers", false),
            Self::Cursor => ("Cursor", Syntax::Json, "mcpServers", false),
            Self::Gemini => ("Gemini CLI", Syntax::Jsonc, "mcpServers", false),
            Self::Vscode => ("VS Code", Syntax::Jsonc, "servers", true),
            Self::Zed => ("Zed", Syntax::Jsonc, "context_servers", false),
        };
        Layout { title, syntax, key, typed }
    }

    /// The user's file, and a folder that the host makes when it first runs.
    fn user_file(self, home: &Path) -> (PathBuf, PathBuf) {
        let (folder, name) = match self {
            Self::ClaudeCode => match folder_from("CLAUDE_CONFIG_DIR") {
                Some(folder) => (folder, ".claude.json"),
                None => return (home.join(".claude.json"), home.join(".claude")),
            },
            Self::ClaudeDesktop => (claude_desktop_folder(home), "claude_desktop_config.json"),
            Self::Codex => {
                (folder_from("CODEX_HOME").unwrap_or_else(|| home.join(".codex")), "config.toml")
            }
            Self::Cursor => (home.join(".cursor"), "mcp.json"),
            Self::Gemini => (home.join(".gemini"), "settings.json"),
            Self::Vscode => (config_folder(home).join("Code").join("User"), "mcp.json"),
            Self::Zed => (zed_folder(home), "settings.json"),
        };
        (folder.join(name), folder)
    }

    fn project_file(self) -> Option<&'static str> {
        match self {
            Self::ClaudeCode => Some(".mcp.json"),
            Self::Codex => Some(".codex/config.toml"),
            Self::Cursor => Some(".cursor/mcp.json"),
            Self::Gemini => Some(".gemini/settings.json"),
            Self::Vscode => Some(".vscode/mcp.json"),
            Self::ClaudeDesktop | Self::Zed => None,
        }
    }
}
