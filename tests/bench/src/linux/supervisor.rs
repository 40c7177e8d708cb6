//! Sees to it that a run ends, and leaves no process or file, however the worker fares.

use std::env;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};
use tokio::signal::unix::{SignalKind, signal};

use super::{PRODUCT_VARIABLE, procfs};

/// Tells the worker that it is one, and where its files go.
pub(super) const FOLDER_VARIABLE: &str = "BROKER_BENCH_FOLDER";

/// `/tmp` is often in memory, where a durable write costs nothing.
const ON_DISK: &str = "/var/tmp";
const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);

#[tokio::main(flavor = "current_thread")]
pub(super) async fn run_worker(product: &Path) -> ExitCode {
    // Daemons that detach become this process's children.
    process::set_child_subreaper(Some(process::getpid())).unwrap();
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let [mut interrupt, mut terminate, mut hang_up] =
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()]
            .map(|kind| signal(kind).unwrap());

    let folder = tempfile::Builder::new().prefix("broker-bench-").tempdir_in(ON_DISK).unwrap();
    let mut worker = Command::new(env::current_exe().unwrap());
    worker.args(env::args_os().skip(1));
    worker.env(FOLDER_VARIABLE, folder.path()).env(PRODUCT_VARIABLE, product);
    let worker = Pid::from_child(&worker.spawn().unwrap());
    let succeeded = tokio::select! {
        succeeded = tokio::task::spawn_blocking(move || reap_until(worker)) => succeeded.unwrap(),
        () = tokio::time::sleep(TIME_LIMIT) => {
            eprintln!("The benchmark did not end within {TIME_LIMIT:?}.");
            false
        }
        _ = interrupt.recv() => false,
        _ = terminate.recv() => false,
        _ = hang_up.recv() => false,
    };
    kill_descendants();
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn reap_until(worker: Pid) -> bool {
    std::iter::from_fn(|| process::wait(WaitOptions::empty()).ok()?)
        .find(|(pid, _)| *pid == worker)
        .is_some_and(|(_, status)| status.exit_status() == Some(0))
}

/// Each child that dies hands its own children to this process.
fn kill_descendants() {
    loop {
        for child in procfs::children(std::process::id()) {
            let _ = process::kill_process(Pid::from_raw(child as i32).unwrap(), Signal::KILL);
        }
        if process::wait(WaitOptions::empty()).is_err() {
            return;
        }
    }
}
