//! Operations that each have their own lease and session.

use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Redirect, Response};
use broker_client::ErrorCode;
use broker_client::rmcp::{Scoped, ScopedError};
use broker_tests::strict::{Knobs, Step, When};
use broker_tests::{Sandbox, hang_up, within};
use http::{HeaderValue, StatusCode};
use serde_json::json;

use crate::fake::{Fake, as_events, content, refusal, reply};
use crate::strict::{REVISIONS, TOOLS, echo_call, logged_in, speaking};

async fn start() -> (Fake, Sandbox, Scoped) {
    let fake = Fake::with_sessions();
    let sandbox = fake.logged_in().await;
    let scoped = Scoped::new(&sandbox.client(), "fake");
    (fake, sandbox, scoped)
}

#[track_caller]
fn assert_not_sent<T: std::fmt::Debug>(outcome: Result<T, ScopedError>, code: ErrorCode) {
    assert!(
        matches!(&outcome, Err(ScopedError::NotSent(error)) if error.code() == Some(code)),
        "{outcome:?}"
    );
}

#[track_caller]
fn assert_unknown<T: std::fmt::Debug>(outcome: Result<T, ScopedError>) {
    assert!(matches!(outcome, Err(ScopedError::OutcomeUnknown)), "{outcome:?}");
}

#[tokio::test]
async fn it_lists_and_calls_in_each_revision() {
    for revision in &REVISIONS {
        let (server, sandbox) = logged_in(speaking(revision)).await;
        let scoped = Scoped::new(&sandbox.client(), server.resource());
        assert_eq!(scoped.list_tools().await.unwrap().len(), TOOLS.len());
        let result = scoped.call_tool(echo_call("hello")).await.unwrap();
        assert_eq!(result.content[0].as_text().unwrap().text, "hello");
        sandbox.run(&["logout", "strict"]).await.success();
        assert_not_sent(scoped.list_tools().await, ErrorCode::LoginRequired);
    }
}

#[tokio::test]
async fn each_operation_opens_and_ends_its_own_session() {
    let (fake, _sandbox, scoped) = start().await;
    let scoped =
        scoped.header("x-tenant".parse().unwrap(), HeaderValue::from_static("blue")).unwrap();
    for _ in 0..2 {
        scoped.call_tool(echo_call("a")).await.unwrap();
    }
    let [first, second] = &fake.seen("tools/call")[..] else { panic!("not two calls") };
    assert_ne!(first.header("mcp-session-id"), second.header("mcp-session-id"));
    assert_eq!(fake.sees("DELETE").await.header("mcp-session-id"), second.header("mcp-session-id"));
    assert_eq!(second.header("x-tenant"), Some("blue"));
    assert_eq!(second.header("authorization"), Some("Bearer access-1"));
}

#[tokio::test]
async fn a_logout_during_the_handshake_stops_the_next_request() {
    let (server, sandbox) = logged_in(Knobs::default()).await;
    let scoped = Scoped::new(&sandbox.client(), "strict");
    let gate = server.hold(Step::Call, When::After);
    let log_out = async {
        gate.reached().await;
        sandbox.run(&["logout", "strict"]).await.success();
        let before = server.counts().requests;
        gate.open();
        before
    };
    let (outcome, before) = tokio::join!(scoped.call_tool(echo_call("a")), log_out);
    assert!(matches!(outcome, Err(ScopedError::NotSent(_))), "{outcome:?}");
    assert_eq!(server.counts().requests, before);
}

#[tokio::test]
async fn a_logout_or_new_login_withholds_the_result_and_a_rotation_does_not() {
    let (fake, sandbox, scoped) = start().await;
    let mut calls = fake.streams("tools/call");
    let mut call_during = async |args: &[&str]| {
        let meanwhile = async {
            let feed = calls.next().await;
            match args {
                ["login", target] => sandbox.login(&[target]).await.success(),
                _ => sandbox.run_with_input(args, "access-1").await.success(),
            };
            feed.finish("done");
        };
        tokio::join!(scoped.call_tool(echo_call("a")), meanwhile).0
    };
    call_during(&["token", "fake", "--rejected"]).await.unwrap();
    assert_unknown(call_during(&["login", "fake"]).await);
    assert_unknown(call_during(&["logout", "fake"]).await);
}

#[tokio::test]
async fn nothing_is_redirected_resumed_or_sent_again() {
    let (fake, _sandbox, scoped) = start().await;
    let gets = fake.seen("GET").len();
    let failures: [fn() -> Response; 6] = [
        || Redirect::temporary("/mcp/moved").into_response(),
        || StatusCode::NOT_FOUND.into_response(),
        || (StatusCode::INTERNAL_SERVER_ERROR, "access-1").into_response(),
        || "not JSON".into_response(),
        || as_events("id: 1\nretry: 1\ndata:\n\n"),
        hang_up,
    ];
    for (index, failure) in failures.into_iter().enumerate() {
        fake.on("tools/call", move |_| failure());
        let patient = scoped.clone().timeout(Duration::from_secs(300)).unwrap();
        assert_unknown(within("the call", patient.call_tool(echo_call("a"))).await);
        assert_eq!(fake.seen("tools/call").len(), index + 1);
    }
    assert!(fake.mock.requests("/mcp/moved").is_empty());
    assert_eq!(fake.seen("GET").len(), gets);
}

#[tokio::test]
async fn a_refused_token_is_not_retried_and_is_replaced_for_the_next_operation() {
    let (fake, _sandbox, scoped) = start().await;
    fake.on("tools/call", |seen| match seen.header("authorization") {
        Some("Bearer access-1") => StatusCode::UNAUTHORIZED.into_response(),
        _ => Json(reply(seen, content("done"))).into_response(),
    });
    assert_not_sent(scoped.call_tool(echo_call("a")).await, ErrorCode::Unavailable);
    assert_eq!(fake.seen("tools/call").len(), 1);
    scoped.call_tool(echo_call("a")).await.unwrap();
}

#[tokio::test]
async fn the_bearer_is_masked_in_results_and_errors() {
    let (fake, _sandbox, scoped) = start().await;
    for as_stream in [false, true] {
        fake.on("tools/call", move |seen| {
            let mut result = content("Bearer access-1");
            result["structuredContent"] = json!({ "access-1": ["escaped"] });
            let text = reply(seen, result).to_string().replace("escaped", r"\u0061ccess-1");
            if as_stream { as_events(format!("data: {text}\n\n")) } else { text.into_response() }
        });
        let result = scoped.call_tool(echo_call("a")).await.unwrap();
        assert_eq!(result.content[0].as_text().unwrap().text, "Bearer [masked]");
        assert_eq!(result.structured_content, Some(json!({ "[masked]": ["[masked]"] })));
    }
    fake.on("tools/call", |seen| Json(refusal(seen, -32602, "bad access-1")));
    let outcome = scoped.call_tool(echo_call("a")).await;
    assert!(
        matches!(&outcome, Err(ScopedError::Refused(error)) if error.message == "bad [masked]")
    );
}

#[tokio::test]
async fn a_time_out_or_a_drop_closes_the_connection() {
    let (fake, _sandbox, scoped) = start().await;
    let mut calls = fake.streams("tools/call");
    let deletes = fake.seen("DELETE").len();
    let feed = tokio::select! {
        outcome = scoped.call_tool(echo_call("a")) => panic!("{outcome:?}"),
        feed = calls.next() => feed,
    };
    feed.closed().await;
    let hasty = scoped.timeout(Duration::from_secs(3)).unwrap();
    let (outcome, feed) = tokio::join!(hasty.call_tool(echo_call("a")), calls.next());
    assert_unknown(outcome);
    feed.closed().await;
    assert_eq!(fake.seen("DELETE").len(), deletes, "the bearer was used after its operation");
}

#[tokio::test]
async fn settings_refuse_credentials_sessions_and_bad_deadlines() {
    let scoped = Scoped::new(&Sandbox::new().client(), "any");
    for name in ["Authorization", "proxy-authorization", "Cookie", "Mcp-Session-Id", "Host", "DPoP"]
    {
        let refused = scoped.clone().header(name.parse().unwrap(), HeaderValue::from_static("a"));
        assert_eq!(refused.unwrap_err().code(), Some(ErrorCode::BadRequest), "{name}");
    }
    for seconds in [0, 301] {
        scoped.clone().timeout(Duration::from_secs(seconds)).unwrap_err();
    }
}
