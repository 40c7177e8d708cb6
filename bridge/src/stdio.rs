//! The stdio transport: one message a line, of bounded size.

use std::io;
use std::time::Duration;

use broker_client::proto::send::MAX_BODY_BYTES;
use bytes::{Buf, Bytes};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::host::Line;
use crate::json::{Object, Outline, trim};
use crate::platform;

const READ_BYTES: usize = 64 * 1024;
/// A message of this size is worth a wider pipe.
const LARGE_BYTES: usize = 128 * 1024;
/// Freed memory is kept until stdout has been quiet this long, in case the next message needs it.
const QUIET: Duration = Duration::from_millis(300);

pub(crate) enum Input {
    Line(Bytes),
    /// A line past the limit, of which only the outline was kept.
    TooLarge(Object),
}

pub(crate) struct Reader<R>(BufReader<R>);

impl<R: AsyncRead + Unpin> Reader<R> {
    pub(crate) fn new(input: R) -> Self {
        Self(BufReader::with_capacity(READ_BYTES, input))
    }

    /// The next line without the space around it, or `None` at the end.
    pub(crate) async fn next(&mut self) -> io::Result<Option<Input>> {
        let mut line = Vec::new();
        let mut outline = None::<Outline>;
        loop {
            let buffer = self.0.fill_buf().await?;
            if buffer.is_empty() && line.is_empty() && outline.is_none() {
                return Ok(None);
            }
            let end = memchr::memchr(b'\n', buffer);
            let part = &buffer[..end.unwrap_or(buffer.len())];
            if outline.is_none() && line.len() + part.len() > MAX_BODY_BYTES {
                outline.insert(Outline::default()).feed(&std::mem::take(&mut line));
            }
            match &mut outline {
                Some(outline) => outline.feed(part),
                None => line.extend_from_slice(part),
            }
            let is_last = end.is_some() || buffer.is_empty();
            let used = part.len() + usize::from(end.is_some());
            self.0.consume(used);
            if is_last {
                return Ok(Some(match outline {
                    Some(outline) => Input::TooLarge(outline.finish()),
                    None => Input::Line(trim(line.into())),
                }));
            }
        }
    }
}

/// Writes lines until the last one. Only this writes to stdout, and no request's end can stop it
/// in the middle of a line.
pub(crate) async fn write_lines(
    mut output: impl AsyncWrite + Unpin,
    mut lines: mpsc::Receiver<Line>,
) -> io::Result<()> {
    loop {
        let line = match timeout(QUIET, lines.recv()).await {
            Ok(line) => line,
            Err(_) => {
                platform::release_memory();
                lines.recv().await
            }
        };
        let Some(line) = line.flatten() else { return Ok(()) };
        if line.len() > LARGE_BYTES {
            platform::widen_stdout();
        }
        output.write_all_buf(&mut line.into_bytes().chain(&b"\n"[..])).await?;
        output.flush().await?;
    }
}
