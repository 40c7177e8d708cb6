//! The flows against `oidc-provider`, and through `tinyproxy`.

use std::process::Stdio;

use broker_tests::{Output, Rig, Sandbox, browser, eventually, free_port, http_client};
use serde_json::Value;
use tokio::process::{Child, Command};

use crate::support::NAME;
use crate::tunnel::Certificates;

/// The MCP server takes the grant's token, and then the one that follows a restart.
async fn assert_works_and_renews(sandbox: &Sandbox) {
    for _ in 0..2 {
        sandbox.run(&["doctor", NAME]).await.success().prints("ok    handshake  rig");
        sandbox.stop_daemon().await;
    }
}

/// What `rig.mjs` gave one of its confidential clients.
async fn credential(rig: &Rig, client: &str) -> String {
    let url = rig.resource.replace("/mcp", "/rig/credentials");
    let all: Value = http_client().get(url).send().await.unwrap().json().await.unwrap();
    all[client].as_str().unwrap().to_owned()
}

#[tokio::test]
#[ignore = "needs Node"]
async fn the_device_flow() {
    let (rig, sandbox) = (Rig::start_with(&[("ALL_FLOWS", "1")]).await, Sandbox::new());
    let mut login = sandbox.spawn(&["login", &rig.resource, "--name", NAME, "--device"]);
    let line = login.stderr_line(|line| line.starts_with("Or open")).await;
    let page = browser::visit(line.trim_start_matches("Or open ")).await;
    assert_eq!(page.body, "approved");
    login.finish().await.success();
    assert_works_and_renews(&sandbox).await;
    assert_eq!(rig.stats().await["refreshesOk"], 1);
}

#[tokio::test]
#[ignore = "needs Node"]
async fn each_kind_of_client_with_and_without_a_person() {
    let (rig, sandbox) = (Rig::start_with(&[("ALL_FLOWS", "1")]).await, Sandbox::new());
    for client in ["secret", "rsa", "ec"] {
        let flag = if client == "secret" { "--client-secret-file" } else { "--private-key-file" };
        let file = sandbox.write(client, credential(&rig, client).await);
        for flow in ["--client-credentials", "--browser"] {
            sandbox
                .login(&[&rig.resource, "--name", NAME, "--client-id", client, flag, &file, flow])
                .await
                .success();
            assert_works_and_renews(&sandbox).await;
            sandbox.run(&["logout", NAME]).await.success();
        }
    }
    let stats = rig.stats().await;
    assert_eq!(
        [&stats["registrations"], &stats["refreshesOk"], &stats["grantsRevoked"]],
        [0, 3, 3]
    );
}

#[tokio::test]
#[ignore = "needs Node"]
async fn dpop_with_the_servers_nonce() {
    let (rig, sandbox) = (Rig::start_with(&[("ALL_FLOWS", "1")]).await, Sandbox::new());
    sandbox.login(&[&rig.resource, "--name", NAME, "--dpop"]).await.success();
    assert!(sandbox.grant(NAME).await.dpop);
    assert_works_and_renews(&sandbox).await;
    let stats = rig.stats().await;
    assert_eq!([&stats["tokenRequests"], &stats["refreshesOk"]], [4, 1], "{stats}");
}

/// A proxy that demands the user `me` and the password `canary`, and its port.
async fn tinyproxy(sandbox: &Sandbox) -> (Child, u16) {
    let port = free_port();
    let settings = format!("Listen 127.0.0.1\nPort {port}\nBasicAuth me canary\n");
    let mut proxy = Command::new("tinyproxy");
    proxy.args(["-d", "-c", &sandbox.write("proxy.conf", settings)]);
    let proxy = proxy.stdout(Stdio::null()).kill_on_drop(true).spawn().expect("tinyproxy");
    eventually("the proxy", async || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok())
        .await;
    (proxy, port)
}

#[tokio::test]
#[ignore = "needs Node and tinyproxy"]
async fn a_login_and_a_refresh_over_tls_through_a_real_proxy() {
    for by_file in [true, false] {
        let (sandbox, tls) = (Sandbox::new(), Certificates::new(&[]));
        let [ca, certificate, key] = [
            ("ca", tls.ca_pem),
            ("certificate", tls.certificate.pem()),
            ("key", tls.key.serialize_pem()),
        ]
        .map(|(name, pem)| sandbox.write(name, pem));
        let rig = Rig::start_with(&[("TLS_CERT", &certificate), ("TLS_KEY", &key)]).await;
        let (mut proxy, port) = tinyproxy(&sandbox).await;
        sandbox.start_daemon().await;
        let login = async |password: &str| {
            let proxy = format!("http://me:{password}@127.0.0.1:{port}");
            let mut login = sandbox.brokerctl(&["login", &rig.resource, "--name", NAME]);
            match by_file {
                true => {
                    sandbox.configure(&format!("[network]\nproxy = '{proxy}'\nca_files = ['{ca}']"))
                }
                false => _ = login.env("HTTPS_PROXY", proxy).env("SSL_CERT_FILE", &ca),
            }
            Output::of(&mut login).await
        };
        login("wrong").await.exits(4).says("by the proxy from");
        login("canary").await.success();
        sandbox.stop_daemon().await;
        sandbox.token(NAME).await;

        proxy.kill().await.unwrap();
        sandbox.stop_daemon().await;
        sandbox.run(&["token", NAME]).await.exits(4).says("by the proxy from");
        assert_eq!(rig.stats().await["refreshes"], 1);
    }
}

#[tokio::test]
#[ignore = "needs Node"]
async fn a_login_to_the_identity_provider_itself() {
    let (rig, sandbox) = (Rig::start().await, Sandbox::new());
    let flags = ["--name", NAME, "--issuer", &rig.issuer, "--scope", "openid", "--id-token"];
    sandbox.login(&[&[rig.issuer.as_str()][..], &flags].concat()).await.success();
    sandbox.stop_daemon().await;
    sandbox.token(NAME).await;
}
