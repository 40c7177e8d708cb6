use std::path::PathBuf;

use broker_client::Error;
use broker_client::proto::NoHome;
use broker_client::proto::platform::service::{SERVICE_UNIT, SOCKET_UNIT};
use directories::BaseDirs;

use crate::commands::service::{Programs, manage, remove, write};
use crate::failure::Failure;

const SOCKET: &str = include_str!("../files/oauth-broker.socket");
const SERVICE: &str = include_str!("../files/oauth-broker.service");

pub(in crate::commands::service) fn check(programs: &Programs) -> Result<(), Failure> {
    programs.refuse(|special| "\"'\\".contains(special))?;
    manage(&["show-environment"]).map_err(|failure| {
        failure.with_hint(
            "run `loginctl enable-linger`, or do without a service: the daemon starts on demand",
        )
    })
}

pub(in crate::commands::service) fn install(programs: &Programs) -> Result<(), Failure> {
    let (socket, service) = (unit(SOCKET_UNIT)?, unit(SERVICE_UNIT)?);
    let escaped = |path: &str| path.replace('%', "%%");
    write(&socket, SOCKET.replace("/usr/bin/brokerctl", &escaped(&programs.brokerctl)))?;
    write(&service, SERVICE.replace("/usr/bin/brokerd", &escaped(&programs.brokerd)))?;
    // By path, in case the manager does not share this shell's `XDG_CONFIG_HOME`.
    manage(&["link", &service.to_string_lossy()])?;
    manage(&["enable", &socket.to_string_lossy()])
}

pub(in crate::commands::service) fn is_installed() -> Result<bool, Failure> {
    Ok(unit(SOCKET_UNIT)?.exists())
}

pub(in crate::commands::service) fn uninstall() -> Result<(), Failure> {
    manage(&["show-environment"])
        .map_err(|failure| failure.with_hint("run it in a login session"))?;
    if is_installed()? {
        // Both fail for units that the manager has not loaded, which then only need removing.
        let _ = manage(&["stop", SOCKET_UNIT, SERVICE_UNIT]);
        let _ = manage(&["disable", SOCKET_UNIT, SERVICE_UNIT]);
    }
    remove(&unit(SERVICE_UNIT)?)?;
    remove(&unit(SOCKET_UNIT)?)?;
    manage(&["daemon-reload"])
}

pub(in crate::commands::service) fn where_to_look() -> String {
    format!("run `systemctl --user status {SOCKET_UNIT} {SERVICE_UNIT}`")
}

fn unit(name: &str) -> Result<PathBuf, Error> {
    Ok(BaseDirs::new().ok_or(NoHome)?.config_dir().join("systemd/user").join(name))
}
