//! Plays an MCP host: through any bridge, or straight to the server.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command};
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::bench::Bench;
use super::broker::Broker;
use super::http::{self, Connection};
use super::program::{HYPER_MCP_REMOTE, MCP_REMOTE, Program};
use super::server::{REVISION, Server};
use super::user::User;

pub(super) const PEERS: [Program; 2] = [HYPER_MCP_REMOTE, MCP_REMOTE];

const INITIALIZED: &str = "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n";

/// A way to start a bridge that is logged in.
pub(super) struct Launcher {
    command: Command,
    /// Kept for its stderr.
    _user: User,
}

/// A running bridge, past its handshake. Dropping it ends it.
pub(super) struct Bridge {
    child: Child,
    stdout: BufReader<ChildStdout>,
    line: Vec<u8>,
    /// Seconds from spawn to the `initialize` reply.
    pub(super) start_up: f64,
}

pub(super) enum Host {
    Bridged(Bridge),
    Direct { connection: Connection, headers: String },
}

/// Ours, then those of [`PEERS`].
pub(super) fn launchers(bench: &Bench, server: &Server, ours: &Broker) -> [Option<Launcher>; 3] {
    let [hyper, node] = PEERS.map(|peer| {
        let user = bench.user_of(server);
        let command = user.command(bench.find(peer)?, &[&server.resource(0)]);
        let (mut launcher, logins) = (Launcher { command, _user: user }, server.ledger().logins);
        // Its first start logs in.
        launcher.start();
        assert_eq!(server.ledger().logins, logins + 1, "logins of {}", peer.name);
        Some(launcher)
    });
    [Some(Launcher::ours(server, ours)), hyper, node]
}

impl Launcher {
    pub(super) fn ours(server: &Server, broker: &Broker) -> Self {
        Self { command: broker.command(&["mcp", &server.resource(0)]), _user: broker.user.clone() }
    }

    pub(super) fn start(&mut self) -> Bridge {
        let initialize = initialize();
        let start = Instant::now();
        let mut child = self.command.spawn().unwrap();
        let stdout = BufReader::with_capacity(1 << 20, child.stdout.take().unwrap());
        let mut bridge = Bridge { child, stdout, line: Vec::new(), start_up: 0.0 };
        bridge.send(initialize.as_bytes());
        let reply = parse(bridge.receive());
        bridge.start_up = start.elapsed().as_secs_f64();
        assert!(reply["result"]["capabilities"]["tools"].is_object(), "{reply}");

        bridge.send(INITIALIZED.as_bytes());
        bridge.send(echo(0).as_bytes());
        assert_eq!(echoed(bridge.receive()), 0);
        bridge
    }
}

impl Bridge {
    pub(super) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(super) fn send(&mut self, line: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(line).unwrap();
    }

    pub(super) fn receive(&mut self) -> &[u8] {
        self.line.clear();
        let length = self.stdout.read_until(b'\n', &mut self.line).unwrap();
        assert_ne!(length, 0, "the bridge has ended");
        &self.line
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        let _ = self.child.wait();
    }
}

impl Host {
    /// Ours, those of [`PEERS`], two bare relays, and no bridge at all.
    pub(super) fn all(server: &Server, launchers: &mut [Option<Launcher>; 3]) -> [Option<Self>; 5] {
        let [ours, first, second] =
            launchers.each_mut().map(|launcher| Some(Self::Bridged(launcher.as_mut()?.start())));
        let [floor, direct] = [server.connect_by_bare_relays(), server.connect()]
            .map(|connection| Some(Self::direct(server, connection)));
        [ours, first, second, floor, direct]
    }

    fn direct(server: &Server, mut connection: Connection) -> Self {
        let mut headers = format!("Authorization: Bearer {}\r\n", server.ledger().issue().0);
        headers += "Accept: application/json, text/event-stream\r\n";
        connection.ask(&http::post("/mcp/0", &headers, &initialize()));
        let session = connection.header("mcp-session-id");
        headers.extend(session.map(|id| format!("Mcp-Session-Id: {id}\r\n")));
        connection.ask(&http::post("/mcp/0", &headers, INITIALIZED));
        Self::Direct { connection, headers }
    }

    /// Returns the seconds until the last byte of the reply, and the reply.
    pub(super) fn call(&mut self, message: &str) -> (f64, &[u8]) {
        match self {
            Self::Bridged(bridge) => {
                let start = Instant::now();
                bridge.send(message.as_bytes());
                let reply = bridge.receive();
                (start.elapsed().as_secs_f64(), reply)
            }
            Self::Direct { connection, headers } => {
                let (request, start) = (http::post("/mcp/0", headers, message), Instant::now());
                connection.ask(&request);
                let body = &connection.body;
                let reply = body.strip_prefix(b"event: message\ndata: ").unwrap_or(body);
                ((connection.arrival - start).as_secs_f64(), reply)
            }
        }
    }
}

/// A small call whose result repeats its id.
pub(super) fn echo(id: usize) -> String {
    call(id, &json!({"text": id.to_string()}))
}

/// The id of a right reply to [`echo`].
pub(super) fn echoed(reply: &[u8]) -> usize {
    let reply = parse(reply);
    assert_eq!(text_of(&reply), reply["id"].to_string());
    text_of(&reply).parse().unwrap()
}

pub(super) fn call(id: usize, arguments: &Value) -> String {
    request(json!(id), "tools/call", &json!({"name": "echo", "arguments": arguments}))
}

pub(super) fn parse(reply: &[u8]) -> Value {
    serde_json::from_slice(reply).unwrap()
}

pub(super) fn text_of(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {reply}"))
}

fn initialize() -> String {
    let client = json!({"name": "bench", "version": "1"});
    let params = json!({"protocolVersion": REVISION, "capabilities": {}, "clientInfo": client});
    request(json!("first"), "initialize", &params)
}

fn request(id: Value, method: &str, params: &Value) -> String {
    format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
}
