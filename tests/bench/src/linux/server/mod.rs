//! An authorization server and MCP server on loopback that do as little as they can, so that their
//! own time hides nobody's cost. Each connection has a thread. They last as long as the worker.

mod oauth;
mod resource;
mod sdk;

use std::io::{self, BufWriter, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::Value;

pub(super) use self::oauth::Ledger;
pub(super) use self::resource::REVISION;
pub(super) use self::sdk::Sdk;
use super::floor::Relayed;
use super::http::{Connection, Stream};
use super::payload::{BLOCK, MEGABYTE};
use super::tls::Tls;

#[derive(Clone)]
pub(super) struct Server {
    state: Arc<State>,
    /// Where the MCP endpoints are.
    mcp: SocketAddr,
}

struct State {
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
        let server =
            Self { state: Arc::new(State { origin, tls, ledger: Mutex::default() }), mcp: address };
        let shared = server.clone();
        thread::spawn(move || {
            for stream in listener.incoming() {
                let server = shared.clone();
                thread::spawn(move || server.serve(stream?));
            }
        });
        server
    }

    /// The same authorization server, in front of another MCP server.
    pub(super) fn guarding(&self, sdk: &Sdk) -> Self {
        Self { mcp: sdk.address, ..self.clone() }
    }

    pub(super) fn origin(&self) -> &str {
        &self.state.origin
    }

    /// An MCP endpoint. `/download/MEGABYTES` lies under it.
    pub(super) fn resource(&self, number: usize) -> String {
        let (scheme, _) = self.origin().split_once("://").unwrap();
        format!("{scheme}://{}/mcp/{number}", self.mcp)
    }

    pub(super) fn authority(&self) -> Option<&Path> {
        self.state.tls.as_ref().map(|tls| tls.authority.as_path())
    }

    pub(super) fn connect(&self) -> Connection {
        self.wrap(self.dial(), Tls::connect)
    }

    pub(super) fn connect_by_bare_relays(&self) -> Connection {
        self.wrap(Relayed::to(self.dial()), Tls::connect)
    }

    /// Whoever holds this makes the server hang.
    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.state.ledger.lock().unwrap()
    }

    fn dial(&self) -> TcpStream {
        let stream = TcpStream::connect(self.mcp).unwrap();
        stream.set_nodelay(true).unwrap();
        stream
    }

    fn wrap<S: Stream + 'static>(
        &self,
        stream: S,
        secure: fn(&Tls, S) -> Connection,
    ) -> Connection {
        match &self.state.tls {
            Some(tls) => secure(tls, stream),
            None => Connection::new(stream),
        }
    }

    fn serve(&self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut connection = self.wrap(stream, Tls::accept);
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
