//! The auth scenarios of the official conformance suite.

use broker_tests::{Rig, Running, Sandbox, binaries};

#[tokio::test]
#[ignore = "needs Node"]
async fn every_auth_scenario_passes_at_every_revision() {
    let sandbox = Sandbox::new();
    let mut runner = sandbox.command("node");
    runner.arg(Rig::folder().join("conformance.mjs"));
    runner.args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/flows/adapter.mjs"), "^auth/"]);
    runner.env("BROKERCTL", &binaries().brokerctl);
    let output = Running::spawn(&mut runner).finish_however_long().await;
    output.success().prints("33 scenarios passed");
}
