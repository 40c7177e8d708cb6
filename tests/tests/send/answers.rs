//! What comes back: masked, decoded, streamed, and cut by a logout.

use std::time::Duration;

use broker_client::Error;
use broker_tests::within;
use bytes::Bytes;

use crate::support::{get, logged_in, stream_at};

/// `was access-1`, in gzip.
const COMPRESSED: &[u8] = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x2b\x4f\x2c\x56\x48\x4c\x4e\x4e\x2d\x2e\xd6\x35\x04\x00\xee\xab\xb6\x02\x0c\x00\x00\x00";

#[tokio::test]
async fn an_echoed_bearer_is_masked_in_headers_and_body() {
    let (mock, sandbox) = logged_in().await;
    mock.on("/mcp/echo", |_| {
        (
            [("x-saw", "Bearer access-1"), ("x-access-1", "1")],
            r#"["access-1", "\u0061ccess\u002D1"]"#,
        )
    });
    let output = sandbox.run(&["request", "-i", &mock.url("/mcp/echo")]).await.success();
    assert!(!output.stdout.contains("ccess"), "{}", output.stdout);
    output.prints("x-saw: Bearer ********").prints(r#"["********", "\u002a*****\u002a*"]"#);
}

#[tokio::test]
async fn a_compressed_answer_is_masked_and_an_unknown_encoding_withheld() {
    let (mock, sandbox) = logged_in().await;
    mock.on("/mcp/gzip", |_| ([("content-encoding", "gzip")], COMPRESSED));
    mock.on("/mcp/odd", |_| ([("content-encoding", "rot13")], "npprff-1"));
    assert_eq!(
        sandbox.run(&["request", &mock.url("/mcp/gzip")]).await.success().stdout,
        "was ********"
    );
    assert_eq!(
        sandbox.run(&["request", &mock.url("/mcp/odd")]).await.exits(1).says("encoding").stdout,
        ""
    );
}

#[tokio::test]
async fn a_stream_flows_at_once_and_is_masked_across_chunks() {
    let (mock, sandbox) = logged_in().await;
    let feed = stream_at(&mock, "/mcp/stream");
    let mut body = get(&sandbox.client(), &mock.url("/mcp/stream")).await.unwrap().into_body();
    for (sent, received) in [
        ("one\n\n", "one\n\n"),
        ("two acce", "two "),
        ("ss-1 acc", "******** "),
        ("ount", "account"),
    ] {
        feed.send(sent.into()).await.unwrap();
        assert_eq!(within("a chunk", body.chunk()).await.unwrap().unwrap(), received);
    }
}

#[tokio::test]
async fn a_logout_cuts_a_stream_and_a_new_login_does_not() {
    let (mock, sandbox) = logged_in().await;
    let feed = stream_at(&mock, "/mcp/stream");
    let mut body = get(&sandbox.client(), &mock.url("/mcp/stream")).await.unwrap().into_body();
    sandbox.login(&["work"]).await.success();
    feed.send("still here\n".into()).await.unwrap();
    assert_eq!(body.chunk().await.unwrap().unwrap(), "still here\n");
    sandbox.run(&["logout", "work"]).await.success();
    assert!(matches!(within("the cut", body.chunk()).await, Err(Error::Interrupted)));
    within("the server's end to close", feed.closed()).await;
}

#[tokio::test]
async fn a_caller_that_does_not_read_holds_the_server_back() {
    let (mock, sandbox) = logged_in().await;
    let feed = stream_at(&mock, "/mcp/stream");
    let mut body = get(&sandbox.client(), &mock.url("/mcp/stream")).await.unwrap().into_body();
    let megabyte = Bytes::from(vec![b'x'; 1 << 20]);
    let mut sent = 0;
    // A stall has no event of its own. A slow machine only makes the count lower.
    while feed.send_timeout(megabyte.clone(), Duration::from_millis(300)).await.is_ok() {
        sent += 1;
        assert!(sent < 100, "the daemon buffers without bound");
    }
    drop(feed);
    let mut received = 0;
    while let Some(chunk) = body.chunk().await.unwrap() {
        received += chunk.len();
    }
    assert_eq!(received, sent << 20);
}

#[tokio::test]
async fn the_token_gets_out_in_no_error_and_no_transfer_coding() {
    let (mock, sandbox) = logged_in().await;
    let challenge = r#"Bearer error="insufficient_scope", scope="access-1""#;
    mock.on("/mcp/scope", move |_| {
        (http::StatusCode::FORBIDDEN, [("www-authenticate", challenge)])
    });
    mock.on("/mcp/hop", |_| axum::response::Redirect::temporary("/mcp/access-1"));
    mock.on("/mcp/access-1", |_| broker_tests::hang_up());
    mock.on("/mcp/coded", |_| {
        let chunks = futures_util::stream::iter([std::io::Result::Ok(COMPRESSED)]);
        ([("transfer-encoding", "gzip, chunked")], axum::body::Body::from_stream(chunks))
    });
    for path in ["/mcp/scope", "/mcp/hop", "/mcp/coded"] {
        let error = get(&sandbox.client(), &mock.url(path)).await.unwrap_err();
        assert!(!format!("{error:?}").contains("access-1"), "{error}");
    }
    assert!(sandbox.grant("work").await.wanted_scopes.is_empty());
}
