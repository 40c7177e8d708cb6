//! What `/proc` says of processes. Sizes are in bytes.

use std::collections::BTreeMap;
use std::fs;

pub(super) fn describe_machine() -> String {
    let model = field("/proc/cpuinfo", "model name").unwrap_or_else(|| "unnamed".into());
    let cores = std::thread::available_parallelism().unwrap();
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let load = fs::read_to_string("/proc/loadavg").unwrap();
    let load = load.split(' ').next().unwrap();
    format!("{cores} cores ({model}), Linux {}, load {load} at the start.", kernel.trim())
}

pub(super) fn children(parent: u32) -> Vec<u32> {
    let is_child =
        |pid: &u32| number(&format!("/proc/{pid}/status"), "PPid") == Some(parent.into());
    ids_in("/proc").filter(is_child).collect()
}

pub(super) fn rss(pid: u32) -> f64 {
    size(pid, "status", "VmRSS")
}

pub(super) fn peak_rss(pid: u32) -> f64 {
    size(pid, "status", "VmHWM")
}

/// Only root can read this of `brokerd`, which is not dumpable.
pub(super) fn pss(pid: u32) -> f64 {
    size(pid, "smaps_rollup", "Pss")
}

/// How often the threads of a process ran during `wait`. One that began or ended counts once.
pub(super) fn wake_ups(pid: u32, wait: impl FnOnce()) -> f64 {
    let before = sleeps_by_thread(pid);
    wait();
    let after = sleeps_by_thread(pid);
    let ended = before.keys().filter(|thread| !after.contains_key(thread)).count();
    let runs = after.iter().map(|(thread, now)| before.get(thread).map_or(1, |then| now - then));
    (runs.sum::<u64>() + ended as u64) as f64
}

fn sleeps_by_thread(pid: u32) -> BTreeMap<u32, u64> {
    let sleeps = |id| number(&format!("/proc/{pid}/task/{id}/status"), "voluntary_ctxt_switches");
    ids_in(&format!("/proc/{pid}/task")).filter_map(|id| Some((id, sleeps(id)?))).collect()
}

fn ids_in(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder).unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

fn size(pid: u32, file: &str, name: &str) -> f64 {
    let kib = number(&format!("/proc/{pid}/{file}"), name);
    kib.unwrap_or_else(|| panic!("cannot read {name} of process {pid}")) as f64 * 1024.0
}

fn number(path: &str, name: &str) -> Option<u64> {
    field(path, name)?.trim_end_matches(" kB").parse().ok()
}

fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
}
