//! The name of this executable to write into other programs' settings. It has to survive an
//! upgrade.

use std::env;
use std::path::{Path, PathBuf};

use crate::failure::Failure;

/// An absolute path to this executable: the entry on `PATH`, or the path that it was called by,
/// in preference to the file that those resolve to, which an upgrade may remove.
pub(crate) fn install_path() -> Result<PathBuf, Failure> {
    let resolved = env::current_exe()
        .map_err(|error| Failure::failed(format_args!("cannot find this program: {error}")))?;
    let folders = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&folders)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(format!("brokerctl{}", env::consts::EXE_SUFFIX)));
    let called_by = env::args_os().next().and_then(|path| std::path::absolute(path).ok());
    Ok(stable_name(resolved, on_path.chain(called_by)))
}

fn stable_name(executable: PathBuf, names: impl Iterator<Item = PathBuf>) -> PathBuf {
    let Ok(real) = executable.canonicalize() else {
        return executable;
    };
    names
        .chain(homebrew_link(&real))
        .filter(|name| !is_versioned(name))
        .find(|name| name.canonicalize().is_ok_and(|target| target == real))
        .unwrap_or(executable)
}

fn homebrew_link(real: &Path) -> Option<PathBuf> {
    let prefix = real.ancestors().find(|folder| folder.ends_with("Cellar"))?.parent()?;
    Some(prefix.join("bin").join(real.file_name()?))
}

fn is_versioned(path: &Path) -> bool {
    path.ancestors().any(|folder| folder.ends_with("Cellar") || folder.ends_with("nix/store"))
}
