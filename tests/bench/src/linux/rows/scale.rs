//! Many grants, against one.

use serde_json::json;

use crate::linux::bench::Bench;
use crate::linux::broker::{Broker, log_in, name, token_in, token_request};
use crate::linux::http::Connection;
use crate::linux::measure::{interleave, median_of, timed};
use crate::linux::server::Server;
use crate::linux::table::{Goal, Line, Unit};

struct Client {
    connection: Connection,
    request: Vec<u8>,
    token: String,
}

/// Each client has its own connection and grant, and they take turns.
pub(super) fn crowd(bench: &Bench) -> Vec<Line> {
    let (alone, crowd) = (bench.broker(1), bench.crowd());
    let mut sides = [crowd, &alone].map(|broker| Some(clients(&bench.server, broker)));
    let [many, one] = while_a_server_hangs(crowd, || {
        interleave(bench.size(15, 1), &mut sides, |clients| {
            let mut turns = (0..clients.len()).cycle();
            median_of(crowd.grants, || {
                let Client { connection, request, token } = &mut clients[turns.next().unwrap()];
                let (seconds, answer) = timed(|| connection.ask(request));
                assert_eq!(token_in(answer), token);
                seconds
            })
        })
    });
    let work = format!("A cached token: {} grants and clients, a hung server", crowd.grants);
    let line = Line::new(work, Unit::Seconds, &many).against("one grant and client", &one);
    // As fast, but for noise.
    vec![line.goal(Goal::RatioAtMost(1.1))]
}

fn clients(server: &Server, broker: &Broker) -> Vec<Client> {
    let client = |number| {
        let mut connection = broker.connect();
        let request = token_request(&json!({"target": server.resource(number)}));
        let token = token_in(connection.ask(&request)).to_owned();
        assert!(server.ledger().accepts(&token));
        Client { connection, request, token }
    };
    (0..broker.grants).map(client).collect()
}

/// Gives the daemon one more grant, whose refresh gets no answer until `work` is done.
fn while_a_server_hangs<T>(broker: &Broker, work: impl FnOnce() -> T) -> T {
    let (server, client, number) = (Server::start(None), broker.client(), broker.grants);
    log_in(&client, &server, number);
    let request = json!({"target": name(number), "rejected": broker.token(number), "timeout": 100});
    let mut caller = broker.connect();
    let outcome = std::thread::scope(|scope| {
        let _hang = server.ledger();
        let refresh = scope.spawn(|| caller.ask(&token_request(&request)).len());
        let outcome = work();
        assert!(!refresh.is_finished(), "the refresh did not hang");
        outcome
    });
    assert_eq!(server.ledger().refreshes, 1);
    client.forget(&*name(number)).unwrap();
    outcome
}

pub(super) fn status(bench: &Bench) -> Vec<Line> {
    let (alone, crowd) = (bench.broker(1), bench.crowd());
    let line = |args: &[&str]| {
        let [many, one] =
            interleave(bench.size(9, 1), &mut [Some(crowd), Some(&alone)], |broker| {
                median_of(bench.size(9, 1), || {
                    let (seconds, output) = broker.run(args);
                    assert_eq!(output.matches("grant-").count(), broker.grants, "{output}");
                    seconds
                })
            });
        Line::new(format!("`{}`, {} grants", args.join(" "), crowd.grants), Unit::Seconds, &many)
            .against("one grant", &one)
            .goal(Goal::RatioAtMost(10.0))
    };
    vec![line(&["status"]), line(&["status", "--json"])]
}
