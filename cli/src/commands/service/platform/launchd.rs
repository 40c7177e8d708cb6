use std::path::PathBuf;

use broker_client::Error;
use broker_client::proto::NoHome;
use broker_client::proto::platform::service::{LABEL, agent, domain};

use super::xml;
use crate::commands::service::{Programs, manage, remove, write};
use crate::failure::Failure;

pub(in crate::commands::service) fn check(programs: &Programs) -> Result<(), Failure> {
    programs.refuse(|_| false)?;
    manage(&["print", &domain()]).map_err(|failure| {
        failure.with_hint("log in at the Mac's own screen first; the daemon also starts on demand")
    })
}

pub(in crate::commands::service) fn install(programs: &Programs) -> Result<(), Failure> {
    let plist = plist()?;
    unload()?;
    write(&plist, xml::launch_agent(&programs.brokerd))?;
    manage(&["enable", &agent()])?;
    manage(&["bootstrap", &domain(), &plist.to_string_lossy()])
}

pub(in crate::commands::service) fn is_installed() -> Result<bool, Failure> {
    Ok(plist()?.exists())
}

pub(in crate::commands::service) fn uninstall() -> Result<(), Failure> {
    unload()?;
    remove(&plist()?)
}

pub(in crate::commands::service) fn where_to_look() -> String {
    format!("run `launchctl print {}`", agent())
}

fn unload() -> Result<(), Failure> {
    let is_loaded = manage(&["print", &agent()]).is_ok();
    if is_loaded { manage(&["bootout", &agent()]) } else { Ok(()) }
}

fn plist() -> Result<PathBuf, Error> {
    Ok(std::env::home_dir().ok_or(NoHome)?.join(format!("Library/LaunchAgents/{LABEL}.plist")))
}
