use broker_tests::{Mock, Sandbox, Strict, free_port};
use serde_json::{Value, json};

use crate::{logged_in, read, read_json, start_entry};

const CURSOR: &str = ".cursor/mcp.json";

fn write_servers(sandbox: &Sandbox, servers: Value) -> String {
    let text = json!({"mcpServers": servers}).to_string();
    sandbox.write(CURSOR, &text);
    text
}

fn servers(sandbox: &Sandbox) -> Value {
    read_json(sandbox, CURSOR)["mcpServers"].take()
}

fn mcp_remote(url: &str, flags: &[&str]) -> Value {
    json!({"command": "npx", "args": ([&["-y", "mcp-remote@latest", url], flags].concat())})
}

#[tokio::test]
async fn every_host_s_entry_for_a_server_comes_to_share_one_login() {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    let url = server.resource();
    let mut proxied = mcp_remote(&url, &["3334", "--header", "X-Team:${TEAM}", "--debug"]);
    proxied["env"] = json!({"TEAM": "blue"});
    write_servers(&sandbox, json!({"a": proxied, "local": {"command": "npx", "args": ["tool"]}}));
    let native = json!({"type": "http", "url": url, "headers": {"X-Team": "red"}});
    let project = json!({"projects": {"/src/app": {"mcpServers": {"b": native}}}});
    sandbox.write(".claude.json", project.to_string());
    let codex = format!("[mcp_servers.c]\n# mine\nurl = '{url}'\ntool_timeout_sec = 90\n");
    sandbox.write(".codex/config.toml", codex);

    sandbox.run_with_input(&["adopt"], "y\ny").await.success().says("Log in now?");

    let cursor = servers(&sandbox);
    assert_eq!(cursor["a"]["args"], json!(["mcp", url, "--header", "X-Team: ${TEAM}"]));
    assert_eq!(cursor["a"]["env"]["TEAM"], "blue");
    assert_eq!(cursor["local"]["command"], "npx");
    let claude = &read_json(&sandbox, ".claude.json")["projects"]["/src/app"]["mcpServers"]["b"];
    assert_eq!(claude["args"], json!(["mcp", url, "--header", "X-Team: ${MCP_HEADER_X_TEAM}"]));
    assert_eq!(claude["env"]["MCP_HEADER_X_TEAM"], "red");
    assert_eq!((&claude["type"], claude.get("url")), (&"stdio".into(), None));
    let codex = read(&sandbox, ".codex/config.toml");
    assert!(codex.contains("# mine\ncommand = "), "{codex}");
    assert!(codex.ends_with("}\ntool_timeout_sec = 90\n"), "{codex}");
    assert_eq!(server.counts().logins, 1);
    assert!(server.accepts(&sandbox.token(&url).await));

    sandbox.run(&["adopt", "--yes", "--login"]).await.success().says("nothing to adopt");
    assert_eq!((servers(&sandbox), server.counts().logins), (cursor, 1));
}

#[tokio::test]
async fn a_trailing_slash_reaches_the_entry_and_the_login() {
    let (sandbox, mock) = (Sandbox::new(), Mock::oauth());
    let challenge = format!(
        "Bearer resource_metadata=\"{}\"",
        mock.url("/.well-known/oauth-protected-resource/mcp")
    );
    mock.on("/mcp/", move |_| {
        (http::StatusCode::UNAUTHORIZED, [("www-authenticate", challenge.clone())])
    });
    write_servers(&sandbox, json!({"a": {"url": mock.url("/mcp/")}}));
    sandbox.run(&["adopt", "--yes", "--login"]).await.success();
    assert_eq!(servers(&sandbox)["a"]["args"][1], mock.url("/mcp/"));
    assert!(mock.requests("/mcp").is_empty());
}

#[tokio::test]
async fn no_browser_opens_unless_the_person_asks() {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    let text = write_servers(&sandbox, json!({"a": {"url": server.resource()}}));
    let needed = format!("login will be needed, unless the server is open: {}", server.resource());
    sandbox.run(&["adopt", "--dry-run", "--login"]).await.success().prints("+ a: ").says(&needed);
    assert_eq!((read(&sandbox, CURSOR), server.counts().requests), (text, 0));

    let hint = format!("brokerctl login {}", server.resource());
    sandbox.run_with_input(&["adopt", "--yes"], "y").await.success().says(&hint);
    assert_eq!(servers(&sandbox)["a"]["args"][0], "mcp");
    assert!(sandbox.browser_visits().is_empty());
}

#[tokio::test]
async fn a_server_that_is_open_or_logged_in_to_needs_no_login() {
    let ((server, sandbox), open) = (logged_in().await, Mock::start());
    open.json("/mcp", json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": []}}));
    write_servers(
        &sandbox,
        json!({"a": {"url": server.resource()}, "b": {"url": open.url("/mcp")}}),
    );
    let output = sandbox.run(&["adopt", "--yes", "--login"]).await.success();
    assert!(!output.stderr.contains("login is needed"), "{}", output.stderr);
    assert_eq!(servers(&sandbox)["b"]["args"], json!(["mcp", open.url("/mcp")]));
}

#[tokio::test]
async fn an_entry_with_login_options_moves_only_once_its_login_holds_them() {
    let (server, sandbox, port) = (Strict::start(), Sandbox::new(), free_port().to_string());
    server.add_client("app", Some("hunter2"), &format!("http://localhost:{port}/oauth/callback"));
    let flags = [
        &port,
        "--static-oauth-client-info",
        r#"{"client_id": "app", "client_secret": "hunter2"}"#,
        "--authorize-param",
        "hint=hunter2",
        "--static-oauth-client-metadata",
        r#"{"scope": "mcp:read"}"#,
    ];
    let text = write_servers(&sandbox, json!({"a": mcp_remote(&server.resource(), &flags)}));

    let output = sandbox.run(&["adopt", "--yes"]).await.success().says("adopt --login");
    assert!(!(output.stdout + &output.stderr).contains("hunter2"));
    server.set(|knobs| knobs.deny_consent = true);
    sandbox.run(&["adopt", "--yes", "--login"]).await.exits(1).says("left alone");
    assert_eq!(read(&sandbox, CURSOR), text);

    server.set(|knobs| knobs.deny_consent = false);
    sandbox.run(&["adopt", "--yes", "--login"]).await.success();
    assert_eq!(servers(&sandbox)["a"]["args"], json!(["mcp", server.resource()]));
    assert_eq!(sandbox.grant(&server.resource()).await.scopes, ["mcp:read"]);
    assert_eq!(server.counts().registrations, 0);
}

#[tokio::test]
async fn entries_that_stand_for_other_logins_get_accounts_of_their_own() {
    let (server, sandbox) = logged_in().await;
    let (url, token) = (server.resource(), sandbox.token("work").await);
    let narrow = json!({"url": url, "oauth": {"scopes": ["mcp:read"]}});
    write_servers(&sandbox, json!({"A B": narrow, "first": {"url": url}, "second": {"url": url}}));

    sandbox.run(&["adopt", "--yes", "--login"]).await.success();
    let servers = servers(&sandbox);
    assert_eq!(servers["A B"]["args"], json!(["mcp", url, "--account", "a-b"]));
    assert_eq!(servers["first"]["args"], json!(["mcp", url]));
    assert_eq!(servers["second"]["args"], json!(["mcp", url, "--account", "second"]));
    assert_eq!((sandbox.token("work").await, server.counts().logins), (token, 3));
}

#[tokio::test]
async fn what_cannot_be_carried_over_whole_is_left_alone_with_the_reason() {
    let (sandbox, mock) = (Sandbox::new(), Mock::start());
    let url = &mock.url("/mcp");
    let mut trusting = mcp_remote(url, &[]);
    trusting["env"] = json!({"NODE_EXTRA_CA_CERTS": "/ca.pem"});
    for (entry, reason) in [
        (mcp_remote(url, &["--ignore-tool", "delete*"]), "`--ignore-tool` has no equivalent"),
        (mcp_remote(url, &["--header", "authorization:Bearer hunter2"]), "of its own"),
        (mcp_remote(url, &["--resource"]), "`--resource` cannot be understood"),
        (mcp_remote(url, &["--static-oauth-client-info", r#"{"client_id":"a"}"#]), "callback"),
        (mcp_remote("http://intranet.invalid/mcp", &["--allow-http"]), "plain http"),
        (trusting, "NODE_EXTRA_CA_CERTS"),
        (mcp_remote(url, &["--header", "X-Team:${input:team}"]), "variable"),
        (mcp_remote(url, &["--header", "X-Team:a-${UNSET}"]), "variable"),
        (json!({"command": format!("npx -y mcp-remote {url}?hunter2")}), "unknown way"),
        (json!({"command": {"path": "npx", "args": ["mcp-remote", url]}}), "unknown way"),
        (json!({"command": "mcp-remote", "args": ["--enable-proxy", url]}), "`--enable-proxy`"),
        (json!({"url": url, "headers": {"Authorization": "hunter2"}}), "of its own"),
        (json!({"url": format!("{url}?sig=hunter2")}), "has a query"),
        (json!({"url": url, "env": {"A": "hunter2"}}), "`env`"),
        (json!({"url": url, "headers": {"X-Team": "${input:team}"}}), "variable"),
        (json!({"url": url, "headers": {"Mcp-Session-Id": "1"}}), "`Mcp-Session-Id`"),
        (json!({"url": "${env:URL}"}), "variable"),
        (json!({"url": url, "headersHelper": "mine"}), "`headersHelper`"),
        (json!({"url": url, "type": "ws"}), "`type`"),
        (json!({"url": url, "disabled": true}), "switched off"),
    ] {
        let text = write_servers(&sandbox, json!({"a": entry}));
        let output = sandbox.run(&["adopt", "--yes"]).await.success().says(reason);
        assert!(!output.stderr.contains("hunter2"), "{}", output.stderr);
        assert_eq!(read(&sandbox, CURSOR), text);
    }
}

#[tokio::test]
async fn mcp_remote_is_known_however_it_is_started() {
    let (sandbox, mock) = (Sandbox::new(), Mock::start());
    let url = mock.url("/mcp");
    for (words, adopted) in [
        (&["cmd", "/c", "npx", "-y", "mcp-remote"][..], true),
        (&[r"C:\Program Files\nodejs\npx.cmd", "mcp-remote@0.1.18"], true),
        (&["/usr/local/bin/mcp-remote"], true),
        (&["pnpm", "dlx", "mcp-remote"], true),
        (&["npx", "@someone/mcp-remote"], false),
        (&["docker", "run", "mcp-remote"], false),
    ] {
        let args = [&words[1..], &[&url]].concat();
        write_servers(&sandbox, json!({"a": {"command": words[0], "args": args}}));
        let output = sandbox.run(&["adopt", "--dry-run"]).await.success();
        assert_eq!(output.stdout.contains("+ a: "), adopted, "{words:?}");
    }
}

#[tokio::test]
async fn header_values_reach_the_server_and_no_argument_list() {
    let (sandbox, mock) = (Sandbox::new(), Mock::start());
    mock.json("/mcp", json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": []}}));
    let url = mock.url("/mcp");
    for entry in [
        json!({"url": url, "headers": {"X-Pat": "hunter2", "X_Pat": "hunter3"}}),
        mcp_remote(&url, &["--header", "X-Pat: hunter2", "--header", "X_Pat:hunter3"]),
    ] {
        write_servers(&sandbox, json!({"a": entry}));
        let output = sandbox.run(&["adopt", "--yes"]).await.success().prints("MCP_HEADER_X_PAT=…");
        let entry = &servers(&sandbox)["a"];
        assert!(!format!("{}{}{}", output.stdout, output.stderr, entry["args"]).contains("hunter"));

        let before = mock.requests("POST /mcp").len();
        let mut bridge = start_entry(&sandbox, entry);
        bridge.send(r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#).await;
        bridge.line().await;
        let sent = &mock.requests("POST /mcp")[before];
        assert_eq!([sent.header("x-pat"), sent.header("x_pat")], ["hunter2", "hunter3"].map(Some));
    }
}

#[tokio::test]
async fn other_spellings_of_an_entry_are_adopted() {
    let (sandbox, mock) = (Sandbox::new(), Mock::start());
    let url = mock.url("/mcp");
    let flags_first = ["--debug", "--resource", "https://api.example.com", &url, "3334"];
    for entry in [
        json!({"serverUrl": url}),
        json!({"url": url, "env": {}, "args": [], "source": "custom"}),
        json!({"command": "mcp-remote", "args": flags_first}),
    ] {
        write_servers(&sandbox, json!({"a": entry}));
        let change = sandbox.run(&["adopt", "--dry-run", "--json"]).await.success().json();
        let ends_in_url = change["new"].as_str().unwrap().ends_with(&format!(" mcp {url}"));
        assert!(ends_in_url && change["old"].as_str().unwrap().contains(&url), "{change}");
    }
}
