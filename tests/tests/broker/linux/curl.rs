//! The protocol page is enough to write a client.

use std::{env, fs};

use broker_tests::{Output, Sandbox, Strict, binaries};

#[tokio::test]
#[ignore = "needs curl"]
async fn the_protocol_pages_first_example_gets_a_token() {
    let (server, sandbox) =
        (Strict::start(), Sandbox::with_broker_home(".local/state/oauth-broker"));
    sandbox.login(&[&server.resource(), "--name", "linear"]).await.success();
    let page =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/protocol.md")).unwrap();
    let example = page
        .split("```sh")
        .skip(1)
        .find_map(|rest| rest.split("```").next().filter(|block| block.contains("/v1/token")));
    let path = format!(
        "{}:{}",
        binaries().brokerctl.parent().unwrap().display(),
        env::var("PATH").unwrap()
    );
    let mut shell = sandbox.command("sh");
    shell.env("PATH", path).args(["-ec", example.unwrap()]);
    let answer = Output::of(&mut shell).await.success().json();
    assert!(server.accepts(answer["access_token"].as_str().unwrap()));
}
