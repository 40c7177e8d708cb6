//! An rmcp client that connects through the daemon.

use broker_client::rmcp::{ConnectError, broker_error, connect};
use broker_tests::within;
use http::StatusCode;
use serde_json::json;

use crate::fake::{Fake, as_events, echo, endless};
use crate::strict::{REVISIONS, TOOLS, echo_call, logged_in, speaking};

#[tokio::test]
async fn it_works_in_each_revision_until_a_logout() {
    for revision in &REVISIONS {
        let (server, sandbox) = logged_in(speaking(revision)).await;
        let broker = sandbox.client();
        let mcp = connect(&broker, "strict", ()).await.unwrap();
        assert_eq!(mcp.peer_info().unwrap().protocol_version, *revision);
        assert_eq!(mcp.list_all_tools().await.unwrap().len(), TOOLS.len());
        server.expire_access_tokens();
        let result = mcp.call_tool(echo_call("hello")).await.unwrap();
        assert_eq!(result.content[0].as_text().unwrap().text, "hello");

        broker.logout("strict").await.unwrap();
        let error = mcp.call_tool(echo_call("hello")).await.unwrap_err();
        assert!(broker_error(&error).unwrap().is_login_required(), "{error}");
        let refused = connect(&broker, server.resource(), ()).await.map(drop).unwrap_err();
        assert!(matches!(refused, ConnectError::Broker(error) if error.is_login_required()));
    }
}

#[tokio::test]
async fn it_keeps_a_session_with_streams_and_never_sees_the_token() {
    let fake = Fake::with_sessions();
    fake.on("server/discover", |_| (StatusCode::BAD_REQUEST, "no session"));
    fake.on("tools/call", |seen| as_events(format!("data: {}\n\n", echo(seen))));
    let sandbox = fake.logged_in().await;
    let mut streams = fake.streams("GET");
    let mcp = connect(&sandbox.client(), "fake", ()).await.unwrap();
    let result = mcp.call_tool(echo_call("it is access-1")).await.unwrap();
    let said = &result.content[0].as_text().unwrap().text;
    assert!(said.starts_with("it is") && !said.contains("access-1"), "{said}");
    let stream = streams.next().await;
    stream.send(json!({ "jsonrpc": "2.0", "id": "p", "method": "ping" }));
    assert_eq!(fake.sees("response").await.json()["id"], "p");
    mcp.cancel().await.unwrap();
    let session = stream.request.header("mcp-session-id");
    assert_eq!(fake.sees("DELETE").await.header("mcp-session-id"), session);
}

#[tokio::test]
async fn an_answer_without_end_fails_the_call() {
    let fake = Fake::with_sessions();
    let sandbox = fake.logged_in().await;
    let mcp = connect(&sandbox.client(), "fake", ()).await.unwrap();
    fake.on("tools/call", |_| endless("{\"result\":\"", "x"));
    within("the call", mcp.call_tool(echo_call(""))).await.unwrap_err();
    fake.on("tools/call", |_| as_events(endless("data: ", "x")));
    within("the call", mcp.call_tool(echo_call(""))).await.unwrap_err();
}

#[tokio::test]
async fn it_goes_on_with_initialize_when_discovery_gets_no_answer() {
    let fake = Fake::with_sessions();
    let sandbox = fake.logged_in().await;
    let internal = r#"{"jsonrpc":"2.0","id":0,"error":{"code":-32603,"message":"oops"}}"#;
    for (status, body) in [(500, "oops"), (500, internal), (200, ""), (202, "")] {
        fake.on("server/discover", move |_| (StatusCode::from_u16(status).unwrap(), body));
        let mcp = within("the handshake", connect(&sandbox.client(), "fake", ())).await.unwrap();
        assert_eq!(mcp.list_all_tools().await.unwrap().len(), 1);
    }
}
