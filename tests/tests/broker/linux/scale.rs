//! Many grants, many clients, many rotations. The benchmark compares their speed.

use std::fs;

use broker_tests::strict::{Step, When};
use broker_tests::{Sandbox, Strict, eventually};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::{allow_many_descriptors, ask, connect, memory_kib, token_request};
use crate::support::*;

const AT_ONCE: usize = 8;

fn name(number: usize) -> String {
    format!("grant-{number}")
}

async fn with_grants(count: usize) -> (Strict, Sandbox) {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    sandbox.start_daemon().await;
    let client = sandbox.client();
    let log_in =
        async |number| log_in_by_library(&client, &server.connection(number), &name(number)).await;
    stream::iter(0..count).for_each_concurrent(AT_ONCE, log_in).await;
    (server, sandbox)
}

#[tokio::test]
#[ignore = "makes 1,000 logins"]
async fn a_thousand_clients_use_a_thousand_grants_while_one_server_hangs() {
    allow_many_descriptors();
    let (server, sandbox) = with_grants(1001).await;
    let gate = server.hold(Step::Refresh, When::Before);
    let mut hung = sandbox.spawn(&["token", &name(1000), "--rejected", "--timeout", "300"]);
    hung.send(&sandbox.token(&name(1000)).await).await;
    let (hung, ()) = tokio::join!(hung.finish(), async {
        gate.reached().await;
        let mut clients = join_all((0..1000).map(|_| connect(&sandbox))).await;
        let before = server.counts();
        join_all(clients.iter_mut().enumerate().map(async |(number, client)| {
            let url = server.connection(number);
            let answer = ask(client, &token_request(&format!(r#"{{"target":"{url}"}}"#))).await;
            let token = answer.split('"').find(|part| part.starts_with("at_"));
            assert!(token.is_some_and(|token| server.accepts_at(&url, token)), "{answer}");
        }))
        .await;
        assert_eq!(server.counts(), before);
        gate.open();
    });
    hung.success();

    sandbox.stop_daemon().await;
    assert_eq!(sandbox.client().status().await.unwrap().grants.len(), 1001);
}

/// `SOAK_ROTATIONS` sets its length.
#[tokio::test]
#[ignore = "needs root, to count the daemon's descriptors"]
async fn a_soak_leaves_memory_and_descriptors_flat() {
    const GRANTS: usize = 400;
    let rotations: u64 =
        std::env::var("SOAK_ROTATIONS").map_or(5000, |count| count.parse().unwrap());
    let (server, sandbox) = with_grants(GRANTS).await;
    // Tokens that are soon due, since forced refreshes are capped.
    server.set(|knobs| knobs.lifetime = 1);
    sandbox.stop_daemon().await;
    let (pid, client) = (sandbox.start_daemon().await, sandbox.client());
    let descriptors = || fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
    let rotate_until = async |total| {
        while server.counts().refreshes < total {
            let ask = async |number| {
                // On a loaded machine such a token can end before it arrives.
                let outcome = client.token(name(number)).await;
                assert!(
                    outcome.as_ref().err().is_none_or(|error| error.is_temporary()),
                    "{outcome:?}"
                );
            };
            stream::iter(0..GRANTS).for_each_concurrent(AT_ONCE, ask).await;
        }
        (memory_kib(pid), descriptors())
    };

    let (early, late) = (rotate_until(rotations / 5).await, rotate_until(rotations).await);
    println!(
        "(KiB, descriptors) after a fifth: {early:?}, at the end: {late:?}; {:?}",
        server.counts()
    );
    assert!(late.0 < early.0 + 1024, "{early:?}, then {late:?}");
    eventually("descriptors to close", async || descriptors() <= early.1 + AT_ONCE).await;
    assert_eq!((server.counts().replays, server.live_refresh_tokens().len()), (0, GRANTS));
    let logs =
        sandbox.files().into_iter().filter(|file| file.to_string_lossy().contains("brokerd.log"));
    assert!(logs.map(|log| log.metadata().unwrap().len()).sum::<u64>() < 5 << 20);
}
