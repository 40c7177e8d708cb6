//! Results go to stdout, and everything else to stderr.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::SystemTime;

use broker_client::proto::Timestamp;
use serde::Serialize;

use crate::failure::Failure;

/// Prints a result and a line end, in one write.
pub(crate) fn print(result: impl Display) -> Result<(), Failure> {
    write_bytes(format!("{result}\n").as_bytes())
}

/// Prints one line of JSON.
pub(crate) fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    print(serde_json::to_string(value).map_err(Failure::failed)?)
}

pub(crate) fn write_bytes(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(Failure::of_stdout)
}

/// Tells the person something. A closed stderr is not worth failing for.
pub(crate) fn note(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

#[derive(Clone, Copy)]
pub(crate) enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
}

pub(crate) fn paint_stderr(colour: Colour, text: &str) -> Cow<'_, str> {
    paint(takes_colour(&io::stderr()), colour, text)
}

pub(crate) fn paint(enabled: bool, colour: Colour, text: &str) -> Cow<'_, str> {
    if enabled { format!("\x1b[{}m{text}\x1b[0m", colour as u8).into() } else { text.into() }
}

pub(crate) fn takes_colour(stream: &impl IsTerminal) -> bool {
    takes_escape_codes(stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub(crate) fn takes_escape_codes(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Lines up rows in columns. `dress` may colour a cell, given its column.
pub(crate) fn table<const N: usize>(
    rows: &[[Cow<'_, str>; N]],
    dress: impl Fn(usize, &str) -> Cow<'_, str>,
) -> String {
    let width = |cell: &str| cell.chars().count();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0));
    let mut text = String::new();
    for row in rows {
        for (column, cell) in row.iter().enumerate() {
            text.push_str(&dress(column, cell));
            text.extend(std::iter::repeat_n(' ', widths[column] - width(cell) + 2));
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

pub(crate) fn now() -> Timestamp {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// A length of time in its largest sensible unit.
pub(crate) fn span(seconds: u64) -> String {
    match seconds {
        0..120 => format!("{seconds}s"),
        120..7200 => format!("{}m", seconds / 60),
        7200..172_800 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86_400),
    }
}

/// RFC 3339, in UTC.
pub(crate) fn date(time: Timestamp) -> String {
    let time =
        i64::try_from(time).ok().and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
    format!("{:.0}", time.unwrap_or(jiff::Timestamp::MAX))
}
