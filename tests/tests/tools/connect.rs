use std::fs;

use broker_tests::{Mock, Output, Sandbox, binaries};
use serde_json::json;

use crate::{log_in_at, logged_in, read, read_json, start_entry};

const CURSOR: &str = ".cursor/mcp.json";
const URL: &str = "https://mcp.example.com/mcp";

fn config_folder() -> &'static str {
    match std::env::consts::OS {
        "macos" => "Library/Application Support",
        "windows" => "AppData/Roaming",
        _ => ".config",
    }
}

fn names(sandbox: &Sandbox) -> Vec<String> {
    read_json(sandbox, CURSOR)["mcpServers"].as_object().unwrap().keys().cloned().collect()
}

#[tokio::test]
async fn each_installed_host_gets_an_entry_in_its_own_form() {
    let (server, sandbox) = logged_in().await;
    let config = config_folder();
    let zed = if cfg!(windows) { config } else { ".config" };
    let hosts = [
        (".claude.json".to_owned(), "mcpServers", true),
        (format!("{config}/Claude/claude_desktop_config.json"), "mcpServers", false),
        (CURSOR.to_owned(), "mcpServers", false),
        (".gemini/settings.json".to_owned(), "mcpServers", false),
        (format!("{config}/Code/User/mcp.json"), "servers", true),
        (format!("{zed}/zed/settings.json"), "context_servers", false),
    ];
    for (file, ..) in &hosts {
        sandbox.write(file, "{}");
    }
    fs::create_dir(sandbox.home().join(".codex")).unwrap();

    sandbox.run(&["connect", "--yes"]).await.success().prints("+ work: ");

    for (file, key, typed) in &hosts {
        let mut entry = json!({
            "command": binaries().brokerctl,
            "args": ["mcp", server.resource()],
            "env": {"BROKER_HOME": sandbox.broker_home().path()},
        });
        if *typed {
            entry["type"] = "stdio".into();
        }
        assert_eq!(read_json(&sandbox, file), json!({*key: {"work": entry}}), "{file}");
    }
    let codex = read(&sandbox, ".codex/config.toml");
    assert!(codex.starts_with("[mcp_servers.work]\ncommand = "), "{codex}");
    assert!(codex.contains(&format!("args = [\"mcp\", \"{}\"]", server.resource())), "{codex}");

    let files = sandbox.files();
    let again = sandbox.run(&["connect", "--yes"]).await.success().says("Already connected");
    assert_eq!((again.stdout.as_str(), sandbox.files()), ("", files));
}

#[tokio::test]
async fn the_entry_works_in_a_bare_environment() {
    let (_server, sandbox) = logged_in().await;
    sandbox.run(&["connect", "--yes", "--host", "cursor"]).await.success();
    let entry = &read_json(&sandbox, CURSOR)["mcpServers"]["work"];

    let mut bridge = start_entry(&sandbox, entry);
    let client = json!({"name": "t", "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    for (method, params, expected) in
        [("initialize", hello, "serverInfo"), ("tools/list", json!({}), "\"echo\"")]
    {
        let request = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
        bridge.send(&request.to_string()).await;
        let answer = bridge.line().await;
        assert!(answer.contains(expected), "{answer}");
    }
}

#[tokio::test]
async fn only_logins_to_mcp_servers_are_added_unasked() {
    let (sandbox, mock) = (Sandbox::new(), Mock::oauth());
    mock.json("/tools", json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": []}}));
    mock.json("/api", json!({"hello": "world"}));
    sandbox.write(CURSOR, "{}");
    sandbox.run(&["connect", "--yes"]).await.exits(3).says("brokerctl login URL");
    log_in_at(&sandbox, &mock, &mock.url("/tools"), "tools", &[]).await;
    log_in_at(&sandbox, &mock, &mock.url("/api"), "api", &[]).await;

    sandbox.run(&["connect", "--yes"]).await.success().says("brokerctl connect api");
    assert_eq!(names(&sandbox), ["tools"]);
    sandbox.run(&["connect", "api", "--yes"]).await.success();
    assert_eq!(names(&sandbox), ["api", "tools"]);
}

#[tokio::test]
async fn the_entry_has_the_url_as_it_was_given_at_login() {
    let (sandbox, mock) = (Sandbox::new(), Mock::oauth());
    log_in_at(&sandbox, &mock, &mock.url("/mcp/"), "work", &[]).await;
    sandbox.run(&["connect", "--host", "cursor", "--yes"]).await.success();
    assert_eq!(read_json(&sandbox, CURSOR)["mcpServers"]["work"]["args"][1], mock.url("/mcp/"));
}

#[tokio::test]
async fn a_server_without_a_login_is_named_as_its_grant_will_be() {
    let sandbox = Sandbox::new();
    for url in ["https://app.example.com/mcp", "http://127.0.0.1:1/mcp"] {
        sandbox.run(&["connect", url, "--host", "cursor", "--yes"]).await.success();
    }
    assert_eq!(names(&sandbox), ["example", "localhost"]);
}

#[tokio::test]
async fn accounts_are_added_and_removed_one_by_one() {
    let (server, sandbox) = logged_in().await;
    let url = server.resource();
    sandbox.login(&[&url, "--account", "home", "--name", "home"]).await.success();
    let foreign = json!({"command": "other", "args": ["mcp", url]});
    sandbox.write(CURSOR, json!({"mcpServers": {"other": foreign}}).to_string());

    sandbox.run(&["connect", "--yes"]).await.success();
    let args = &read_json(&sandbox, CURSOR)["mcpServers"]["home"]["args"];
    assert_eq!(*args, json!(["mcp", url, "--account", "home"]));

    sandbox.run(&["disconnect", "wrok", "--yes"]).await.success().says("They have: home, work");
    sandbox.run(&["disconnect", &url, "--yes"]).await.success();
    assert_eq!(names(&sandbox), ["home", "other"]);
    sandbox.run(&["logout", "home", "--forget"]).await.success();
    sandbox.run(&["disconnect", "home", "--yes"]).await.success();
    sandbox.run(&["disconnect", "--yes"]).await.success().says("No host has");
    assert_eq!(names(&sandbox), ["other"]);
}

#[tokio::test]
async fn an_entry_that_is_not_ours_is_never_replaced() {
    let sandbox = Sandbox::new();
    for (entry, hint) in [
        (json!({"example": {"command": "mine"}}), "--name NAME"),
        (json!({"example": "a note"}), "put that right"),
        (json!({"old": {"url": format!("{URL}/")}}), "brokerctl adopt"),
    ] {
        let text = json!({"mcpServers": entry}).to_string();
        sandbox.write(CURSOR, &text);
        sandbox.run(&["connect", URL, "--yes"]).await.exits(1).says(hint);
        assert_eq!(read(&sandbox, CURSOR), text);
    }
}

#[tokio::test]
async fn entries_of_another_broker_home_stay() {
    let sandbox = Sandbox::new();
    let text = json!({"mcpServers": {"a": {"command": "brokerctl", "args": ["mcp", URL]}}});
    sandbox.write(CURSOR, text.to_string());
    sandbox.run(&["disconnect", "--yes"]).await.success();
    assert_eq!(read_json(&sandbox, CURSOR), text);
}

#[tokio::test]
async fn a_command_that_has_moved_is_repaired_and_the_rest_stays() {
    let sandbox = Sandbox::new();
    sandbox.run(&["connect", URL, "--host", "cursor", "--yes"]).await.success();
    let mut good = read_json(&sandbox, CURSOR);
    good["mcpServers"]["example"]["timeout"] = 5.into();
    let mut moved = good.clone();
    moved["mcpServers"]["example"]["command"] = json!(sandbox.home().join("gone/brokerctl"));
    sandbox.write(CURSOR, moved.to_string());

    sandbox.run(&["connect", URL, "--yes"]).await.success();
    let repaired = read_json(&sandbox, CURSOR);
    assert_eq!(repaired, good);
}

#[tokio::test]
async fn hosts_are_found_by_their_variables_and_in_a_project() {
    let sandbox = Sandbox::new();
    sandbox.run(&["connect", URL, "--yes"]).await.exits(1).says("no MCP host");

    let codex = sandbox.write("elsewhere/config.toml", "");
    let mut connect = sandbox.brokerctl(&["connect", URL, "--yes"]);
    Output::of(connect.env("CODEX_HOME", sandbox.home().join("elsewhere"))).await.success();
    assert!(read(&sandbox, codex).contains("[mcp_servers.example]"));

    sandbox.write(".claude.json", "{}");
    sandbox.run(&["connect", URL, "--project", "--yes"]).await.success();
    assert_eq!(read_json(&sandbox, ".mcp.json")["mcpServers"]["example"]["type"], "stdio");
    assert_eq!(read(&sandbox, ".claude.json"), "{}");
}

#[cfg(unix)]
#[tokio::test]
async fn the_command_is_a_path_that_outlasts_an_upgrade() {
    let sandbox = Sandbox::new();
    sandbox.start_daemon().await;
    let root = sandbox.home().canonicalize().unwrap();
    for (package, link, on_path) in [
        ("brew/Cellar/oauth-broker/1.0/bin", "brew/bin", false),
        ("nix/store/abc-oauth-broker/bin", "profile/bin", true),
    ] {
        let (package, link) = (root.join(package), root.join(link));
        [&package, &link].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        let real = package.join("brokerctl");
        // A file that this process had open for writing could be busy when it is run.
        Output::of(sandbox.command("cp").args([&binaries().brokerctl, &real])).await.success();
        std::os::unix::fs::symlink(&real, link.join("brokerctl")).unwrap();

        let mut connect = sandbox.command(&real);
        let other_version = binaries().brokerctl.parent().unwrap();
        let path = [other_version, &package].into_iter().chain(on_path.then_some(&*link));
        connect.env("PATH", std::env::join_paths(path).unwrap());
        Output::of(connect.args(["connect", URL, "--host", "cursor", "--yes"])).await.success();
        let command = &read_json(&sandbox, CURSOR)["mcpServers"]["example"]["command"];
        assert_eq!(*command, json!(link.join("brokerctl")));
        fs::remove_file(sandbox.home().join(CURSOR)).unwrap();
    }
}

#[tokio::test]
async fn a_named_file_is_edited_in_the_form_that_it_has() {
    let sandbox = Sandbox::new();
    for (file, text, key) in [
        ("code.json", r#"{"servers": {}}"#, "servers"),
        (".vscode/mcp.json", "{}", "servers"),
        ("zed.json", r#"{"context_servers": {}}"#, "context_servers"),
        ("other.json", "{}", "mcpServers"),
    ] {
        sandbox.write(file, text);
        sandbox.run(&["connect", URL, "--file", file, "--yes"]).await.success();
        let root = read_json(&sandbox, file);
        assert_eq!(root, json!({key: {"example": root[key]["example"]}}));
        sandbox.run(&["disconnect", "--file", file, "--yes"]).await.success();
        assert_eq!(read_json(&sandbox, file), json!({key: {}}));
    }
    sandbox.run(&["connect", URL, "--file", "new.TOML", "--yes"]).await.success();
    assert!(read(&sandbox, "new.TOML").starts_with("[mcp_servers.example]"));
    for command in ["disconnect", "adopt"] {
        sandbox.run(&[command, "--file", "typo.json"]).await.exits(1).says("no file typo.json");
    }
}
