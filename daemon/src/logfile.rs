//! The log on disk: JSON lines in two files of bounded size.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use broker_proto::LogEntry;
use broker_proto::platform::private_file;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// The size at which the file becomes the older of the two. It holds about 8,000 lines.
const MAX_BYTES: u64 = 2 * 1024 * 1024;

/// Sends `tracing` to the file. `BROKER_LOG` sets the level of all but the audit lines.
pub(crate) fn install(path: PathBuf) {
    let level = std::env::var("BROKER_LOG").ok().and_then(|level| level.trim().parse().ok());
    // Libraries stay silent at every level, because they trace headers and bodies.
    let ours = Targets::new()
        .with_target(env!("CARGO_CRATE_NAME"), level.unwrap_or(LevelFilter::INFO))
        .with_target(crate::audit::TARGET, LevelFilter::INFO);
    let lines = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(lines.with_writer(Mutex::new(LogFile { path, open: None })))
        .with(ours)
        .init();
}

/// The newest `limit` audit lines that `wanted` picks, oldest first.
pub(crate) fn read(path: &Path, limit: usize, wanted: impl Fn(&LogEntry) -> bool) -> Vec<LogEntry> {
    let files = [older(path), path.to_owned()].map(|file| fs::read(file).unwrap_or_default());
    let lines = files.iter().flat_map(|file| file.split(|byte| *byte == b'\n')).rev();
    let mut entries: Vec<_> = lines
        .filter_map(|line| serde_json::from_slice(line).ok())
        .filter(wanted)
        .take(limit)
        .collect();
    entries.reverse();
    entries
}

fn older(path: &Path) -> PathBuf {
    path.with_extension("log.1")
}

struct LogFile {
    path: PathBuf,
    /// The file and its length.
    open: Option<(File, u64)>,
}

impl LogFile {
    fn open(&self) -> io::Result<(File, u64)> {
        if fs::metadata(&self.path).is_ok_and(|file| file.len() >= MAX_BYTES) {
            fs::rename(&self.path, older(&self.path))?;
        }
        let file = private_file().create(true).append(true).open(&self.path)?;
        let length = file.metadata()?.len();
        Ok((file, length))
    }
}

impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let (mut file, length) = match self.open.take().filter(|(_, length)| *length < MAX_BYTES) {
            Some(open) => open,
            None => self.open()?,
        };
        file.write_all(line)?;
        self.open = Some((file, length + line.len() as u64));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_stays_bounded_and_reads_across_both_files() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("brokerd.log");
        let mut log = LogFile { path: path.clone(), open: None };
        let detail = "x".repeat(10_000);
        for time in 0..1000 {
            let line = format!(
                r#"{{"time":{time},"event":"refresh","outcome":"ok","detail":"{detail}"}}"#
            ) + "\n";
            log.write_all(line.as_bytes()).unwrap();
        }
        let size: u64 = fs::read_dir(folder.path())
            .unwrap()
            .map(|file| file.unwrap().metadata().unwrap().len())
            .sum();
        assert!(size < 2 * MAX_BYTES + 30_000, "{size}");
        let times: Vec<_> = read(&path, 300, |_| true).iter().map(|entry| entry.time).collect();
        assert_eq!(times, (700..1000).collect::<Vec<_>>());
    }
}
