//! A shared socket lets a sandbox use some logins, and tells it nothing else.

use std::path::Path;

use broker_client::{Client, Event};
use broker_tests::{Mock, Output, Sandbox, within};
use http::{Request, StatusCode};

use crate::support::{get, logged_in, raw, stream_at};

/// `work` is shared. `private`, on `/hidden` of the same server, is not.
async fn shared(flags: &[&str]) -> (Mock, Sandbox, String) {
    let (mock, sandbox) = logged_in().await;
    sandbox.login(&[&mock.url("/hidden"), "--name", "private"]).await.success();
    let socket = sandbox.home().join("box/s").display().to_string();
    sandbox.run(&[&["share", "work", "--socket", &socket], flags].concat()).await.success();
    (mock, sandbox, socket)
}

async fn inside(sandbox: &Sandbox, socket: &str, args: &[&str]) -> Output {
    Output::of(sandbox.brokerctl(args).env("BROKER_SOCKET", socket)).await
}

const PATH_TRICKS: [&str; 7] = [
    "/hidden",
    "/mcp/../hidden",
    "/mcp/%2e%2e/hidden",
    "/mcp/..%2fhidden",
    "/mcp/..;/hidden",
    "/mcp/%252e%252e/hidden",
    "/mcphidden",
];

#[tokio::test]
async fn it_sends_under_its_grants_and_nowhere_else() {
    let ((mock, sandbox, socket), other) = (shared(&[]).await, Mock::start());
    mock.on("/mcp/echo", |seen| seen.header("authorization").unwrap().to_owned());
    inside(&sandbox, &socket, &["request", &mock.url("/mcp/echo")])
        .await
        .success()
        .prints("Bearer ********");

    let before = mock.requests("*").len();
    for url in PATH_TRICKS.map(|path| mock.url(path)).into_iter().chain([other.url("/")]) {
        for route in ["/v1/send", "/v1/send/work", "/v1/send/private"] {
            assert_eq!(
                raw(Path::new(&socket), Request::get(route).header("broker-url", &url), "").await.0,
                403,
                "{route} {url}"
            );
        }
    }
    for flags in [
        ["-X", "TRACE"],
        ["-H", "Range: bytes=0-9"],
        ["-H", "X_Original_URL: /hidden"],
        ["-H", "X-HTTP-Method-Override: TRACE"],
    ] {
        inside(&sandbox, &socket, &["request", flags[0], flags[1], &mock.url("/mcp/echo")])
            .await
            .exits(1)
            .says("shared socket");
    }
    assert_eq!((mock.requests("*").len(), other.requests("*").len()), (before, 0));
}

#[tokio::test]
async fn it_hands_out_no_token_and_changes_nothing() {
    let (mock, sandbox, socket) = shared(&[]).await;
    for args in [
        &["token", "work"][..],
        &["login", "work"],
        &["logout", "work"],
        &["log"],
        &["daemon", "stop"],
        &["vault", "move", "file"],
        &["share", "private", "--socket", "/tmp/x"],
    ] {
        inside(&sandbox, &socket, args).await.exits(1).says("shared socket");
    }
    mock.on("/mcp/admin", |_| {
        (
            StatusCode::FORBIDDEN,
            [("www-authenticate", r#"Bearer error="insufficient_scope", scope="admin""#)],
        )
    });
    inside(&sandbox, &socket, &["request", &mock.url("/mcp/admin")]).await.exits(3);
    assert!(sandbox.grant("work").await.wanted_scopes.is_empty());
}

#[tokio::test]
async fn it_says_nothing_of_other_grants() {
    let (_mock, sandbox, socket) = shared(&[]).await;
    let status =
        inside(&sandbox, &socket, &["status", "--json"]).await.success().prints("\"work\"").stdout;
    assert!(
        !status.contains("private") && !status.contains(sandbox.home().to_str().unwrap()),
        "{status}"
    );
    let said = async |name| inside(&sandbox, &socket, &["status", name]).await.exits(1).stderr;
    assert_eq!(said("private").await, said("privat").await);

    let mut events = Client::builder().socket(&socket).build().unwrap().events();
    assert!(matches!(events.next().await.unwrap(), Event::Sync));
    sandbox.login(&["private"]).await.success();
    sandbox.run(&["logout", "private", "--forget"]).await.success();
    sandbox.run(&["logout", "work"]).await.success();
    assert!(matches!(events.next().await.unwrap(), Event::Grant { grant } if grant.name == "work"));
}

#[tokio::test]
async fn it_lasts_across_restarts_until_it_is_ended() {
    let (mock, sandbox, socket) = shared(&[]).await;
    sandbox.kill_daemon().await;
    sandbox.run(&["status"]).await.success().prints(&format!("work: shared at {socket}"));
    let _feed = stream_at(&mock, "/mcp/stream");
    let client = Client::builder().socket(&socket).build().unwrap();
    let mut open = get(&client, &mock.url("/mcp/stream")).await.unwrap().into_body();

    sandbox.run(&["share", "--end", "--socket", &socket]).await.success();
    assert!(within("the cut", open.chunk()).await.is_err());
    sandbox.stop_daemon().await;
    sandbox.start_daemon().await;
    assert!(!Path::new(&socket).exists());
}

#[tokio::test]
async fn a_forgotten_grant_is_not_shared_again_by_a_new_login() {
    let (mock, sandbox, socket) = shared(&[]).await;
    sandbox.run(&["logout", "work", "--forget"]).await.success();
    sandbox.login(&[&mock.url("/mcp"), "--name", "work"]).await.success();
    inside(&sandbox, &socket, &["request", &mock.url("/mcp")])
        .await
        .exits(1)
        .says("shares no login");
}

#[tokio::test]
async fn nor_is_one_that_was_forgotten_while_its_file_was_unreadable() {
    let (mock, sandbox, socket) = shared(&[]).await;
    sandbox.stop_daemon().await;
    let is_grant = |file: &std::path::PathBuf| file.extension().is_some_and(|it| it == "grant");
    for file in sandbox.files().into_iter().filter(is_grant) {
        std::fs::write(file, "damaged").unwrap();
    }
    sandbox.run(&["logout", &mock.url("/mcp"), "--forget"]).await.success().says("not be read");
    sandbox.login(&[&mock.url("/mcp"), "--name", "work"]).await.success();
    let request = inside(&sandbox, &socket, &["request", &mock.url("/mcp")]).await;
    request.exits(1).says("shares no login");
}

#[tokio::test]
async fn it_replaces_no_file() {
    let (_mock, sandbox) = logged_in().await;
    let file = sandbox.write("notes.txt", "mine");
    sandbox.run(&["share", "work", "--socket", &file]).await.exits(2).says("not a socket");
    assert_eq!(std::fs::read_to_string(file).unwrap(), "mine");
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs root"]
async fn only_the_named_uid_gets_in_and_only_under_the_resource() {
    use std::os::unix::fs::PermissionsExt;

    let (mock, sandbox, socket) = shared(&["--uid", "61234"]).await;
    let program = sandbox.home().join("box/brokerctl");
    std::fs::copy(&broker_tests::binaries().brokerctl, &program).unwrap();
    std::fs::set_permissions(sandbox.home(), std::fs::Permissions::from_mode(0o711)).unwrap();
    let run_as = async |uid, args: &[&str]| {
        Output::of(
            sandbox.command(&program).args(args).env("BROKER_SOCKET", &socket).uid(uid).gid(uid),
        )
        .await
    };

    run_as(61234, &["request", &mock.url("/mcp")]).await.success().prints("{}");
    run_as(61234, &["token", "work"]).await.exits(1).says("hands out no token");
    run_as(61235, &["request", &mock.url("/mcp")]).await.exits(1).says("does not serve uid 61235");
    let before = mock.requests("*").len();
    for path in PATH_TRICKS {
        run_as(61234, &["request", "--target", "work", &mock.url(path)])
            .await
            .exits(1)
            .says("does not cover");
    }
    assert_eq!(mock.requests("*").len(), before);
}
