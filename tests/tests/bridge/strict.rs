//! The strict server, in each revision.

use std::time::Duration;

use broker_tests::strict::Knobs;
use broker_tests::{Sandbox, Strict};
use futures_util::future::join_all;
use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::TokioChildProcess;
use serde_json::json;

use crate::host::{Host, text};

pub(crate) const REVISIONS: [ProtocolVersion; 3] =
    [ProtocolVersion::V_2025_06_18, ProtocolVersion::V_2025_11_25, ProtocolVersion::V_2026_07_28];
pub(crate) const TOOLS: [&str; 4] = ["echo", "blob", "progress", "sleep"];

/// A strict server, and a sandbox with a login to it named `strict`.
pub(crate) async fn logged_in(knobs: Knobs) -> (Strict, Sandbox) {
    let (server, sandbox) = (Strict::with(knobs), Sandbox::new());
    sandbox.login(&[&server.resource(), "--name", "strict"]).await.success();
    (server, sandbox)
}

pub(crate) fn speaking(revision: &ProtocolVersion) -> Knobs {
    Knobs { revisions: vec![revision.clone()], ..Knobs::default() }
}

pub(crate) fn echo_call(text: &str) -> CallToolRequestParams {
    CallToolRequestParams::new("echo").with_arguments(rmcp::model::object(json!({ "text": text })))
}

/// Lists the tools and calls one, as an rmcp host of 2025 and as one that tries 2026-07-28 first.
pub(crate) async fn exercise_rmcp_host(sandbox: &Sandbox, target: &str, tool_count: usize) {
    let both = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    for lifecycle in [ClientLifecycleMode::Initialize, both] {
        let bridge = TokioChildProcess::new(sandbox.brokerctl(&["mcp", target])).unwrap();
        let mcp = ().serve_with_lifecycle(bridge, lifecycle).await.unwrap();
        assert_eq!(mcp.list_all_tools().await.unwrap().len(), tool_count);
        let result = mcp.call_tool(echo_call("héllo")).await.unwrap();
        assert_eq!(result.content[0].as_text().unwrap().text, "héllo");
        mcp.cancel().await.unwrap();
    }
}

#[tokio::test]
async fn rmcp_works_through_the_bridge_in_each_revision() {
    for revision in &REVISIONS {
        let (_server, sandbox) = logged_in(speaking(revision)).await;
        exercise_rmcp_host(&sandbox, "strict", TOOLS.len()).await;
    }
}

#[tokio::test]
async fn progress_and_large_messages_pass_in_each_revision() {
    for revision in &REVISIONS {
        let (server, sandbox) = logged_in(speaking(revision)).await;
        let mut host = Host::connect(&sandbox, &[&server.resource()]).await;
        let call = json!({ "name": "progress", "arguments": { "steps": 2 }, "_meta": { "progressToken": "p" } });
        assert_eq!(text(&host.ask("tools/call", call).await), "done");
        assert_eq!(host.hear("notifications/progress").await["params"]["progressToken"], "p");
        let long = "é\n".repeat(300_000);
        server.expire_access_tokens();
        assert!(text(&host.call("echo", json!({ "text": long })).await) == long);
        let output = host.finish().await;
        assert!(server.secrets().iter().all(|secret| !output.stderr.contains(secret)));
    }
}

#[tokio::test]
async fn sixteen_bridges_share_one_login_over_a_few_expiries() {
    share_one_login(2).await;
}

#[tokio::test]
#[ignore = "needs two minutes"]
async fn sixteen_bridges_share_one_login_over_fifty_expiries() {
    share_one_login(50).await;
}

async fn share_one_login(expiries: u64) {
    let (server, sandbox) = logged_in(Knobs { lifetime: 3, ..Knobs::default() }).await;
    let bridges = (0..16).map(async |_| {
        let mut host = Host::connect(&sandbox, &["strict"]).await;
        while server.counts().refreshes < expiries {
            host.echo().await;
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..200))).await;
        }
        host.finish().await;
    });
    join_all(bridges).await;
    let counts = server.counts();
    assert_eq!((counts.logins, counts.replays, counts.logins_lost), (1, 0, 0));
}

#[tokio::test]
async fn the_probe_names_the_revision_and_counts_the_tools() {
    for revision in &REVISIONS {
        let (_server, sandbox) = logged_in(speaking(revision)).await;
        let (broker, target) = (sandbox.client(), "strict".into());
        let summary = broker_bridge::probe(&broker, &target).await.unwrap();
        assert_eq!((summary.revision, summary.tools), (revision.to_string(), Some(TOOLS.len())));
        assert_eq!(summary.name, "rmcp");
        sandbox.run(&["logout", "strict"]).await.success();
        assert!(broker_bridge::probe(&broker, &target).await.unwrap_err().is_login_required());
    }
}
