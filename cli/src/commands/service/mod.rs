//! Runs the daemon under the user's own service manager.

mod platform;

use std::path::{Path, PathBuf};
use std::{env, fs, io, process};

use broker_client::proto::platform::create_private_folder;
use broker_client::proto::platform::service::{self, MANAGER};
use broker_client::proto::text::excerpt;
use broker_client::{Client, Error, Home};

use crate::failure::{DONE, Failure, Outcome};
use crate::install_path::install_path;
use crate::output::note;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Hand the daemon to systemd, launchd or Task Scheduler. It needs no root
    Install,
    /// Remove the service. Logins stay, and the daemon starts on demand again
    Uninstall,
}

/// The paths that go into a service's files.
struct Programs {
    brokerctl: String,
    brokerd: String,
}

impl Command {
    pub(super) async fn run(self, broker: &Client) -> Outcome {
        let home = Home::default_for_user().map_err(Error::from)?;
        if broker.socket() != home.socket() {
            let message = format_args!("a service serves only {}", home.path().display());
            return Err(Failure::usage(message).with_hint("unset BROKER_HOME and BROKER_SOCKET"));
        }
        match self {
            Self::Install => install(broker, &home).await,
            Self::Uninstall => uninstall(broker, &home).await,
        }
    }
}

async fn install(broker: &Client, home: &Home) -> Outcome {
    let programs = Programs::find()?;
    platform::check(&programs)?;
    // Only this way of stopping refuses while a refresh token is in memory alone.
    broker.stop_daemon(false).await?;
    create_private_folder(home.path()).map_err(at(home.path()))?;
    platform::install(&programs)?;
    write(&service::record(home), &programs.brokerd)?;
    // A client may have started one meanwhile. From here on, each starts it through the service.
    broker.stop_daemon(false).await?;
    let daemon = broker.status().await?.daemon;
    if daemon.service.is_none() {
        let message = format_args!("the service is installed, but {MANAGER} did not start it");
        return Err(Failure::failed(message).with_hint(platform::where_to_look()));
    }
    note(format_args!("brokerd {} is running as a {MANAGER} service.", daemon.version));
    DONE
}

async fn uninstall(broker: &Client, home: &Home) -> Outcome {
    let record = service::record(home);
    if !record.exists() && !platform::is_installed()? {
        note("No service is installed.");
        return DONE;
    }
    broker.stop_daemon(false).await?;
    platform::uninstall()?;
    remove(&record)?;
    note("The service is removed. Your logins stay, and the daemon starts on demand.");
    DONE
}

impl Programs {
    fn find() -> Result<Self, Failure> {
        let brokerctl = install_path()?;
        let name = format!("brokerd{}", env::consts::EXE_SUFFIX);
        let real = env::current_exe().and_then(fs::canonicalize).map_err(at(&brokerctl))?;
        let ours = real.with_file_name(&name);
        let ours = ours.canonicalize().map_err(|error| {
            at(&ours)(error).with_hint("install brokerd in the same folder as brokerctl")
        })?;
        // The name beside the lasting one of brokerctl lasts too.
        let lasting = Some(brokerctl.with_file_name(&name))
            .filter(|path| path.canonicalize().is_ok_and(|target| target == ours));
        Ok(Self { brokerd: text(lasting.unwrap_or(ours))?, brokerctl: text(brokerctl)? })
    }

    /// Refuses paths with a character that the service manager would not take as it is.
    fn refuse(&self, is_special: impl Fn(char) -> bool) -> Result<(), Failure> {
        for path in [&self.brokerctl, &self.brokerd] {
            if let Some(special) = path.chars().find(|c| c.is_control() || is_special(*c)) {
                let message = format_args!("{MANAGER} cannot run {path}, which has {special:?}");
                return Err(Failure::failed(message).with_hint(MOVE_THEM));
            }
        }
        Ok(())
    }
}

const MOVE_THEM: &str = "move brokerctl and brokerd to a folder with a plainer name";

fn text(path: PathBuf) -> Result<String, Failure> {
    path.into_os_string().into_string().map_err(|path| {
        Failure::failed(format_args!("{} is not Unicode", path.display())).with_hint(MOVE_THEM)
    })
}

/// Runs the service manager's own command.
fn manage(arguments: &[&str]) -> Result<(), Failure> {
    let mut command = service::manager();
    let cause = match command.args(arguments).output() {
        Ok(process::Output { status, .. }) if status.success() => return Ok(()),
        Ok(output) => excerpt(String::from_utf8_lossy(&output.stderr).trim()),
        Err(error) => error.to_string(),
    };
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    Err(Failure::failed(format_args!("`{line}` failed: {cause}")))
}

fn write(file: &Path, content: impl AsRef<[u8]>) -> Result<(), Failure> {
    let folder = file.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| fs::write(file, content)).map_err(at(file))
}

fn remove(file: &Path) -> Result<(), Failure> {
    match fs::remove_file(file) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(at(file)(error)),
        _ => Ok(()),
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::failed(format_args!("{}: {error}", path.display()))
}
