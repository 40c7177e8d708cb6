//! Tests that lean on `/proc`, signals, mounts, other users or Linux's usual tools.

mod chromium;
mod curl;
mod disks;
mod keyring;
mod limits;
mod neighbours;
mod processes;
mod scale;

use std::fs;

use broker_tests::{Sandbox, within};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// The rest of the line that starts with `name` in a file of `/proc/PID`.
fn proc_line(pid: u32, file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
}

fn has_ended(pid: u32) -> bool {
    proc_line(pid, "status", "State:").is_none_or(|state| state.starts_with('Z'))
}

/// Heap and stacks, without the pages of the executable.
fn memory_kib(pid: u32) -> u64 {
    proc_line(pid, "status", "RssAnon:").unwrap().trim_end_matches(" kB").parse().unwrap()
}

fn allow_many_descriptors() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
}

async fn connect(sandbox: &Sandbox) -> UnixStream {
    loop {
        match UnixStream::connect(sandbox.broker_home().socket()).await {
            // The listener's queue is full.
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {
                tokio::task::yield_now().await
            }
            stream => return stream.unwrap(),
        }
    }
}

fn token_request(body: &str) -> String {
    let head = "POST /v1/token HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json";
    format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

/// Sends `request`, as far as the daemon takes it, and returns the start of the answer.
async fn ask(stream: &mut UnixStream, request: &str) -> String {
    let mut answer = vec![0; 4096];
    let length = within("the daemon's answer", async {
        let _ = stream.write_all(request.as_bytes()).await;
        stream.read(&mut answer).await.unwrap_or(0)
    });
    let length = length.await;
    String::from_utf8_lossy(&answer[..length]).into_owned()
}
