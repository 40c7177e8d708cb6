use broker_client::proto::platform::security::current_user;
use broker_client::proto::platform::service::task_name;

use super::xml;
use crate::commands::service::{Programs, manage, write};
use crate::failure::Failure;

/// Task Scheduler expands `%NAME%`, and has no way to escape it.
pub(in crate::commands::service) fn check(programs: &Programs) -> Result<(), Failure> {
    programs.refuse(|special| special == '%')
}

/// From XML, because `/SC ONLOGON` means any user's logon and so needs an administrator.
pub(in crate::commands::service) fn install(programs: &Programs) -> Result<(), Failure> {
    let task = xml::logon_task(&programs.brokerd, &current_user().map_err(Failure::failed)?);
    let folder = tempfile::tempdir().map_err(Failure::failed)?;
    let file = folder.path().join("task.xml");
    let utf16 = "\u{feff}".encode_utf16().chain(task.encode_utf16());
    write(&file, utf16.flat_map(u16::to_le_bytes).collect::<Vec<_>>())?;
    manage(&["/Create", "/F", "/TN", &task_name(), "/XML", &file.to_string_lossy()])
}

pub(in crate::commands::service) fn is_installed() -> Result<bool, Failure> {
    Ok(manage(&["/Query", "/TN", &task_name()]).is_ok())
}

pub(in crate::commands::service) fn uninstall() -> Result<(), Failure> {
    if is_installed()? { manage(&["/Delete", "/F", "/TN", &task_name()]) } else { Ok(()) }
}

pub(in crate::commands::service) fn where_to_look() -> String {
    format!("run `schtasks /Query /V /FO LIST /TN {}`", task_name())
}
