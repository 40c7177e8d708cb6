//! The official SDKs and the conformance suite. Node 22 and `npm install` in `tests/rig`; Python
//! with `pip install -r tests/tests/bridge/peers/requirements.txt`.

use broker_tests::{Output, Rig, Running, Sandbox, binaries};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::strict::{REVISIONS, TOOLS, exercise_rmcp_host, logged_in, speaking};

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bridge/peers");

/// Each program, and the manner in which it connects.
const TYPESCRIPT: [[&str; 3]; 2] = [["node", "host.mjs", "legacy"], ["node", "host.mjs", "auto"]];
const PYTHON: [[&str; 3]; 2] = [["python3", "host.py", "legacy"], ["python3", "host.py", "auto"]];

/// A peer, in the developer's environment so that it finds its packages. The bridge that it starts
/// is pointed at the sandbox.
fn peer(program: &str, sandbox: &Sandbox) -> Command {
    let mut command = Command::new(program);
    command.current_dir(PEERS).env("BROKERCTL", &binaries().brokerctl);
    command.env("BROKER_HOME", sandbox.broker_home().path()).env_remove("BROKER_SOCKET");
    command
}

async fn run_host([program, args @ ..]: [&str; 3], sandbox: &Sandbox, target: &str) -> Value {
    let seen = Output::of(peer(program, sandbox).args(args).arg(target)).await.success().json();
    assert_eq!(seen["echo"], "héllo", "{args:?}: {seen}");
    seen
}

async fn start_sdk_server(sandbox: &Sandbox) -> (Running, String) {
    let mut server = Running::spawn(peer("node", sandbox).arg("server.mjs"));
    let url = server.line().await;
    (server, url)
}

async fn against_every_server(hosts: [[&str; 3]; 2]) {
    for revision in &REVISIONS {
        let (_server, sandbox) = logged_in(speaking(revision)).await;
        for host in hosts {
            assert_eq!(run_host(host, &sandbox, "strict").await["tools"], json!(TOOLS));
        }
    }
    let (rig, sandbox) = (Rig::start().await, Sandbox::new());
    sandbox.login(&[&rig.resource]).await.success();
    let (_server, url) = start_sdk_server(&sandbox).await;
    for host in hosts {
        rig.expire().await;
        assert_eq!(run_host(host, &sandbox, &rig.resource).await["tools"], json!(["echo", "blob"]));
        let seen = run_host(host, &sandbox, &url).await;
        assert_eq!(seen["greet"], "Hello, octocat", "{host:?}");
        assert_eq!(seen["revision"] == "2026-07-28", host[2] == "auto", "{host:?}: {seen}");
        assert!(host[0] != "node" || seen["heardOfChange"] == true, "{host:?}");
    }
    assert_eq!(rig.stats().await["logins"], 1);
}

#[tokio::test]
#[ignore = "needs Node"]
async fn the_typescript_sdks_work_against_every_server() {
    against_every_server(TYPESCRIPT).await;
}

#[tokio::test]
#[ignore = "needs Node and Python"]
async fn the_python_sdk_works_against_every_server() {
    against_every_server(PYTHON).await;
}

#[tokio::test]
#[ignore = "needs Node"]
async fn rmcp_works_against_the_typescript_servers() {
    let (rig, sandbox) = (Rig::start().await, Sandbox::new());
    sandbox.login(&[&rig.resource]).await.success();
    exercise_rmcp_host(&sandbox, &rig.resource, 2).await;
    let (_server, url) = start_sdk_server(&sandbox).await;
    exercise_rmcp_host(&sandbox, &url, 3).await;

    let broker = sandbox.client();
    let mcp = broker_client::rmcp::connect(&broker, rig.resource.as_str(), ()).await.unwrap();
    assert_eq!(mcp.list_all_tools().await.unwrap().len(), 2);
    let scoped = broker_client::rmcp::Scoped::new(&broker, rig.resource.as_str());
    scoped.call_tool(crate::strict::echo_call("a")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs Node"]
async fn the_sdks_http_sse_server_works() {
    let sandbox = Sandbox::new();
    let (_server, url) = start_sdk_server(&sandbox).await;
    for host in TYPESCRIPT {
        run_host(host, &sandbox, &url.replace("/mcp", "/sse")).await;
    }
}

#[tokio::test]
#[ignore = "needs Node"]
async fn the_conformance_scenarios_of_a_relay_pass() {
    let sandbox = Sandbox::new();
    sandbox.start_daemon().await;
    let mut suite = peer("node", &sandbox);
    suite.arg(Rig::folder().join("conformance.mjs")).arg(format!("{PEERS}/conformance.mjs"));
    let suite = Running::spawn(suite.arg("^(?!auth/|sep-2640)"));
    suite.finish_however_long().await.success().prints("11 scenarios passed");
}
