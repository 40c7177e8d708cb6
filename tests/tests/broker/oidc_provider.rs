//! Against servers that others wrote: `oidc-provider`, and the TypeScript SDK's MCP server.

use broker_tests::{Rig, Sandbox, http_client};
use futures_util::future::join_all;
use serde_json::json;

async fn accepts(rig: &Rig, token: &str) -> bool {
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    let request = http_client()
        .post(&rig.resource)
        .bearer_auth(token)
        .header("accept", "application/json, text/event-stream");
    let request = request
        .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }));
    request.send().await.unwrap().status().is_success()
}

#[tokio::test]
#[ignore = "needs Node"]
async fn a_login_with_no_flags_works_rotates_and_is_revoked() {
    let (rig, sandbox) = (Rig::start().await, Sandbox::new());
    sandbox.login(&[&rig.resource]).await.success();
    assert!(accepts(&rig, &sandbox.token(&rig.resource).await).await);

    sandbox.stop_daemon().await;
    let token = sandbox.token(&rig.resource).await;
    assert!(accepts(&rig, &token).await);
    sandbox.run(&["logout", &rig.resource]).await.success();
    assert!(!accepts(&rig, &token).await);
    let stats = rig.stats().await;
    for counter in ["logins", "refreshes", "refreshesWithResource", "grantsRevoked"] {
        assert_eq!(stats[counter], 1, "{counter}: {stats}");
    }
}

#[tokio::test]
#[ignore = "needs Node"]
async fn a_crowd_costs_one_refresh_a_round() {
    let (rig, sandbox) = (Rig::start().await, Sandbox::new());
    rig.set("ttl=3600&delayAfter=200").await;
    sandbox.login(&[&rig.resource]).await.success();
    let (mut token, args) =
        (sandbox.token(&rig.resource).await, ["token", &rig.resource, "--rejected"]);
    for _ in 0..10 {
        rig.expire().await;
        let outputs = join_all((0..64).map(|_| sandbox.run_with_input(&args, &token))).await;
        token = outputs[0].line();
        assert!(accepts(&rig, &token).await && outputs.iter().all(|output| output.line() == token));
    }
    let stats = rig.stats().await;
    assert_eq!([&stats["refreshes"], &stats["spentReplays"], &stats["grantsRevoked"]], [10, 0, 0]);
}
