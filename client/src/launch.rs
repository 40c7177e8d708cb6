//! Starts the daemon on demand.

use std::env;
use std::fs::TryLockError;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use broker_proto::platform::{create_private_folder, private_file};
use broker_proto::text::excerpt;
use broker_proto::{EXIT_ALREADY_RUNNING, Home};

use crate::{Error, platform};

/// What the daemon inherits besides the platform's own list. It outlives its starter and serves
/// everyone, so it must not depend on one shell's settings or hold that shell's secrets.
const INHERITED: [&str; 2] = ["PATH", "BROKER_LOG"];

#[derive(Clone, Debug)]
pub(crate) struct Launcher {
    pub(crate) home: Home,
    pub(crate) daemon: Option<PathBuf>,
}

impl Launcher {
    /// Returns whether a new daemon is listening. If not, another one is starting or stopping.
    pub(crate) async fn start(&self) -> Result<bool, Error> {
        let launcher = self.clone();
        let started = tokio::task::spawn_blocking(move || launcher.start_blocking()).await;
        started.map_err(|error| Error::Start(error.to_string()))?
    }

    /// Whether the daemon that this would start came with this program, and so has its version.
    pub(crate) fn has_own_daemon(&self) -> bool {
        self.own_daemon().is_some()
    }

    fn start_blocking(&self) -> Result<bool, Error> {
        let folder = self.home.path();
        let in_folder = |error: io::Error| Error::Start(format!("{}: {error}", folder.display()));
        create_private_folder(folder).map_err(in_folder)?;
        // The daemon's own lock keeps it single. This one only spares a crowd from each starting one.
        let turn = private_file()
            .create(true)
            .append(true)
            .open(folder.join("start.lock"))
            .map_err(in_folder)?;
        match turn.try_lock() {
            Ok(()) => self.spawn(),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(in_folder(error)),
        }
    }

    fn spawn(&self) -> Result<bool, Error> {
        let program = self.own_daemon().unwrap_or_else(|| executable_name().into());
        let inherited = INHERITED.iter().chain(platform::INHERITED);
        let mut command = Command::new(&program);
        command
            .arg("--detach")
            .env_clear()
            .envs(inherited.filter_map(|name| Some((name, env::var_os(name)?))))
            .env(Home::VARIABLE, self.home.path())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                Error::Start("it is neither beside this program nor on PATH; install it".into())
            }
            _ => Error::Start(format!("{}: {error}", program.display())),
        })?;
        // The daemon closes its stderr once it listens, and writes there only to say why it cannot.
        let mut complaint = String::new();
        if let Some(mut stderr) = child.stderr.take() {
            let _ = stderr.read_to_string(&mut complaint);
        }
        let status = child.wait().map_err(|error| Error::Start(error.to_string()))?;
        match status.code() {
            Some(0) if complaint.is_empty() => Ok(true),
            Some(code) if code == i32::from(EXIT_ALREADY_RUNNING) => Ok(false),
            _ if complaint.is_empty() => Err(Error::Start(status.to_string())),
            _ => Err(Error::Start(excerpt(complaint.trim().trim_start_matches("brokerd: ")))),
        }
    }

    fn own_daemon(&self) -> Option<PathBuf> {
        let beside_us = || {
            let program = env::current_exe().and_then(std::fs::canonicalize).ok()?;
            Some(program.with_file_name(executable_name())).filter(|path| path.is_file())
        };
        self.daemon.clone().or_else(beside_us)
    }
}

fn executable_name() -> String {
    format!("brokerd{}", env::consts::EXE_SUFFIX)
}
