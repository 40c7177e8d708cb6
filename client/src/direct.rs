//! A blocking call with no runtime, for the usual case of a daemon that is up. Setting up a runtime
//! would cost `brokerctl token` more than its request, and threads would queue on a shared one.
//!
//! It decides nothing: whatever is not a final answer goes to `transport`, which starts daemons and
//! repeats requests. So it is only for requests that may be repeated.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use broker_proto::{ErrorBody, ErrorCode, MIN_VERSION_HEADER, VERSION};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::platform::{self, BlockingStream};
use crate::transport::{Transport, parse_json};

/// A socket takes this much without blocking, so only the read needs a time limit.
const MAX_BODY_BYTES: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct Direct {
    idle: Mutex<Vec<Connection>>,
}

#[derive(Debug)]
struct Connection {
    stream: BufReader<BlockingStream>,
    limit: Duration,
}

impl Direct {
    /// `None` when the request has to take the long way.
    pub(crate) fn post<T: DeserializeOwned>(
        &self,
        transport: &Transport,
        path: &str,
        body: &impl Serialize,
        limit: Duration,
    ) -> Option<Result<T, Error>> {
        let body = serde_json::to_string(body).ok().filter(|body| body.len() <= MAX_BODY_BYTES)?;
        let mut request = format!(
            "POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n",
            body.len()
        );
        if transport.replaces_older() {
            request.extend([MIN_VERSION_HEADER, ": ", VERSION, "\r\n"]);
        }
        request.extend(["\r\n", &body]);

        let idle = self.idle().pop();
        let mut connection = idle.or_else(|| Connection::open(transport, limit))?;
        let (is_ok, answer) = match connection.exchange(&request, limit) {
            Ok(answered) => answered,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                return Some(Err(Error::TimedOut));
            }
            Err(_) => return None,
        };
        self.idle().push(connection);
        if is_ok {
            return Some(parse_json(&answer));
        }
        let error = parse_json::<ErrorBody>(&answer).ok()?.error;
        let is_final = !matches!(error.code, ErrorCode::Stopping | ErrorCode::DaemonOutdated);
        is_final.then(|| Err(error.into()))
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Connection {
    fn open(transport: &Transport, limit: Duration) -> Option<Self> {
        let stream = platform::connect_blocking(transport.socket(), transport.checks_owner())?;
        platform::limit_reads(&stream, limit).ok()?;
        Some(Self { stream: BufReader::new(stream), limit })
    }

    /// Returns whether the status was 200, and the body. The daemon gives every JSON body's length.
    fn exchange(&mut self, request: &str, limit: Duration) -> io::Result<(bool, Vec<u8>)> {
        if std::mem::replace(&mut self.limit, limit) != limit {
            platform::limit_reads(self.stream.get_ref(), limit)?;
        }
        self.stream.get_mut().write_all(request.as_bytes())?;
        let mut head = String::with_capacity(128);
        while !head.ends_with("\r\n\r\n") {
            if self.stream.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let length: u64 = length.ok_or(io::ErrorKind::InvalidData)?;
        let mut body = Vec::with_capacity(MAX_BODY_BYTES.min(length as usize));
        if self.stream.by_ref().take(length).read_to_end(&mut body)? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok((head.starts_with("HTTP/1.1 200 "), body))
    }
}
