//! The product as it is installed: packages, services, upgrades, and what only Windows has.

mod journey;
mod support;
#[cfg(target_os = "linux")]
mod systemd;
#[cfg(target_os = "linux")]
mod uninstall;
#[cfg(target_os = "linux")]
mod upgrades;
#[cfg(target_os = "linux")]
mod versions;
#[cfg(windows)]
mod windows;
