//! A token that the daemon already has.

use std::process::Command;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::task::JoinSet;

use crate::linux::bench::Bench;
use crate::linux::broker::{name, token_in, token_request};
use crate::linux::measure::{interleave, median_of, timed};
use crate::linux::program::{CC, OIDC_AGENT};
use crate::linux::table::{Goal, Line, Unit};
use crate::linux::user::{User, run};

pub(super) fn cli(bench: &Bench) -> Vec<Line> {
    let (broker, grant) = (bench.broker(1), name(0));
    let token = broker.token(0);
    assert!(bench.server.ledger().accepts(&token));
    let host = bench.server.origin().trim_start_matches("http://");
    let question = format!("protocol=http\nhost={host}\npath=mcp/0/repository.git\n\n");
    // Each side is a command, its input, and what it must print.
    let mut sides = [
        Some((broker.command(&["token", &grant]), "", token.clone())),
        Some((broker.command(&["headers", &grant]), "", token.clone())),
        Some((broker.command(&["git-credential", "get"]), &question, token)),
        empty_program(bench, &broker.user).map(|command| (command, "", String::new())),
        bench.oidc_agent().map(|agent| (agent.token_command(), "", agent.token())),
    ];
    let [token, headers, git, floor, peer] =
        interleave(bench.size(21, 1), &mut sides, |(command, input, expected)| {
            median_of(bench.size(41, 3), || {
                let (seconds, output) = run(command, input);
                assert!(output.contains(&**expected), "{command:?} printed {output}");
                seconds
            })
        });
    let line = |work, ours| Line::new(work, Unit::Seconds, ours).against("`oidc-token`", &peer);
    let goal = Goal::RatioAtMost(0.6);
    vec![
        line("`brokerctl token`, cached", &token).goal(goal),
        line("`brokerctl headers`", &headers).goal(goal),
        line("`brokerctl git-credential get`", &git).goal(goal),
        line("Floor: an empty static program", &floor),
    ]
}

fn empty_program(bench: &Bench, user: &User) -> Option<Command> {
    let mut compiler = user.command(bench.find(CC)?, &["-static", "-o", "empty", "-xc", "-"]);
    run(&mut compiler, "int main(void) { return 0; }");
    Some(user.command(user.path("empty"), &[]))
}

pub(super) fn socket(bench: &Bench) -> Vec<Line> {
    [1, 8].into_iter().flat_map(|clients| rates(bench, clients)).collect()
}

fn rates(bench: &Bench, clients: usize) -> Vec<Line> {
    let load = Load { clients, time: Duration::from_millis(bench.size(200, 20)) };
    let (broker, grant) = (&bench.broker(1), &name(0));
    let (token, request) = (&broker.token(0), &token_request(&json!({"target": grant})));
    let (blocking, runtime) = (&broker.client(), tokio::runtime::Runtime::new().unwrap());
    let library = broker.builder().build().unwrap();
    let peer = bench.oidc_agent().map(|agent| (agent, agent.token()));

    let kept_open = || {
        load.on_threads(|| broker.connect(), |open| assert_eq!(token_in(open.ask(request)), token))
    };
    let reconnecting = || load.each(|| assert_eq!(token_in(broker.connect().ask(request)), token));
    let by_async = || runtime.block_on(load.on_tasks(&library, token));
    let by_blocking =
        || load.each(|| assert_eq!(blocking.token(&**grant).unwrap().access_token.expose(), token));
    let by_peer = peer.map(|(agent, token)| move || load.each(|| assert_eq!(agent.token(), token)));
    let mut sides: [Option<&dyn Fn() -> f64>; 5] = [
        Some(&kept_open),
        Some(&by_async),
        Some(&by_blocking),
        Some(&reconnecting),
        by_peer.as_ref().map(|side| side as _),
    ];
    let [kept_open, by_async, by_blocking, reconnecting, peer] =
        interleave(bench.size(15, 1), &mut sides, |side| side());

    let line = |way, ours| {
        let work = format!("Cached tokens, {clients} at a time, {way}");
        Line::new(work, Unit::PerSecond, ours).against(OIDC_AGENT.name, &peer)
    };
    let goal = (clients > 1).then_some(Goal::RatioAtLeast(8.0));
    vec![
        line("socket", &kept_open).goal(goal),
        line("async library", &by_async).goal(goal),
        line("blocking library", &by_blocking).goal(goal),
        line("socket, a connection for each", &reconnecting),
    ]
}

/// Clients that each ask again as soon as they are answered. Its methods return answers a second.
#[derive(Clone, Copy)]
struct Load {
    clients: usize,
    time: Duration,
}

impl Load {
    fn each(self, ask: impl Fn() + Sync) -> f64 {
        self.on_threads(|| (), |()| ask())
    }

    fn on_threads<C>(self, connect: impl Fn() -> C + Sync, ask: impl Fn(&mut C) + Sync) -> f64 {
        let ready = Barrier::new(self.clients + 1);
        let client = || {
            let mut connection = connect();
            ready.wait();
            self.turns().inspect(|()| ask(&mut connection)).count()
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..self.clients).map(|_| scope.spawn(client)).collect();
            let (seconds, answers) = timed(|| {
                ready.wait();
                threads.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>()
            });
            answers as f64 / seconds
        })
    }

    async fn on_tasks(self, library: &broker_client::Client, token: &str) -> f64 {
        let client = |_| {
            let (library, grant, token) = (library.clone(), name(0), token.to_owned());
            async move {
                let mut answers = 0;
                for () in self.turns() {
                    assert_eq!(library.token(&*grant).await.unwrap().access_token.expose(), token);
                    answers += 1;
                }
                answers
            }
        };
        let start = Instant::now();
        let answers = (0..self.clients).map(client).collect::<JoinSet<usize>>().join_all().await;
        answers.iter().sum::<usize>() as f64 / start.elapsed().as_secs_f64()
    }

    fn turns(self) -> impl Iterator<Item = ()> {
        let end = Instant::now() + self.time;
        std::iter::once(()).chain(std::iter::from_fn(move || (Instant::now() < end).then_some(())))
    }
}
