//! The hosts' folders that differ between systems.

use std::env;
use std::path::{Path, PathBuf};

/// Follows the variables, as the hosts themselves do.
pub(super) fn config_folder(home: &Path) -> PathBuf {
    match env::consts::OS {
        "macos" => home.join("Library/Application Support"),
        "windows" => folder_from("APPDATA").unwrap_or_else(|| home.join(r"AppData\Roaming")),
        _ => folder_from("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")),
    }
}

pub(super) fn zed_folder(home: &Path) -> PathBuf {
    match env::consts::OS {
        "macos" => home.join(".config/zed"),
        _ => config_folder(home).join("zed"),
    }
}

pub(super) fn claude_desktop_folder(home: &Path) -> PathBuf {
    packaged_claude().unwrap_or_else(|| config_folder(home).join("Claude"))
}

/// An MSIX package on Windows has its own view of the roaming folder.
fn packaged_claude() -> Option<PathBuf> {
    let packages = folder_from("LOCALAPPDATA")?.join("Packages").read_dir().ok()?;
    packages
        .flatten()
        .filter(|package| package.file_name().to_string_lossy().starts_with("Claude_"))
        .map(|package| package.path().join("LocalCache").join("Roaming").join("Claude"))
        .find(|folder| folder.is_dir())
}

pub(super) fn folder_from(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}
