use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs};

use broker_client::{Client, Error, GrantStatus, Home};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{Output, PATIENCE, Running, binaries, browser, eventually, platform, serve};

/// A throw-away user: a temporary home folder, a bare environment, the vault key in a file, and a
/// browser that approves whatever it is shown. Dropping it kills its daemon.
#[derive(Debug)]
pub struct Sandbox {
    home: TempDir,
    broker_home: Home,
    variables: Vec<(OsString, OsString)>,
}

impl Sandbox {
    /// What `config.toml` holds at first.
    pub const CONFIG: &str = "[vault]\nkey = \"file\"\n";

    pub fn new() -> Self {
        Self::with_broker_home("broker")
    }

    /// A sandbox whose `BROKER_HOME` is this path, taken from the home folder if it is relative.
    pub fn with_broker_home(path: impl AsRef<Path>) -> Self {
        // Built now, so that no test's deadline has to cover it.
        binaries();
        let home = tempfile::Builder::new().prefix("broker-test-").tempdir().unwrap();
        let broker_home = Home::at(home.path().join(path));
        broker_client::proto::platform::create_private_folder(broker_home.path()).unwrap();
        fs::write(broker_home.config(), Self::CONFIG).unwrap();
        Self { home, broker_home, variables: Vec::new() }
    }

    /// Sets a variable for each later command.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.push((name.into(), value.as_ref().into()));
    }

    /// `HOME`, which is also the working folder of each command.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// `BROKER_HOME`, which knows where the socket, log and `config.toml` are.
    pub fn broker_home(&self) -> &Home {
        &self.broker_home
    }

    /// Writes a file, and its folders, under the home folder. Returns its whole path.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.home().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// Makes `config.toml` hold `text`, followed by [`Self::CONFIG`].
    pub fn configure(&self, text: &str) {
        fs::write(self.broker_home.config(), format!("{text}\n{}", Self::CONFIG)).unwrap();
    }

    /// Every regular file under `BROKER_HOME`.
    pub fn files(&self) -> Vec<PathBuf> {
        let (mut files, mut folders) = (Vec::new(), vec![self.broker_home.path().to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                } else if path.is_file() {
                    files.push(path);
                }
            }
        }
        files.sort();
        files
    }

    /// Any program, in this sandbox's environment. `into_std` makes it a blocking command.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let essential = platform::ESSENTIAL_VARIABLES.iter();
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(essential.filter_map(|name| Some((name, env::var_os(name)?))))
            .envs(["HOME", "USERPROFILE"].map(|name| (name, self.home())))
            .env(Home::VARIABLE, self.broker_home.path())
            .env("BROWSER", &binaries().browser)
            .env(browser::LOG_VARIABLE, self.browser_log())
            .envs(self.variables.iter().cloned())
            .current_dir(self.home())
            .kill_on_drop(true);
        command
    }

    /// `brokerctl` with these arguments.
    pub fn brokerctl(&self, args: &[&str]) -> Command {
        let mut command = self.command(&binaries().brokerctl);
        command.args(args);
        command
    }

    /// Starts `brokerctl` in the background.
    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::spawn(&mut self.brokerctl(args))
    }

    /// Runs `brokerctl` to its end, with an empty stdin.
    pub async fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).finish().await
    }

    /// The same, with `input` and a line end on its stdin.
    pub async fn run_with_input(&self, args: &[&str], input: &str) -> Output {
        let mut running = self.spawn(args);
        running.send(input).await;
        running.finish().await
    }

    /// Runs `brokerctl login` with these arguments, while the browser plays along.
    pub async fn login(&self, args: &[&str]) -> Output {
        Output::of(self.brokerctl(&["login"]).args(args)).await
    }

    /// Starts `brokerctl login` with a browser that does nothing. See [`Running::url`] and
    /// [`browser::visit`].
    pub fn start_login(&self, args: &[&str]) -> Running {
        Running::spawn(self.brokerctl(&["login"]).args(args).env(browser::IDLE_VARIABLE, "1"))
    }

    /// The token that `brokerctl token` prints. It must succeed.
    pub async fn token(&self, target: &str) -> String {
        self.run(&["token", target]).await.success().line()
    }

    /// The status of the one grant that `target` names.
    pub async fn grant(&self, target: &str) -> GrantStatus {
        let mut status = self.run(&["status", target, "--json"]).await.success().json();
        assert_eq!(status["grants"].as_array().map(Vec::len), Some(1), "{status}");
        serde_json::from_value(status["grants"][0].take()).unwrap()
    }

    /// Each URL that a browser was opened on.
    pub fn browser_visits(&self) -> Vec<String> {
        let log = fs::read_to_string(self.browser_log()).unwrap_or_default();
        log.lines().map(str::to_owned).collect()
    }

    /// The library, for this sandbox's daemon. A daemon that it starts lacks [`Self::set_env`].
    pub fn client(&self) -> Client {
        let builder = Client::builder().home(self.broker_home.clone());
        builder.daemon(&binaries().brokerd).build().unwrap()
    }

    /// The daemon's process id, if one is running. It starts none.
    pub async fn daemon_pid(&self) -> Option<u32> {
        let onlooker = Client::builder().socket(self.broker_home.socket()).build().unwrap();
        onlooker.status().await.ok().map(|status| status.daemon.pid)
    }

    /// Runs `brokerctl daemon start`, and returns the daemon's process id.
    pub async fn start_daemon(&self) -> u32 {
        self.run(&["daemon", "start"]).await.success();
        self.daemon_pid().await.expect("the daemon is gone")
    }

    /// Runs `brokerctl daemon stop`.
    pub async fn stop_daemon(&self) {
        self.run(&["daemon", "stop"]).await.success();
    }

    /// Ends the daemon as `kill -9` does, and waits until it is gone or a client has replaced it.
    pub async fn kill_daemon(&self) {
        let pid = self.daemon_pid().await.expect("no daemon is running");
        platform::kill(pid);
        eventually("the daemon's end", async || self.daemon_pid().await != Some(pid)).await;
    }

    fn browser_log(&self) -> PathBuf {
        self.home().join("browser.log")
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let onlooker = Client::builder().socket(self.broker_home.socket()).build().unwrap();
        let (done, ended) = std::sync::mpsc::channel();
        // The test's own runtime cannot be waited on from here.
        serve::background().spawn(async move {
            loop {
                match onlooker.status().await {
                    Ok(status) => platform::kill(status.daemon.pid),
                    Err(Error::NotReady | Error::Interrupted) => {}
                    Err(_) => break done.send(()),
                }
            }
        });
        let _ = ended.recv_timeout(PATIENCE);
        if std::thread::panicking() {
            let log = fs::read_to_string(self.broker_home.log()).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "The daemon's log ends:\n{}",
                lines[lines.len().saturating_sub(20)..].join("\n")
            );
        }
    }
}
