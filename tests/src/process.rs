use std::process::Stdio;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdout, Command};

use crate::within;

/// A program in the background, with its three streams piped. Dropping it kills it.
#[derive(Debug)]
pub struct Running {
    child: Child,
    label: String,
    stdout: BufReader<ChildStdout>,
    stderr: BufReader<ChildStderr>,
    stderr_so_far: String,
}

/// How a program ended.
#[derive(Clone, Debug)]
pub struct Output {
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        let words = command.as_std();
        let label = format!("{:?} {:?}", words.get_program(), words.get_args().collect::<Vec<_>>());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.kill_on_drop(true).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("cannot run {label}: {error}"));
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let stderr = BufReader::new(child.stderr.take().unwrap());
        Self { child, label, stdout, stderr, stderr_so_far: String::new() }
    }

    pub fn pid(&self) -> u32 {
        self.child.id().expect("the program has ended")
    }

    /// Writes `line` and a line end to its stdin.
    pub async fn send(&mut self, line: &str) {
        let stdin = self.child.stdin.as_mut().unwrap();
        stdin.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    /// The next line of its stdout, without the line end.
    pub async fn line(&mut self) -> String {
        let mut line = String::new();
        if within(&self.label, self.stdout.read_line(&mut line)).await.unwrap() == 0 {
            let _ = within(&self.label, self.stderr.read_to_string(&mut self.stderr_so_far)).await;
            panic!("{} closed its stdout:\n{}", self.label, self.stderr_so_far);
        }
        line.trim_end().to_owned()
    }

    /// Reads its stderr up to a line that `wanted` accepts, and returns that line, trimmed.
    pub async fn stderr_line(&mut self, wanted: impl Fn(&str) -> bool) -> String {
        loop {
            let mut line = String::new();
            let read = within(&self.label, self.stderr.read_line(&mut line)).await.unwrap();
            assert!(read > 0, "{} closed its stderr:\n{}", self.label, self.stderr_so_far);
            self.stderr_so_far += &line;
            if wanted(line.trim()) {
                return line.trim().to_owned();
            }
        }
    }

    /// The address that `login` asks the person to open.
    pub async fn url(&mut self) -> String {
        self.stderr_line(|line| line.starts_with("http")).await
    }

    /// Ends it at once, as `kill -9` does.
    pub async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }

    /// Closes its stdin and waits for its end. The output has all of stderr and the unread stdout.
    pub async fn finish(self) -> Output {
        within(&self.label.clone(), self.finish_however_long()).await
    }

    /// The same, with no limit on the wait.
    pub async fn finish_however_long(mut self) -> Output {
        let (mut stdout, mut stderr) = (Vec::new(), self.stderr_so_far.into_bytes());
        let (status, ..) = tokio::try_join!(
            self.child.wait(),
            self.stdout.read_to_end(&mut stdout),
            self.stderr.read_to_end(&mut stderr)
        )
        .unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Output { code: status.code(), stdout: text(&stdout), stderr: text(&stderr) }
    }
}

impl Output {
    /// Runs any command to its end, with an empty stdin.
    pub async fn of(command: &mut Command) -> Self {
        Running::spawn(command).finish().await
    }

    /// Asserts that it exited with 0.
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// Asserts its exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    /// Asserts that its stderr contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}:\n{}", self.stderr);
        self
    }

    /// Asserts that its stdout contains `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}:\n{}", self.stdout);
        self
    }

    /// Its stdout without the line end.
    pub fn line(&self) -> String {
        self.stdout.trim_end().to_owned()
    }

    /// Its stdout as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("{error}: {self:?}"),
        }
    }
}
