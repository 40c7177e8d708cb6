//! An authorization server and MCP server on loopback that do as little as they can, so that their
//! own time hides nobody's cost. Each connection has a thread. They last as long as the worker.

mod oauth;
mod resource;

use std::io::{self, BufWriter, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::Value;

pub(super) use self::oauth::Ledger;
pub(super) use self::resource::REVISION;
use super::http::Connection;
use super::payload::{BLOCK, MEGABYTE};
use super::tls::Tls;

#[derive(Clone)]
pub(super) struct Server(Arc<State>);

struct State {
    address: SocketAddr,
    origin: String,
    tls: Option<Tls>,
    ledger: Mutex<Ledger>,
}

/// Its body is `start`, then `megabytes` of payload, then `end`.
#[derive(Default)]
struct Answer {
    status: u16,
    header: String,
    start: String,
    megabytes: usize,
    end: &'static str,
}

impl Server {
    pub(super) fn start(tls: Option<Tls>) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        let origin = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let server = Self(Arc::new(State { address, origin, tls, ledger: Mutex::default() }));
        let shared = server.clone();
        thread::spawn(move || {
            for stream in listener.incoming() {
                let server = shared.clone();
                thread::spawn(move || server.serve(server.wrap(stream?, Tls::accept)));
            }
        });
        server
    }

    pub(super) fn origin(&self) -> &str {
        &self.0.origin
    }

    /// An MCP endpoint. `/download/MEGABYTES` lies under it.
    pub(super) fn resource(&self, number: usize) -> String {
        format!("{}/mcp/{number}", self.origin())
    }

    pub(super) fn authority(&self) -> Option<&Path> {
        self.0.tls.as_ref().map(|tls| tls.authority.as_path())
    }

    pub(super) fn connect(&self) -> Connection {
        self.wrap(TcpStream::connect(self.0.address).unwrap(), Tls::connect)
    }

    /// Whoever holds this makes the server hang.
    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.ledger.lock().unwrap()
    }

    fn wrap(&self, stream: TcpStream, secure: fn(&Tls, TcpStream) -> Connection) -> Connection {
        stream.set_nodelay(true).unwrap();
        match &self.0.tls {
            Some(tls) => secure(tls, stream),
            None => Connection::new(stream),
        }
    }

    fn serve(&self, mut connection: Connection) -> io::Result<()> {
        loop {
            connection.receive()?;
            let answer = if connection.route().1.starts_with("/mcp/") {
                resource::answer(self, &connection)
            } else {
                oauth::answer(self, &connection)
            };
            answer.write(BufWriter::new(connection.writer()))?;
        }
    }
}

impl Answer {
    fn empty(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    fn json(status: u16, body: &Value) -> Self {
        Self { start: body.to_string(), ..Self::empty(status) }
    }

    fn write(&self, mut out: impl Write) -> io::Result<()> {
        let Self { status, header, start, megabytes, end } = self;
        let length = start.len() + megabytes * MEGABYTE + end.len();
        write!(out, "HTTP/1.1 {status} \r\n{header}Content-Type: application/json\r\n")?;
        write!(out, "Content-Length: {length}\r\n\r\n{start}")?;
        (0..*megabytes).try_for_each(|_| out.write_all(BLOCK.as_bytes()))?;
        out.write_all(end.as_bytes())?;
        out.flush()
    }
}
