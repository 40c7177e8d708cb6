//! Starts the daemon on demand: through the user's service if there is one, or else directly.

use std::env;
use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use broker_proto::platform::{create_private_folder, private_file, service};
use broker_proto::text::excerpt;
use broker_proto::{EXIT_ALREADY_RUNNING, Home, VERSION};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::{Error, platform};

/// What the daemon inherits besides the platform's own list. It outlives its starter and serves
/// everyone, so it must not depend on one shell's settings or hold that shell's secrets.
const INHERITED: [&str; 2] = ["PATH", "BROKER_LOG"];
/// A manager ignores the request while the last daemon is still ending, so it is asked again.
const SERVICE_REQUESTS: usize = 10;
const SERVICE_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub(crate) struct Launcher {
    pub(crate) home: Home,
    pub(crate) daemon: Option<PathBuf>,
}

impl Launcher {
    /// Returns whether a new daemon is listening. If not, another one is starting or stopping.
    pub(crate) async fn start(&self) -> Result<bool, Error> {
        let Some(_turn) = self.take_turn()? else {
            return Ok(false);
        };
        if service::daemon(&self.home).is_some() && self.start_service().await {
            return Ok(true);
        }
        let launcher = self.clone();
        let started = spawn_blocking(move || launcher.spawn()).await;
        started.map_err(|error| Error::Start(error.to_string()))?
    }

    /// Whether the daemon that this would start has this program's version. If it is another
    /// installation's, replacing the running one would only bring the same one back.
    pub(crate) fn has_own_daemon(&self) -> bool {
        let program = service::daemon(&self.home).or_else(|| self.own_daemon());
        let answer = program.and_then(|path| Command::new(path).arg("--version").output().ok());
        answer.is_some_and(|answer| answer.stdout == format!("brokerd {VERSION}\n").as_bytes())
    }

    /// The daemon's own lock keeps it single. This one only spares a crowd from each starting one.
    fn take_turn(&self) -> Result<Option<File>, Error> {
        let folder = self.home.path();
        let in_folder = |error: io::Error| Error::Start(format!("{}: {error}", folder.display()));
        create_private_folder(folder).map_err(in_folder)?;
        let path = folder.join("start.lock");
        let turn = private_file()
            .create(true)
            .write(true)
            .truncate(false)
            .open(path)
            .map_err(in_folder)?;
        match turn.try_lock() {
            Ok(()) => Ok(Some(turn)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(in_folder(error)),
        }
    }

    /// False when the manager is out of reach, as it may be from cron or over SSH, or its daemon
    /// does not come up.
    async fn start_service(&self) -> bool {
        let socket = self.home.socket();
        for _ in 0..SERVICE_REQUESTS {
            let request = spawn_blocking(|| service::start().output()).await;
            if !matches!(request, Ok(Ok(answer)) if answer.status.success()) {
                return false;
            }
            let listening = async {
                while platform::connect(&socket).await.is_err() {
                    sleep(Duration::from_millis(5)).await;
                }
            };
            if timeout(SERVICE_WAIT, listening).await.is_ok() {
                return true;
            }
        }
        false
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
