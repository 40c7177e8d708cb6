//! What the programs cost while they wait.

use std::thread::sleep;
use std::time::Duration;

use super::calls::{beside_peers, one_by_one};
use super::large::fetch;
use crate::linux::bench::Bench;
use crate::linux::bridge::{Host, Launcher, launchers};
use crate::linux::oidc_agent::OidcAgent;
use crate::linux::procfs;
use crate::linux::program::OIDC_AGENT;
use crate::linux::table::{Goal, Line, MIB, Unit};

pub(super) fn bridges(bench: &Bench) -> Vec<Line> {
    let (broker, count) = (bench.broker(1), bench.size(16, 2));
    let mut launchers = launchers(bench, &bench.server, &broker);
    let mut measure = |count| {
        let total = |launcher: &mut Launcher| pss(launcher, count, bench.size(100, 3));
        launchers.each_mut().map(|launcher| Vec::from_iter(launcher.as_mut().map(total)))
    };
    let (one, mut many) = (measure(1), measure(count));
    // Its RSS is no less than its PSS, which only root may read.
    many[0][0] += procfs::rss(broker.pid());
    let lines = |work: &str, sides: &[Vec<f64>; 3], ratio| {
        let sides = sides.each_ref().map(Vec::as_slice);
        beside_peers(work, Unit::Bytes, sides, Some(Goal::RatioAtMost(ratio)))
    };
    let many = lines(&format!("{count} bridges' PSS, and our daemon's RSS"), &many, 1.0 / 4.0);
    lines("One bridge's PSS", &one, 1.0 / 8.0).into_iter().chain(many).collect()
}

/// Of this many bridges together, once each has relayed some calls.
fn pss(launcher: &mut Launcher, count: usize, calls: usize) -> f64 {
    let start = |_| {
        let bridge = launcher.start();
        let (pid, mut host) = (bridge.pid(), Host::Bridged(bridge));
        one_by_one(&mut host, 1..1 + calls);
        (pid, host)
    };
    let running: Vec<_> = (0..count).map(start).collect();
    running.iter().map(|(pid, _)| procfs::pss(*pid)).sum()
}

pub(super) fn idle(bench: &Bench) -> Vec<Line> {
    // Spare threads of tokio's end after ten seconds.
    let [settle, watch] = bench.size([12_000, 5_000], [100, 100]).map(Duration::from_millis);
    let (count, megabytes) = bench.size((16, 50), (2, 2));
    let (rested, worked) = (bench.broker(1), bench.broker(1));
    let pids = [rested.pid(), worked.pid()];
    let mut launcher = Launcher::ours(&bench.server, &worked);
    let mut hosts: Vec<_> = (0..count).map(|_| Host::Bridged(launcher.start())).collect();
    for host in &mut hosts {
        fetch(host, 1, megabytes);
    }
    let peer = bench.oidc_agent();
    sleep(settle);
    let mut of_worked = 0.0;
    let of_rested =
        procfs::wake_ups(pids[0], || of_worked = procfs::wake_ups(pids[1], || sleep(watch)));
    let [rested, worked] = pids.map(procfs::rss);
    let wake_ups = |work, count| Line::new(work, Unit::Count, &[count]).goal(Goal::AtMost(0.0));
    vec![
        Line::new("The idle daemon's RSS", Unit::Bytes, &[rested])
            .against(OIDC_AGENT.name, &Vec::from_iter(peer.map(OidcAgent::rss)))
            .goal(Goal::AtMost(10.0 * MIB)),
        Line::new(
            format!("Its RSS after {megabytes} MB to each of {count} bridges"),
            Unit::Bytes,
            &[worked],
        )
        .against("without them", &[rested])
        .goal(Goal::AtMost(12.0 * MIB)),
        wake_ups(format!("Its wake-ups in {watch:?}"), of_rested),
        wake_ups(format!("Its wake-ups in {watch:?}, with those bridges connected"), of_worked),
    ]
}
