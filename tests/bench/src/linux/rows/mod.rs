//! What is measured. A row sets up what it needs, and gives one or more lines of the table.

mod cached;
mod calls;
mod large;
mod memory;
mod refresh;
mod scale;

use super::bench::Bench;
use super::server::Sdk;
use super::table::{Line, Unit};

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) about: &'static str,
    pub(super) run: fn(&Bench) -> Vec<Line>,
}

pub(super) const ROWS: &[Row] = &[
    Row { name: "cli", about: "A cached token from each command", run: cached::cli },
    Row { name: "socket", about: "The same on the socket and by library", run: cached::socket },
    Row { name: "rotation", about: "A refresh and its durable writes", run: refresh::rotation },
    Row { name: "crowd", about: "Many grants and clients, and a hung server", run: scale::crowd },
    Row { name: "status", about: "`status` with many grants", run: scale::status },
    Row { name: "cold", about: "From no daemon to the first token", run: refresh::cold },
    Row { name: "start", about: "From spawning a bridge to its first reply", run: calls::start },
    Row { name: "call", about: "Small calls through a bridge", run: calls::plain },
    Row { name: "tls", about: "The same over TLS", run: calls::tls },
    Row { name: "large", about: "Large results through a bridge", run: large::plain },
    Row { name: "sdk", about: "Calls and large results from the official SDK's server", run: sdk },
    Row { name: "download", about: "`request` on a large download", run: large::download },
    Row { name: "memory", about: "The memory of bridges", run: memory::bridges },
    Row { name: "idle", about: "The idle daemon's memory and wake-ups", run: memory::idle },
];

fn sdk(bench: &Bench) -> Vec<Line> {
    let Some(sdk) = Sdk::start(bench) else {
        return vec![Line::new("Calls to the SDK's server", Unit::Seconds, &[])];
    };
    let server = bench.server.guarding(&sdk);
    calls::calls(bench, &server, "").into_iter().chain(large::results(bench, &server)).collect()
}
