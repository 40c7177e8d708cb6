//! Commands that go through several logins.

use broker_tests::{Mock, Sandbox};

use crate::log_in_at;

/// The grants `a` and `b`, which both need a login.
async fn logged_out_of_two() -> (Mock, Sandbox) {
    let (mock, sandbox) = (Mock::oauth(), Sandbox::new());
    for name in ["a", "b"] {
        log_in_at(&sandbox, &mock, &mock.url(&format!("/{name}")), name, &[]).await;
        sandbox.run(&["logout", name]).await.success();
    }
    (mock, sandbox)
}

#[tokio::test]
async fn one_server_s_options_are_not_spread_over_every_grant() {
    let (mock, sandbox) = logged_out_of_two().await;
    let (secret, endpoint) = (sandbox.write("secret", "hunter2"), mock.url("/token"));
    let requests = mock.requests("*").len();
    for flags in [
        &["--client-secret-file", &secret][..],
        &["--token-endpoint", &endpoint],
        &["--resource", &endpoint],
        &["--param", "tenant=blue"],
        &["--assertion-file", &secret],
        &["--client-credentials"],
        &["--scope", "read"],
        &["--account", "work"],
        &["--browser", "--assume-pkce"],
    ] {
        sandbox.login(&[&["--needed"], flags].concat()).await.exits(2).says("--needed");
        assert_eq!(mock.requests("*").len(), requests, "{flags:?}");
    }
    sandbox.login(&["--needed", "--browser", "--force", "--json"]).await.success();
    sandbox.run(&["check"]).await.success();
}

#[tokio::test]
async fn logging_out_of_all_does_not_ignore_an_account() {
    let (_server, sandbox) = crate::logged_in().await;
    sandbox.run(&["logout", "--all", "--account", "home"]).await.exits(2).says("--account");
    sandbox.run(&["check", "work"]).await.success();
}

#[cfg(unix)]
mod ctrl_c {
    use std::path::PathBuf;

    use broker_tests::{Running, Sandbox, browser};
    use rustix::process::{Pid, Signal, kill_process};
    use serde_json::json;
    use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
    use tokio::net::{UnixListener, UnixStream};

    use super::logged_out_of_two;

    #[tokio::test]
    async fn ends_login_needed_although_the_daemon_cannot_cancel() {
        let (_mock, sandbox) = logged_out_of_two().await;
        assert_ends_at_first_login(&sandbox, &["login", "--needed"]).await;
    }

    #[tokio::test]
    async fn ends_adopt_although_the_daemon_cannot_cancel() {
        let (mock, sandbox) = logged_out_of_two().await;
        let servers = json!({"a": {"url": mock.url("/a")}, "b": {"url": mock.url("/b")}});
        sandbox.write(".cursor/mcp.json", json!({"mcpServers": servers}).to_string());
        assert_ends_at_first_login(&sandbox, &["adopt", "--yes", "--login"]).await;
    }

    async fn assert_ends_at_first_login(sandbox: &Sandbox, args: &[&str]) {
        let mut command = sandbox.brokerctl(args);
        command.env("BROKER_SOCKET", socket_that_cannot_cancel(sandbox));
        let mut running = Running::spawn(command.env(browser::IDLE_VARIABLE, "1"));
        running.url().await;
        kill_process(Pid::from_raw(running.pid() as i32).unwrap(), Signal::INT).unwrap();
        let is_next_step = |line: &str| line.starts_with("To log in") || line.contains("cancelled");
        assert_eq!(running.stderr_line(is_next_step).await, "error: the login was cancelled");
        running.finish().await.exits(1);
        assert_eq!(sandbox.client().status().await.unwrap().logins.len(), 1);
    }

    /// Relays to the sandbox's daemon, but fails each `DELETE`.
    fn socket_that_cannot_cancel(sandbox: &Sandbox) -> PathBuf {
        let (socket, daemon) = (sandbox.home().join("relay"), sandbox.broker_home().socket());
        let listener = UnixListener::bind(&socket).unwrap();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, UnixStream::connect(&daemon).await.unwrap()));
            }
        });
        socket
    }

    async fn relay(mut client: UnixStream, mut daemon: UnixStream) -> io::Result<()> {
        let (mut request, mut answer) = ([0; 4096], [0; 4096]);
        loop {
            tokio::select! {
                read = client.read(&mut request) => match &request[..read?] {
                    [] => return Ok(()),
                    bytes if bytes.starts_with(b"DELETE ") => {
                        return client.write_all(b"HTTP/1.1 500 \r\n\r\n").await;
                    }
                    bytes => daemon.write_all(bytes).await?,
                },
                read = daemon.read(&mut answer) => match &answer[..read?] {
                    [] => return Ok(()),
                    bytes => client.write_all(bytes).await?,
                },
            }
        }
    }
}
