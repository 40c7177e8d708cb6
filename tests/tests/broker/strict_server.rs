//! The other tests prove something only if the strict server refuses what it says it refuses.

use std::time::Duration;

use broker_tests::strict::{Direct, Knobs, Registration, Step, When};
use broker_tests::{Strict, eventually, http_client};
use futures_util::future::join_all;
use http::Method;
use rmcp::model::ProtocolVersion;
use serde_json::{Value, json};

async fn start(knobs: Knobs) -> (Strict, Direct) {
    let server = Strict::with(knobs);
    let client = Direct::register(&server).await;
    (server, client)
}

fn access(tokens: &Value) -> &str {
    tokens["access_token"].as_str().unwrap()
}

fn mcp(url: &str, token: &str, method: &str, params: Value) -> reqwest::RequestBuilder {
    let request = http_client()
        .post(url)
        .bearer_auth(token)
        .header("accept", "application/json, text/event-stream");
    request.json(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
}

#[tokio::test]
async fn authorization_needs_a_resource_s256_and_a_registered_callback() {
    let (server, client) = start(Knobs::default()).await;
    assert_eq!(client.authorize(&[]).await["iss"], server.issuer());
    for (change, error) in [
        (("resource", ""), "invalid_target"),
        (("resource", &*format!("{}/", server.resource())), "invalid_target"),
        (("code_challenge", ""), "invalid_request"),
        (("code_challenge_method", "plain"), "invalid_request"),
        (("scope", "offline_access"), "invalid_scope"),
        (("response_type", "token"), "unsupported_response_type"),
    ] {
        assert_eq!(client.authorize(&[change]).await["error"], error, "{change:?}");
    }
    for change in [("client_id", "unknown"), ("redirect_uri", "http://127.0.0.1:2/callback")] {
        assert_eq!(client.authorize(&[change]).await, json!({}), "{change:?}");
    }
}

#[tokio::test]
async fn a_code_works_once_and_only_as_it_was_asked_for() {
    let (server, client) = start(Knobs::default()).await;
    let other = Direct::register(&server).await;
    for (change, error) in [
        (("resource", ""), "invalid_target"),
        (("resource", &*server.connection(1)), "invalid_target"),
        (("code_verifier", "wrong"), "invalid_grant"),
        (("redirect_uri", "http://127.0.0.1:2/callback"), "invalid_grant"),
        (("client_id", &*other.client_id), "invalid_grant"),
        (("client_secret", "unasked"), "invalid_client"),
    ] {
        let callback = client.authorize(&[]).await;
        assert_eq!(client.exchange(&callback, &[change]).await["error"], error, "{change:?}");
    }
    let callback = client.authorize(&[]).await;
    assert!(server.accepts(access(&client.exchange(&callback, &[]).await)));
    assert_eq!(client.exchange(&callback, &[]).await["error"], "invalid_grant");
}

#[tokio::test]
async fn a_refresh_kills_the_old_pair_and_a_replay_kills_the_family() {
    let (server, client) = start(Knobs::default()).await;
    let first = client.log_in().await;
    assert_eq!(client.refresh(&first, &[("resource", "")]).await["error"], "invalid_target");
    assert_eq!(client.refresh(&first, &[("scope", "mcp:admin")]).await["error"], "invalid_scope");
    let second = client.refresh(&first, &[("scope", "mcp:read")]).await;
    assert_eq!(second["scope"], "mcp:read");
    assert!(server.accepts(access(&second)) && !server.accepts(access(&first)));

    assert_eq!(client.refresh(&first, &[]).await["error"], "invalid_grant");
    assert!(!server.accepts(access(&second)));
    assert_eq!(client.refresh(&second, &[]).await["error"], "invalid_grant");
    assert_eq!((server.counts().replays, server.counts().logins_lost), (1, 1));
}

#[tokio::test]
async fn simultaneous_use_is_a_replay_too() {
    let (server, client) =
        start(Knobs { delay: Duration::from_millis(50), ..Knobs::default() }).await;
    let tokens = client.log_in().await;
    join_all([client.refresh(&tokens, &[]), client.refresh(&tokens, &[])]).await;
    assert_eq!((server.counts().refreshes, server.counts().logins_lost), (1, 1));
}

#[tokio::test]
async fn grace_covers_only_the_last_spent_token() {
    let (server, client) =
        start(Knobs { grace: Duration::from_secs(600), ..Knobs::default() }).await;
    let first = client.log_in().await;
    server.set(|knobs| knobs.drop_answers = 1);
    assert_eq!(client.refresh(&first, &[]).await, json!({ "status": null }));
    let second = client.refresh(&first, &[]).await;
    assert!(server.accepts(access(&client.refresh(&second, &[]).await)));
    assert_eq!(client.refresh(&first, &[]).await["error"], "invalid_grant");
}

#[tokio::test]
async fn a_gate_loses_a_request_unspent_or_an_answer_spent() {
    let (server, client) = start(Knobs::default()).await;
    let tokens = client.log_in().await;
    for (when, refreshes) in [(When::Before, 0), (When::After, 1)] {
        let gate = server.hold(Step::Refresh, when);
        let (answer, ()) = tokio::join!(client.refresh(&tokens, &[]), async {
            gate.reached().await;
            gate.lose();
        });
        assert_eq!((answer, server.counts().refreshes), (json!({ "status": null }), refreshes));
    }
}

#[tokio::test]
async fn revocation_widening_and_time_end_tokens() {
    let (server, client) = start(Knobs::default()).await;
    let (revoked, widened) = (client.log_in().await, client.log_in().await);
    assert_eq!(client.revoke("unknown").await["status"], 200);
    assert_eq!(client.revoke(revoked["refresh_token"].as_str().unwrap()).await["status"], 200);
    assert!(!server.accepts(access(&revoked)) && server.accepts(access(&widened)));
    server.widen(&server.resource());
    assert_eq!(client.refresh(&widened, &[]).await["error"], "invalid_grant");

    server.set(|knobs| knobs.lifetime = 1);
    let brief = client.log_in().await;
    eventually("the token's end", async || !server.accepts(access(&brief))).await;
}

#[tokio::test]
async fn each_mode_refuses_its_callbacks() {
    let listed = || Knobs {
        registration: Registration::Only("https://app.example/cb".into()),
        ..Knobs::default()
    };
    let production = || Knobs { production: true, ..Knobs::default() };
    for (knobs, callback, accepted) in [
        (Knobs { registration: Registration::Off, ..Knobs::default() }, Direct::CALLBACK, false),
        (listed(), Direct::CALLBACK, false),
        (listed(), "https://app.example/cb", true),
        (production(), Direct::CALLBACK, false),
        (production(), "https://app.example/cb", true),
        (Knobs::second_server(), "http://localhost:1/callback", false),
    ] {
        let answer = Direct::try_register(&Strict::with(knobs), callback).await;
        assert_eq!(answer["client_id"].is_string(), accepted, "{callback}: {answer}");
    }
}

#[tokio::test]
async fn the_second_server_ignores_the_port_and_wants_a_user_agent() {
    let (server, client) = start(Knobs::second_server()).await;
    assert!(
        client.authorize(&[("redirect_uri", "http://127.0.0.1:2/callback")]).await["code"]
            .is_string()
    );
    let nameless = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    assert_eq!(nameless.post(server.resource()).send().await.unwrap().status(), 403);
}

#[tokio::test]
async fn a_confidential_client_must_use_basic() {
    let (server, mut client) = start(Knobs::default()).await;
    server.add_client("app", Some("secret"), Direct::CALLBACK);
    client.client_id = "app".into();
    let callback = client.authorize(&[]).await;
    for secret in ["", "secret"] {
        assert_eq!(
            client.exchange(&callback, &[("client_secret", secret)]).await["error"],
            "invalid_client"
        );
    }
}

#[tokio::test]
async fn rate_limits_are_5_20_and_30() {
    let (server, client) = start(Knobs { rate_limits: true, ..Knobs::default() }).await;
    join_all((0..5).map(|_| Direct::try_register(&server, Direct::CALLBACK))).await;
    join_all((0..21).map(|_| client.authorize(&[]))).await;
    let answers = join_all((0..31).map(|_| client.revoke("unknown"))).await;
    assert_eq!(answers.iter().filter(|answer| answer["status"] == 429).count(), 1);
    let counts = server.counts();
    assert_eq!((counts.registrations, counts.authorizations, counts.rate_limited), (5, 20, 3));
}

#[tokio::test]
async fn mcp_takes_a_token_only_in_the_header_and_at_its_own_connection() {
    let (server, client) = start(Knobs::default()).await;
    let (url, tokens) = (server.resource(), client.log_in().await);
    let echo = |url: &str| {
        mcp(
            url,
            access(&tokens),
            "tools/call",
            json!({ "name": "echo", "arguments": { "text": "hi" } }),
        )
    };
    let answer = echo(&url).send().await.unwrap();
    assert!(!answer.headers().contains_key("mcp-session-id"));
    assert_eq!(answer.json::<Value>().await.unwrap()["result"]["content"][0]["text"], "hi");

    assert_eq!(echo(&server.connection(1)).send().await.unwrap().status(), 401);
    let in_query = http_client().post(&url).query(&[("access_token", access(&tokens))]);
    assert_eq!(in_query.send().await.unwrap().status(), 401);
    for method in [Method::GET, Method::DELETE] {
        let request = http_client().request(method, &url).bearer_auth(access(&tokens));
        assert_eq!(request.send().await.unwrap().status(), 405);
    }
}

#[tokio::test]
async fn mcp_speaks_only_the_chosen_revisions() {
    let (server, client) = start(Knobs::default()).await;
    let (url, tokens) = (server.resource(), client.log_in().await);
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "t", "version": "1" } });
    let meta = json!({ "_meta": {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    } });
    for revision in Knobs::default().revisions {
        server.set(|knobs| knobs.revisions = vec![revision.clone()]);
        let old = mcp(&url, access(&tokens), "initialize", hello.clone()).send().await.unwrap();
        let new = mcp(&url, access(&tokens), "tools/list", meta.clone())
            .header("mcp-protocol-version", "2026-07-28")
            .header("mcp-method", "tools/list");
        let (old, new) = (old.json::<Value>().await.unwrap(), new.send().await.unwrap().status());
        if revision == ProtocolVersion::V_2026_07_28 {
            assert_eq!(old["error"]["data"]["supported"], json!([revision]), "{old}");
            assert_eq!(new, 200);
        } else {
            assert_eq!(old["result"]["protocolVersion"], revision.as_str());
            assert_eq!(new, 400);
        }
    }
}
