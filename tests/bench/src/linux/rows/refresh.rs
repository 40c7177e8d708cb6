//! A token that the daemon has to fetch.

use std::fs::File;
use std::io::Write;

use serde_json::json;

use crate::linux::bench::Bench;
use crate::linux::broker::{Broker, name, token_in, token_request};
use crate::linux::measure::{columns, interleave, median_of, timed};
use crate::linux::program::OIDC_AGENT;
use crate::linux::server::Server;
use crate::linux::table::{Goal, Line, Unit};
use crate::linux::user::run;

/// Each grant rotates once a round, which stays under the daemon's cap on forced refreshes.
pub(super) fn rotation(bench: &Bench) -> Vec<Line> {
    let (server, broker) = (&bench.server, bench.broker(bench.size(21, 3)));
    let mut connection = broker.connect();
    let mut tokens: Vec<_> = (0..broker.grants).map(|number| broker.token(number)).collect();
    let mut numbers = (0..broker.grants).cycle();
    let mut ours = || {
        median_of(broker.grants, || {
            let number = numbers.next().unwrap();
            let request = json!({"target": name(number), "rejected": tokens[number]});
            let request = token_request(&request);
            let rotate = || timed(|| token_in(connection.ask(&request)).to_owned());
            let (seconds, token) = one_refresh(server, rotate);
            tokens[number] = token;
            seconds
        })
    };
    let mut peer = bench.oidc_agent().map(|agent| {
        move || {
            let before = agent.stored();
            let (seconds, _) = one_refresh(server, || timed(|| agent.rotate()));
            assert_ne!(agent.stored(), before, "oidc-agent did not store its refresh token");
            seconds
        }
    });
    let mut file = File::create(broker.user.path("floor")).unwrap();
    let mut append = || file.write_all(&[0; 512]).and_then(|()| file.sync_data()).unwrap();
    let mut floor = || median_of(broker.grants, || timed(|| (append(), append())).0);

    let mut sides: [Option<&mut dyn FnMut() -> f64>; 3] =
        [Some(&mut ours), Some(&mut floor), peer.as_mut().map(|side| side as _)];
    let [ours, floor, peer] = interleave(bench.size(7, 1), &mut sides, |side| side());
    let line = |work, ours| Line::new(work, Unit::Seconds, ours).against(OIDC_AGENT.name, &peer);
    vec![
        line("A rotation, server time aside", &ours).goal(Goal::RatioAtMost(1.0 / 50.0)),
        line("Floor: two synced appends to a file", &floor),
    ]
}

pub(super) fn cold(bench: &Bench) -> Vec<Line> {
    let (alone, crowd) = (bench.broker(1), bench.crowd());
    let restart = |broker: &mut &Broker| {
        let token = |args: &[&str], input: &str| {
            one_refresh(&bench.server, || run(&mut broker.command(args), input))
        };
        broker.run(&["daemon", "stop"]);
        let (cold, first) = token(&["token", &name(0)], "");
        // The daemon counts forced refreshes in memory, so each restart makes room for this one.
        [cold, token(&["token", &name(0), "--rejected"], &first).0]
    };
    let figures = interleave(bench.size(21, 1), &mut [Some(&alone), Some(crowd)], restart);
    let line = |([cold, warm], (grants, margin)): ([Vec<f64>; 2], _)| {
        Line::new(format!("No daemon to first token, grants: {grants}"), Unit::Seconds, &cold)
            .against("a refresh alone", &warm)
            .goal(Goal::Within(margin))
    };
    figures.map(columns).into_iter().zip([(1, 0.020), (crowd.grants, 0.050)]).map(line).collect()
}

/// Checks that `work` got a good token by exactly one refresh, and takes off the server's time.
fn one_refresh(server: &Server, work: impl FnOnce() -> (f64, String)) -> (f64, String) {
    let (refreshes, busy) = {
        let before = server.ledger();
        (before.refreshes, before.busy)
    };
    let (seconds, token) = work();
    let after = server.ledger();
    assert_eq!((after.refreshes - refreshes, after.accepts(token.trim_end())), (1, true));
    (seconds - (after.busy - busy).as_secs_f64(), token)
}
