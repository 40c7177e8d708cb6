//! Blocking HTTP/1.1, so that no runtime adds to what is measured.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::time::Instant;

pub(super) trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// Either end of a connection, with the last message that it received.
pub(super) struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    head: Vec<u8>,
    pub(super) body: Vec<u8>,
    /// When the body's last byte came, which may be well before the end of its framing.
    pub(super) arrival: Instant,
}

impl Connection {
    pub(super) fn new(stream: impl Stream + 'static) -> Self {
        let stream = BufReader::new(Box::new(stream) as _);
        Self { stream, head: Vec::new(), body: Vec::new(), arrival: Instant::now() }
    }

    /// Sends a request, and returns the body of the answer, which must be a 2xx.
    pub(super) fn ask(&mut self, request: &[u8]) -> &[u8] {
        self.writer().write_all(request).unwrap();
        self.receive().unwrap();
        assert!(self.head.starts_with(b"HTTP/1.1 2"), "{}", String::from_utf8_lossy(&self.body));
        &self.body
    }

    pub(super) fn writer(&mut self) -> &mut dyn Stream {
        self.stream.get_mut()
    }

    pub(super) fn receive(&mut self) -> io::Result<()> {
        self.head.clear();
        while !self.head.ends_with(b"\r\n\r\n") {
            if self.stream.read_until(b'\n', &mut self.head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let length = if self.header("transfer-encoding").is_some() {
            self.read_chunks()?
        } else {
            self.read_body(0, self.header("content-length").map_or(0, |it| it.parse().unwrap()))?
        };
        self.body.truncate(length);
        Ok(())
    }

    fn read_chunks(&mut self) -> io::Result<usize> {
        let (mut length, mut line) = (0, String::new());
        loop {
            line.clear();
            self.stream.read_line(&mut line)?;
            let size = usize::from_str_radix(line.trim(), 16).unwrap();
            if size > 0 {
                length = self.read_body(length, size)?;
            }
            self.stream.read_line(&mut line)?;
            if size == 0 {
                return Ok(length);
            }
        }
    }

    /// Returns the body's length so far. The last body's room is reused, without clearing it.
    fn read_body(&mut self, start: usize, size: usize) -> io::Result<usize> {
        let end = start + size;
        self.body.resize(end.max(self.body.len()), 0);
        self.stream.read_exact(&mut self.body[start..end])?;
        self.arrival = Instant::now();
        Ok(end)
    }

    /// The method and the path of a request.
    pub(super) fn route(&self) -> (&str, &str) {
        let mut words = self.lines().next().unwrap().split(' ');
        (words.next().unwrap(), words.next().unwrap())
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.lines().filter_map(|line| line.split_once(':'));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    fn lines(&self) -> std::str::Lines<'_> {
        std::str::from_utf8(&self.head).unwrap().lines()
    }
}

/// A POST of JSON. Each of `headers` ends its own line.
pub(super) fn post(path: &str, headers: &str, body: &str) -> Vec<u8> {
    let head = format!("POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}");
    let length = body.len();
    format!("{head}Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}").into()
}
