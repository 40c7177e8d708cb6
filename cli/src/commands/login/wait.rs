//! What the terminal does while a person approves a login.

use std::future::pending;
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::sync::OnceLock;
use std::time::Duration;

use broker_client::{Client, ErrorCode, PendingLogin};
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, interval};

use super::platform::LONGEST_TYPED_LINE;
use crate::failure::Failure;
use crate::output::{note, takes_escape_codes};

const ERASE_LINE: &str = "\r\x1b[K";
/// Pastes are addresses. Past this, stdin is something else.
const MAX_PASTED_BYTES: u64 = 1024 * 1024;

/// Shows the time left until it is dropped.
pub(super) async fn count_down(login: &PendingLogin) -> Failure {
    struct Line;
    impl Drop for Line {
        fn drop(&mut self) {
            let _ = write!(io::stderr(), "{ERASE_LINE}");
        }
    }

    if !takes_escape_codes(&io::stderr()) {
        note(waiting(login.expires_in));
        return pending().await;
    }
    let (_line, start) = (Line, Instant::now());
    let mut seconds = interval(Duration::from_secs(1));
    loop {
        seconds.tick().await;
        let left = login.expires_in.saturating_sub(start.elapsed().as_secs());
        let _ = write!(io::stderr(), "{ERASE_LINE}{}", waiting(left));
    }
}

/// Hands the daemon what the person pastes. It returns only if the login cannot end without a
/// paste and stdin is closed.
pub(super) async fn relay_pastes(broker: &Client, login: &PendingLogin, needed: bool) -> Failure {
    // No running clock here: redrawing the line would wipe what is being typed.
    note(waiting(login.expires_in));
    note("If the browser ends on a page that does not load, paste that page's address here:");
    let mut lines = stdin_lines().lock().await;
    while let Some(line) = lines.recv().await {
        // Part of a code would fail the whole login.
        if io::stdin().is_terminal() && fills_terminal_line(&line) {
            let hint = format!(
                "save the address in a file, and run `brokerctl login {} --paste < FILE` in \
                 another terminal",
                login.name
            );
            Failure::failed("the address is too long for this terminal, which has cut it")
                .with_hint(hint)
                .report();
            continue;
        }
        match broker.paste_redirect(&login.id, line).await {
            Err(error) if error.code() == Some(ErrorCode::BadRequest) => {
                Failure::from(error).report();
            }
            // Whoever waits on the login learns how it ended.
            _ => return pending().await,
        }
    }
    if needed {
        Failure::failed("stdin ended before the address was pasted")
    } else {
        pending().await
    }
}

fn fills_terminal_line(line: &str) -> bool {
    LONGEST_TYPED_LINE.is_some_and(|longest| line.len() >= longest)
}

fn waiting(seconds: u64) -> String {
    format!("Waiting for approval, {}:{:02} left. Ctrl-C cancels.", seconds / 60, seconds % 60)
}

/// One reader for the whole run, since a thread that is blocked on stdin cannot be stopped.
fn stdin_lines() -> &'static Mutex<mpsc::Receiver<String>> {
    static LINES: OnceLock<Mutex<mpsc::Receiver<String>>> = OnceLock::new();
    LINES.get_or_init(|| {
        let (sender, receiver) = mpsc::channel(1);
        std::thread::spawn(move || {
            let lines = io::stdin().lock().take(MAX_PASTED_BYTES).lines().map_while(Result::ok);
            lines
                .filter(|line| !line.trim().is_empty())
                .try_for_each(|line| sender.blocking_send(line))
        });
        Mutex::new(receiver)
    })
}
