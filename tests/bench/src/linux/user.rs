//! A throw-away user, and running programs as that user.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, iter};

use super::browser;

/// A home folder and a bare environment, with no way to a real keyring, browser or proxy.
#[derive(Clone)]
pub(super) struct User {
    home: PathBuf,
    variables: Vec<(&'static str, OsString)>,
}

impl User {
    /// `authority` is a CA file to trust.
    pub(super) fn new(parent: &Path, authority: Option<&Path>) -> Self {
        let home = tempfile::tempdir_in(parent).unwrap().keep();
        let browser = home.join(browser::NAME);
        std::os::unix::fs::symlink(env::current_exe().unwrap(), &browser).unwrap();
        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(iter::once(home.clone()).chain(env::split_paths(&path)));
        // Without an address, D-Bus libraries look for the real session bus.
        let no_bus = format!("unix:path={}/no-bus", home.display());
        let mut variables = vec![
            ("HOME", home.clone().into()),
            ("TMPDIR", home.clone().into()),
            ("PATH", path.unwrap()),
            ("BROWSER", browser.into()),
            ("DBUS_SESSION_BUS_ADDRESS", no_bus.into()),
        ];
        for name in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"] {
            variables.extend(authority.map(|file| (name, file.into())));
        }
        Self { home, variables }
    }

    pub(super) fn with(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.home.join(name)
    }

    /// Its stdin and stdout are pipes. Its stderr goes to a file, which is shown if a check fails.
    pub(super) fn command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let stderr = File::options().create(true).append(true).open(self.path("stderr")).unwrap();
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(self.variables.iter().cloned()).current_dir(&self.home);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr);
        command
    }
}

impl Drop for User {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let text = fs::read_to_string(self.path("stderr")).unwrap_or_default();
            let lines: Vec<_> = text.lines().collect();
            lines[lines.len().saturating_sub(20)..].iter().for_each(|line| eprintln!("> {line}"));
        }
    }
}

/// Runs a command, which must succeed. Returns the seconds from spawn to exit, and its stdout.
pub(super) fn run(command: &mut Command, input: &str) -> (f64, String) {
    let mut output = String::with_capacity(4096);
    let start = Instant::now();
    let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.stdout.take().unwrap().read_to_string(&mut output).unwrap();
    let status = child.wait().unwrap();
    let seconds = start.elapsed().as_secs_f64();
    assert!(status.success(), "{command:?}: {status}\n{output}");
    (seconds, output)
}
