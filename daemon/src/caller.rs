//! Which program is asking. This is for the owner's information: a program can pose as another.

use std::sync::Arc;

use broker_proto::text::printable;
use broker_proto::{Program, Timestamp};

use crate::platform;

#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub(crate) pid: Option<u32>,
    pub(crate) program: Arc<str>,
}

impl Caller {
    pub(crate) fn identify(pid: Option<u32>) -> Self {
        let program = pid.and_then(describe).unwrap_or_else(|| "unknown".into());
        Self { pid, program: printable(&program).into() }
    }
}

fn describe(pid: u32) -> Option<String> {
    let executable = platform::executable(pid)?;
    let is_our_cli = executable.file_stem().is_some_and(|name| name == "brokerctl");
    Some(match is_our_cli.then(|| platform::executable(platform::parent(pid)?)).flatten() {
        Some(parent) => format!("{} for {}", executable.display(), parent.display()),
        None => executable.display().to_string(),
    })
}

/// The programs that have used one grant. It lives in memory, so counting costs a cached token no
/// I/O.
#[derive(Debug, Default)]
pub(crate) struct Usage(Vec<Program>);

impl Usage {
    const MAX_PROGRAMS: usize = 32;

    pub(crate) fn count(&mut self, caller: &Caller, now: Timestamp) {
        if let Some(known) = self.0.iter_mut().find(|known| known.program == *caller.program) {
            (known.pid, known.requests, known.last_used_at) = (caller.pid, known.requests + 1, now);
            return;
        }
        self.0.sort_by_key(|known| std::cmp::Reverse(known.last_used_at));
        self.0.truncate(Self::MAX_PROGRAMS - 1);
        self.0.push(Program {
            program: caller.program.to_string(),
            pid: caller.pid,
            requests: 1,
            last_used_at: now,
        });
    }

    pub(crate) fn programs(&self) -> Vec<Program> {
        self.0.clone()
    }
}
