//! Opens the person's browser, without a shell, without waiting, and without its output.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use super::platform;
use crate::output::note;

/// Whether a browser that this process opens would be in front of the person.
pub(super) fn is_within_reach() -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let has_desktop = platform::ALWAYS_HAS_DESKTOP
        || ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"].into_iter().any(is_set);
    is_set("BROWSER") || (has_desktop && !["SSH_CONNECTION", "SSH_TTY"].into_iter().any(is_set))
}

pub(super) fn open(url: String) {
    std::thread::spawn(move || {
        let opened = match env::var("BROWSER").ok().filter(|choice| !choice.trim().is_empty()) {
            Some(choices) => env::split_paths(&choices).any(|choice| run(&choice, &url)),
            None => webbrowser::open(&url).is_ok(),
        };
        if !opened {
            note("No browser could be opened. Open the address above yourself.");
        }
    });
}

/// `choice` is a program, or a command in which `%s` stands for the URL.
fn run(choice: &Path, url: &str) -> bool {
    let text = choice.to_string_lossy();
    let words: Vec<&str> =
        if choice.is_file() { vec![&text] } else { text.split_whitespace().collect() };
    let Some((program, arguments)) = words.split_first() else {
        return false;
    };
    platform::shield_from_ctrl_c(&mut Command::new(program))
        .args(arguments.iter().map(|word| word.replace("%s", url)))
        .args(arguments.iter().all(|word| !word.contains("%s")).then_some(url))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .is_ok_and(|status| status.success())
}
