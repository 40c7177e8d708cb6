//! Blocking HTTP/1.1 for bodies of known length, so that no runtime adds to what is measured.

use std::io::{self, BufRead, BufReader, Read, Write};

pub(super) trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// Either end of a connection, with the last message that it received.
pub(super) struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    head: Vec<u8>,
    pub(super) body: Vec<u8>,
}

impl Connection {
    pub(super) fn new(stream: impl Stream + 'static) -> Self {
        Self { stream: BufReader::new(Box::new(stream)), head: Vec::new(), body: Vec::new() }
    }

    /// Sends a request, and returns the body of the answer, which must be a 200.
    pub(super) fn ask(&mut self, request: &[u8]) -> &[u8] {
        self.writer().write_all(request).unwrap();
        self.receive().unwrap();
        assert!(self.head.starts_with(b"HTTP/1.1 200"), "{}", String::from_utf8_lossy(&self.body));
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
        assert_eq!(self.header("transfer-encoding"), None, "a body of unknown length");
        let length = self.header("content-length").map_or(0, |text| text.parse().unwrap());
        self.body.resize(length, 0);
        self.stream.read_exact(&mut self.body)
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
