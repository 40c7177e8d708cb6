//! Where a credential goes, and when a request is sent again.

use axum::response::IntoResponse;
use broker_client::{ErrorCode, Via};
use broker_tests::{Mock, Sandbox, free_port, hang_up};
use http::{Request, StatusCode};

use crate::support::{get, logged_in, post, stream_at};

fn credentials(mock: &Mock, route: &str) -> Vec<Option<String>> {
    mock.requests(route)
        .iter()
        .map(|seen| seen.header("authorization").map(str::to_owned))
        .collect()
}

fn bearer(number: u32) -> Option<String> {
    Some(format!("Bearer access-{number}"))
}

#[tokio::test]
async fn request_takes_curls_flags() {
    let (mock, sandbox) = logged_in().await;
    mock.on("PUT /mcp/rows", |_| (StatusCode::CREATED, [("x-answer", "yes")], "done"));
    let file = sandbox.write("rows.csv", "a,b\r\n");
    let (url, data) = (mock.url("/mcp/rows?v=1"), format!("@{file}"));
    let output =
        sandbox.run(&["request", "-i", "-X", "put", "-H", "X-Ask:  1", "-d", &data, &url]).await;
    output
        .success()
        .prints("HTTP/1.1 201 Created\r\n")
        .prints("x-answer: yes\r\n")
        .prints("\r\n\r\ndone");
    let seen = &mock.requests("PUT /mcp/rows")[0];
    assert_eq!(
        (seen.header("x-ask"), &*seen.query, &*seen.body),
        (Some("1"), "v=1", &b"a,b\r\n"[..])
    );
    assert_eq!(credentials(&mock, "/mcp/rows"), [bearer(1)]);
    assert!(seen.header("user-agent").is_some() && seen.header("broker-url").is_none());
    sandbox.run(&["request", &mock.url("/mcp/missing")]).await.exits(1).says("404");
}

#[tokio::test]
async fn the_longest_covering_resource_is_used_and_no_other_account() {
    let (mock, sandbox) = logged_in().await;
    sandbox.login(&[&mock.url("/mcp/deep"), "--name", "deep"]).await.success();
    sandbox.login(&[&mock.url("/other"), "--account", "second"]).await.success();
    mock.on("*", |_| "ok");
    for path in ["/mcp/deep/x", "/mcp/deeper", "/mcpx"] {
        sandbox.run(&["request", &mock.url(path)]).await.success();
    }
    assert_eq!(credentials(&mock, "/mcp/deep/x"), [bearer(2)]);
    assert_eq!(credentials(&mock, "/mcp/deeper"), [bearer(1)]);
    assert_eq!(credentials(&mock, "/mcpx"), [None]);
    sandbox.run(&["request", &mock.url("/other/x")]).await.exits(3).says("second");
    assert!(mock.requests("/other/x").is_empty());
}

#[tokio::test]
async fn a_named_grant_goes_to_no_url_that_it_does_not_cover() {
    let ((mock, sandbox), other) = (logged_in().await, Mock::start());
    let before = mock.requests("*").len();
    for url in [
        other.url("/mcp"),
        mock.url("/mcpx"),
        mock.url("/mcp/../admin"),
        mock.url("/mcp/..%2fadmin"),
    ] {
        let error = get(&sandbox.client(), &url).await.unwrap_err();
        assert_eq!(
            (error.code(), error.outcome_unknown()),
            (Some(ErrorCode::Forbidden), false),
            "{url}"
        );
    }
    assert_eq!((mock.requests("*").len(), other.requests("*").len()), (before, 0));
}

#[tokio::test]
async fn a_callers_own_credential_or_host_is_refused() {
    let (mock, sandbox) = logged_in().await;
    let url = mock.url("/mcp/x");
    for header in [
        "Authorization: Basic eA==",
        "Proxy-Authorization: Basic eA==",
        "Host: other.example",
        "Broker-Target: x",
    ] {
        sandbox.run(&["request", "-H", header, &url]).await.exits(2).says("header");
    }
    sandbox.run(&["request", &url.replace("//", "//me:pw@")]).await.exits(2).says("password");
    #[cfg(unix)]
    for (name, value) in
        [("host", "other.example".into()), ("broker-url", url.replace("//", "//me:pw@"))]
    {
        let request = Request::get("/v1/send/work").header(name, value);
        assert_eq!(crate::support::raw(&sandbox.broker_home().socket(), request, "").await.0, 400);
    }
    assert!(mock.requests("/mcp/x").is_empty());
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_the_grant() {
    let ((mock, sandbox), other) = (logged_in().await, Mock::start());
    mock.on("/mcp/new", |seen| seen.body.clone());
    for (path, status, location) in [
        ("/mcp/a", 307, mock.url("/mcp/new")),
        ("/mcp/b", 307, mock.url("/out")),
        ("/mcp/c", 307, other.url("/mcp")),
        ("/mcp/d", 302, mock.url("/mcp/new")),
    ] {
        mock.on(path, move |_| {
            (StatusCode::from_u16(status).unwrap(), [("location", location.clone())])
        });
    }
    for (path, status) in [("/mcp/a", 200), ("/mcp/b", 307), ("/mcp/c", 307), ("/mcp/d", 302)] {
        assert_eq!(
            post(&sandbox.client(), &mock.url(path)).await.unwrap().status(),
            status,
            "{path}"
        );
    }
    assert_eq!(credentials(&mock, "/mcp/new"), [bearer(1)]);
    assert_eq!(mock.requests("/mcp/new")[0].body, "payload");
    assert!(mock.requests("/out").is_empty() && other.requests("*").is_empty());
}

#[tokio::test]
async fn a_401_costs_one_refresh_and_one_retry() {
    let (mock, sandbox) = logged_in().await;
    mock.on("/mcp/picky", |seen| match seen.header("authorization") {
        Some("Bearer access-1") => StatusCode::UNAUTHORIZED.into_response(),
        _ => seen.body.clone().into_response(),
    });
    sandbox
        .run(&["request", "-d", "payload", &mock.url("/mcp/picky")])
        .await
        .success()
        .prints("payload");
    assert_eq!(credentials(&mock, "/mcp/picky"), [bearer(1), bearer(2)]);

    mock.on("/mcp/never", |_| StatusCode::UNAUTHORIZED);
    sandbox.run(&["request", &mock.url("/mcp/never")]).await.exits(1).says("and then a new one");
    assert_eq!(credentials(&mock, "/mcp/never"), [bearer(2), bearer(3)]);
    for _ in 0..25 {
        post(&sandbox.client(), &mock.url("/mcp/never")).await.unwrap_err();
    }
    assert_eq!(
        sandbox.token("work").await,
        "access-3",
        "one bad path must not use up the refreshes"
    );

    mock.on("/mcp", |_| StatusCode::UNAUTHORIZED);
    sandbox.run(&["request", &mock.url("/mcp/never")]).await.exits(1).says("and then a new one");
    assert_eq!(sandbox.token("work").await, "access-5");
}

#[tokio::test]
async fn only_the_resource_itself_can_end_a_login_that_cannot_be_renewed() {
    let (mock, sandbox) = (Mock::oauth(), Sandbox::new());
    mock.json("/token", serde_json::json!({"access_token": "the-only-one"}));
    sandbox.login(&[&mock.url("/mcp"), "--name", "work"]).await.success();
    mock.on("/mcp/never", |_| StatusCode::UNAUTHORIZED);
    sandbox.run(&["request", &mock.url("/mcp/never")]).await.exits(1).says("refused the token");
    assert_eq!(sandbox.token("work").await, "the-only-one");
    mock.on("/mcp", |_| StatusCode::UNAUTHORIZED);
    sandbox.run(&["request", &mock.url("/mcp/never")]).await.exits(3);
}

#[tokio::test]
async fn a_daemon_that_dies_during_a_request_leaves_its_outcome_unknown() {
    let (mock, sandbox) = logged_in().await;
    mock.on_async("/mcp/slow", |_| std::future::pending::<()>());
    let request = sandbox.spawn(&["request", "-d", "once", &mock.url("/mcp/slow")]);
    broker_tests::eventually("the request", async || !mock.requests("/mcp/slow").is_empty()).await;
    sandbox.kill_daemon().await;
    request.finish().await.exits(1).says("check whether the server acted");
    assert_eq!(mock.requests("/mcp/slow").len(), 1);
}

#[tokio::test]
async fn errors_tell_not_sent_from_unknown_and_nothing_else_is_resent() {
    let (mock, sandbox) = logged_in().await;
    let client = sandbox.client();
    mock.on("/mcp/drop", |_| hang_up());
    mock.on("/mcp/fail", |_| {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            [("broker-error", "1")],
            r#"{"error":{"code":"login_required","message":"x"}}"#,
        )
    });
    assert!(post(&client, &mock.url("/mcp/drop")).await.unwrap_err().outcome_unknown());
    let response =
        post(&client, &mock.url("/mcp/fail")).await.expect("a server cannot speak as the broker");
    assert_eq!(response.status(), 503);
    assert_eq!((mock.requests("/mcp/drop").len(), mock.requests("/mcp/fail").len()), (1, 1));

    let closed =
        Request::post(format!("http://127.0.0.1:{}/", free_port())).body("payload".into()).unwrap();
    let error = client.send(Via::default(), closed).await.unwrap_err();
    assert!(
        !error.outcome_unknown() && error.is_temporary() && error.to_string().contains("not sent"),
        "{error}"
    );
}

#[tokio::test]
async fn a_403_for_a_scope_asks_for_a_login_and_leaves_others_working() {
    let (mock, sandbox) = logged_in().await;
    mock.on("/mcp/admin", |_| {
        (
            StatusCode::FORBIDDEN,
            [("www-authenticate", r#"Bearer error="insufficient_scope", scope="admin""#)],
        )
    });
    sandbox
        .run(&["request", &mock.url("/mcp/admin")])
        .await
        .exits(3)
        .says("admin")
        .says("brokerctl login work");
    assert_eq!(sandbox.grant("work").await.wanted_scopes, ["admin"]);
    sandbox.run(&["request", &mock.url("/mcp")]).await.success();
}

#[tokio::test]
async fn a_server_that_wants_a_login_nobody_made_says_so() {
    let (mock, sandbox) = (Mock::oauth(), Sandbox::new());
    sandbox
        .run(&["request", &mock.url("/mcp")])
        .await
        .exits(3)
        .says(&format!("brokerctl login {}", mock.url("/mcp")));
    sandbox
        .run(&["request", "-H", "Authorization: Bearer my-key", &mock.url("/mcp")])
        .await
        .success();
}

#[tokio::test]
async fn an_announced_endpoint_is_covered_while_its_stream_is_open() {
    let (mock, sandbox) = logged_in().await;
    let (client, endpoint) = (sandbox.client(), mock.url("/messages?s=1"));
    mock.on("/messages", |_| StatusCode::ACCEPTED);
    assert_eq!(post(&client, &endpoint).await.unwrap_err().code(), Some(ErrorCode::Forbidden));

    let feed = stream_at(&mock, "GET /mcp");
    let mut stream = get(&client, &mock.url("/mcp")).await.unwrap().into_body();
    feed.send("event: endpoint\ndata: /messages?s=1\n\n".into()).await.unwrap();
    stream.chunk().await.unwrap();
    assert_eq!(post(&client, &endpoint).await.unwrap().status(), 202);
    drop(feed);
    assert_eq!(stream.chunk().await.unwrap(), None);
    assert_eq!(post(&client, &endpoint).await.unwrap_err().code(), Some(ErrorCode::Forbidden));
    assert_eq!(credentials(&mock, "/messages"), [bearer(1)]);
}

#[tokio::test]
async fn a_body_may_be_64_mib_and_no_more() {
    let (mock, sandbox) = logged_in().await;
    mock.on("/mcp/upload", |seen| seen.body.len().to_string());
    let upload = async |bytes| {
        sandbox
            .client()
            .send(
                "work",
                Request::post(mock.url("/mcp/upload")).body(vec![b'x'; bytes].into()).unwrap(),
            )
            .await
    };
    assert_eq!(
        upload(64 << 20).await.unwrap().into_body().chunk().await.unwrap().unwrap(),
        "67108864"
    );
    assert_eq!(upload((64 << 20) + 1).await.unwrap_err().code(), Some(ErrorCode::TooLarge));
}

#[tokio::test]
async fn a_target_in_canonical_form_calls_the_url_of_its_login() {
    let (mock, sandbox) = (Mock::oauth(), Sandbox::new());
    sandbox.login(&[&mock.url("/mcp/")]).await.success();
    sandbox.client().send(mock.url("/mcp"), Request::default()).await.unwrap();
    assert_eq!(credentials(&mock, "/mcp/").last(), Some(&bearer(1)));
}

#[tokio::test]
async fn a_scoped_operation_by_name_calls_the_url_of_its_login_too() {
    let (mock, sandbox) = (Mock::oauth(), Sandbox::new());
    sandbox.login(&[&mock.url("/mcp/"), "--name", "work"]).await.success();
    let _not_mcp = broker_client::rmcp::Scoped::new(&sandbox.client(), "work").list_tools().await;
    assert_eq!(credentials(&mock, "/mcp/").last(), Some(&bearer(1)));
}

#[tokio::test]
async fn a_refused_dpop_proof_costs_no_refresh() {
    let (mock, sandbox) = logged_in().await;
    let challenge = [("www-authenticate", r#"DPoP error="invalid_dpop_proof""#)];
    mock.on("/mcp", move |_| (StatusCode::UNAUTHORIZED, challenge));
    assert_eq!(get(&sandbox.client(), &mock.url("/mcp")).await.unwrap().status(), 401);
    assert_eq!(sandbox.token("work").await, "access-1");
}
