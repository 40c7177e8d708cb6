//! Large results and downloads, against direct HTTP.

use std::io::Read;
use std::process::Command;

use serde_json::json;

use super::calls::beside_peers;
use crate::linux::bench::Bench;
use crate::linux::bridge::{Host, call, launchers, parse, text_of};
use crate::linux::broker::Broker;
use crate::linux::measure::{columns, interleave, timed};
use crate::linux::payload::{self, BLOCK, MEGABYTE};
use crate::linux::procfs;
use crate::linux::program::CURL;
use crate::linux::server::Server;
use crate::linux::table::{Goal, Line, Unit};

const NEAR: Goal = Goal::RatioAtMost(1.2);

pub(super) fn plain(bench: &Bench) -> Vec<Line> {
    results(bench, &bench.server)
}

pub(super) fn results(bench: &Bench, server: &Server) -> Vec<Line> {
    let broker = Broker::start(bench, server, 1);
    let mut launchers = launchers(bench, server, &broker);
    let mut hosts = Host::all(server, &mut launchers);
    let (mut ids, mut lines) = (1.., Vec::new());
    for (megabytes, rounds) in bench.size([(5, 15), (50, 11)], [(1, 1), (2, 1)]) {
        let [[ours, ours_parsed], [first, _], [second, _], [bare, _], [direct, direct_parsed]] =
            interleave(rounds, &mut hosts, |host| fetch(host, ids.next().unwrap(), megabytes))
                .map(columns);
        let work = format!("A {megabytes} MB result");
        let line = |until, ours, direct| {
            Line::new(format!("{work}, {until}"), Unit::Seconds, ours)
                .against("direct HTTP", direct)
        };
        lines.push(line("to its last byte", &ours, &direct).goal(NEAR));
        lines.push(line("until the host has parsed it", &ours_parsed, &direct_parsed));
        let floor = format!("Floor: {megabytes} MB through two bare relays");
        lines.push(Line::new(floor, Unit::Seconds, &bare).against("direct HTTP", &direct));
        let work = format!("{work}, to its last byte");
        lines.extend(beside_peers(&work, Unit::Seconds, [&ours, &first, &second], None));
    }
    lines
}

/// The seconds until a result's last byte, and until it is parsed.
pub(super) fn fetch(host: &mut Host, id: usize, megabytes: usize) -> [f64; 2] {
    let (arrival, reply) = host.call(&call(id, &json!({"megabytes": megabytes})));
    let (parsing, reply) = timed(|| parse(reply));
    assert!(reply["id"] == id && payload::is_decoded(text_of(&reply), megabytes), "a wrong result");
    [arrival, arrival + parsing]
}

pub(super) fn download(bench: &Bench) -> Vec<Line> {
    let (broker, megabytes) = (bench.broker(1), bench.size(1000, 40));
    let url = |megabytes| format!("{}/download/{megabytes}", bench.server.resource(0));
    let request = |megabytes| broker.command(&["request", &url(megabytes)]);

    let daemon = broker.pid();
    let [small, large] = [megabytes / 10, megabytes]
        .map(|size| drain(&mut request(size), size)[1] + procfs::peak_rss(daemon));

    let header = format!("Authorization: Bearer {}", broker.token(0));
    let curl = |curl| broker.user.command(curl, &["-fsS", "-H", &header, &url(megabytes)]);
    let mut sides = [Some(request(megabytes)), bench.find(CURL).map(curl)];
    let [ours, curl] = interleave(bench.size(3, 1), &mut sides, |side| drain(side, megabytes)[0]);
    vec![
        Line::new(format!("`request`, {megabytes} MB into a pipe"), Unit::Seconds, &ours)
            .against("curl, direct", &curl)
            .goal(NEAR),
        Line::new("Its peak RSS, with the daemon's", Unit::Bytes, &[large])
            .against("a tenth of the size", &[small])
            .goal(NEAR),
    ]
}

/// Checks every byte that `command` prints. Returns its seconds and its peak RSS.
fn drain(command: &mut Command, megabytes: usize) -> [f64; 2] {
    // More than a pipe holds, so the process is still there to be measured.
    const LAST_MEGABYTES: usize = 2;
    let mut block = vec![0; MEGABYTE];
    let (seconds, peak) = timed(|| {
        let mut child = command.spawn().unwrap();
        let mut stdout = child.stdout.take().unwrap();
        let mut read = |_| {
            stdout.read_exact(&mut block).unwrap();
            assert!(block == BLOCK.as_bytes(), "a wrong download");
        };
        (LAST_MEGABYTES..megabytes).for_each(&mut read);
        let peak = procfs::peak_rss(child.id());
        (0..LAST_MEGABYTES).for_each(&mut read);
        assert!(stdout.read(&mut block).unwrap() == 0 && child.wait().unwrap().success());
        peak
    });
    [seconds, peak]
}
