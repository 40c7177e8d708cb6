//! A bridge's start, and its small calls.

use std::ops::Range;
use std::time::Instant;

use crate::linux::bench::Bench;
use crate::linux::bridge::{Bridge, Host, PEERS, echo, echoed, launchers};
use crate::linux::broker::Broker;
use crate::linux::measure::{columns, interleave, percentile, timed};
use crate::linux::program::OPENSSL;
use crate::linux::server::Server;
use crate::linux::table::{Goal, Line, Unit};
use crate::linux::tls::Tls;

const IN_FLIGHT: usize = 64;

/// Ours against each peer. The goal is set against the first.
pub(super) fn beside_peers(
    work: &str,
    unit: Unit,
    [ours, first, second]: [&[f64]; 3],
    goal: Option<Goal>,
) -> [Line; 2] {
    let line = || Line::new(work, unit, ours);
    [line().against(PEERS[0].name, first).goal(goal), line().against(PEERS[1].name, second)]
}

pub(super) fn start(bench: &Bench) -> Vec<Line> {
    let broker = bench.broker(1);
    let mut sides = launchers(bench, &bench.server, &broker);
    let logins = bench.server.ledger().logins;
    let [ours, first, second] =
        interleave(bench.size(15, 1), &mut sides, |launcher| launcher.start().start_up);
    assert_eq!(bench.server.ledger().logins, logins, "a bridge logged in again");
    let (work, goal) = ("Bridge, spawn to `initialize` reply", Goal::RatioAtMost(1.0 / 20.0));
    beside_peers(work, Unit::Seconds, [&ours, &first, &second], Some(goal)).into()
}

pub(super) fn plain(bench: &Bench) -> Vec<Line> {
    calls(bench, &bench.server, "")
}

pub(super) fn tls(bench: &Bench) -> Vec<Line> {
    let Some(openssl) = bench.find(OPENSSL) else {
        return vec![Line::new("Calls over TLS", Unit::Seconds, &[])];
    };
    calls(bench, &Server::start(Some(Tls::generate(&openssl, &bench.user()))), " over TLS")
}

pub(super) fn calls(bench: &Bench, server: &Server, how: &str) -> Vec<Line> {
    let broker = Broker::start(bench, server, 1);
    let mut launchers = launchers(bench, server, &broker);
    let mut hosts = Host::all(server, &mut launchers);
    let (rounds, count) = bench.size((15, 500), (1, IN_FLIGHT));
    let mut batches = (0..).map(|batch| 1 + batch * count..1 + (batch + 1) * count);

    let [relayed @ .., direct] =
        interleave(rounds, &mut hosts, |host| one_by_one(host, batches.next().unwrap()));
    let [added @ .., bare] = relayed.map(|rounds| {
        let less =
            |(bridged, direct): (&[f64; 2], &[f64; 2])| [0, 1].map(|p| bridged[p] - direct[p]);
        columns(rounds.iter().zip(&direct).map(less).collect())
    });
    let [bridged @ .., _, _] = hosts;
    let mut bridges = bridged.map(|host| match host? {
        Host::Bridged(bridge) => Some(bridge),
        Host::Direct { .. } => None,
    });
    let loaded =
        interleave(rounds, &mut bridges, |bridge| at_once(bridge, batches.next().unwrap()));
    let loaded = loaded.map(columns);

    let lines = |work: String, unit, figures: &[[Vec<f64>; 2]; 3], column: usize, goal| {
        beside_peers(&work, unit, figures.each_ref().map(|side| &*side[column]), goal)
    };
    let (half, same) = (Some(Goal::RatioAtMost(0.5)), Some(Goal::RatioAtMost(1.0)));
    let floors = [
        Line::new(format!("Floor: added by two bare relays{how}, p50"), Unit::Seconds, &bare[0])
            .against(PEERS[0].name, &added[1][0]),
        Line::new(format!("Floor: a direct call{how}"), Unit::Seconds, &columns(direct)[0]),
    ];
    let lines = [
        lines(format!("Added to a call{how}, p50"), Unit::Seconds, &added, 0, half),
        lines(format!("Added to a call{how}, p99"), Unit::Seconds, &added, 1, same),
        lines(format!("Calls{how}, {IN_FLIGHT} in flight"), Unit::PerSecond, &loaded, 0, None),
        lines(format!("A call{how}, {IN_FLIGHT} in flight, p99"), Unit::Seconds, &loaded, 1, None),
    ];
    lines.into_iter().flatten().chain(floors).collect()
}

/// The p50 and the p99.
pub(super) fn one_by_one(host: &mut Host, ids: Range<usize>) -> [f64; 2] {
    let call = |id| {
        let (seconds, reply) = host.call(&echo(id));
        assert_eq!(echoed(reply), id);
        seconds
    };
    let times: Vec<_> = ids.map(call).collect();
    [50, 99].map(|percent| percentile(&times, percent))
}

/// Sends a new call for each reply. Returns calls a second, and the p99.
fn at_once(bridge: &mut Bridge, ids: Range<usize>) -> [f64; 2] {
    let calls: Vec<_> = ids.clone().map(echo).collect();
    let (mut sent, mut replies) = (Vec::new(), Vec::new());
    let (seconds, ()) = timed(|| {
        while replies.len() < calls.len() {
            for call in &calls[sent.len()..calls.len().min(replies.len() + IN_FLIGHT)] {
                sent.push(Some(Instant::now()));
                bridge.send(call.as_bytes());
            }
            replies.push((bridge.receive().to_vec(), Instant::now()));
        }
    });
    let wait = |(reply, arrival): &(Vec<u8>, Instant)| {
        let start = sent[echoed(reply) - ids.start].take().expect("a second reply to one call");
        (*arrival - start).as_secs_f64()
    };
    [calls.len() as f64 / seconds, percentile(&replies.iter().map(wait).collect::<Vec<_>>(), 99)]
}
