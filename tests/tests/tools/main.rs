//! One login in other tools: MCP hosts' settings, helpers, shells and the examples.

mod adopt;
mod check;
mod connect;
mod doctor;
#[cfg(unix)]
mod examples;
#[cfg(unix)]
mod exec;
mod git;
mod headers;
mod kube;
mod manual;
mod needed;
#[cfg(unix)]
mod real_git;
#[cfg(unix)]
mod real_kubectl;
mod settings;
#[cfg(unix)]
mod shells;
#[cfg(unix)]
mod stdio;

use std::path::Path;
use std::{env, fs};

use broker_tests::{Mock, Running, Sandbox, Strict, binaries};
use serde_json::Value;

/// A user who is logged in to the strict server as `work`, with `brokerctl` on `PATH`.
async fn logged_in() -> (Strict, Sandbox) {
    let (server, sandbox) = (Strict::start(), installed());
    sandbox.login(&[&server.resource(), "--name", "work"]).await.success();
    (server, sandbox)
}

fn installed() -> Sandbox {
    let mut sandbox = Sandbox::new();
    let (ours, others) = (binaries().brokerctl.parent().unwrap(), env::var_os("PATH").unwrap());
    let folders = [ours.to_owned()].into_iter().chain(env::split_paths(&others));
    sandbox.set_env("PATH", env::join_paths(folders).unwrap());
    sandbox
}

/// Logs in to `url` as `name`, at a mock that was made with [`Mock::oauth`].
async fn log_in_at(sandbox: &Sandbox, issuer: &Mock, url: &str, name: &str, more: &[&str]) {
    let issuer = issuer.url("");
    sandbox.login(&[&[url, "--name", name, "--issuer", &issuer], more].concat()).await.success();
}

/// Starts a stdio entry as a host would, in a bare environment.
fn start_entry(sandbox: &Sandbox, entry: &Value) -> Running {
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    let mut command = sandbox.command(word(&entry["command"]));
    command.env_remove("BROKER_HOME").env_remove("PATH");
    command.args(entry["args"].as_array().unwrap().iter().map(word));
    command.envs(entry["env"].as_object().unwrap().iter().map(|(name, it)| (name, word(it))));
    Running::spawn(&mut command)
}

fn read(sandbox: &Sandbox, path: impl AsRef<Path>) -> String {
    fs::read_to_string(sandbox.home().join(path)).unwrap()
}

fn read_json(sandbox: &Sandbox, path: impl AsRef<Path>) -> Value {
    serde_json::from_str(&read(sandbox, path)).unwrap()
}
