//! Proxies, private CAs and `config.toml`.

use base64::prelude::{BASE64_STANDARD, Engine};
use broker_tests::{Output, Running, binaries, eventually, free_port};
use serde_json::json;

use crate::support::{NAME, SERVER_METADATA, Scene, assert_no_canary};
use crate::tunnel::Tunnel;

const TRUSTING: &str = "[network]\nca_files = ['~/ca.pem']\n";

/// A scene whose every leg is https, at the tunnel's own address.
async fn behind_tls() -> (Scene, Tunnel) {
    let scene = Scene::new();
    let tunnel = Tunnel::to(&scene.mock, &[]).await;
    let at = |path| format!("https://{}{path}", tunnel.address);
    scene.sandbox.write("ca.pem", &tunnel.ca_pem);
    scene.script("/mcp", &[(200, json!({}))]);
    scene.change_resource(json!({ "resource": at("/mcp"), "authorization_servers": [at("")] }));
    scene.mock.change_metadata(json!({
        "issuer": at(""),
        "token_endpoint": at("/token"),
        "registration_endpoint": at("/register"),
        "revocation_endpoint": at("/revoke"),
    }));
    (scene, tunnel)
}

fn resource(tunnel: &Tunnel) -> String {
    format!("https://{}/mcp", tunnel.address)
}

/// The variables are those of this one command, and not of the daemon.
async fn login(scene: &Scene, tunnel: &Tunnel, variables: &[(&str, &str)]) -> Output {
    scene.sandbox.start_daemon().await;
    let mut login = scene.sandbox.brokerctl(&["login", &resource(tunnel), "--name", NAME]);
    let output = Output::of(login.envs(variables.iter().copied())).await;
    assert_no_canary(&output);
    output
}

async fn assert_later_legs_use_the_proxy(scene: &Scene, tunnel: &Tunnel) {
    let credentials = BASE64_STANDARD.encode("me:p@ss-canary");
    let assert_used = |at_least: usize| {
        let connects = tunnel.take_connects();
        assert!(
            connects.len() >= at_least && connects.iter().all(|head| head.contains(&credentials)),
            "{connects:?}"
        );
    };
    // Discovery, registration and the exchange.
    assert_used(3);
    scene.renew().await.success();
    assert_used(1);
    scene.sandbox.run(&["request", &resource(tunnel)]).await.success();
    assert_used(1);
    scene.assert_no_leak().await;
    tunnel.take_connects();
    scene.sandbox.run(&["logout", NAME]).await.success();
    assert_used(1);
}

#[tokio::test]
async fn a_private_ca_is_refused_until_the_file_lists_it() {
    let (scene, tunnel) = behind_tls().await;
    login(&scene, &tunnel, &[]).await.exits(1).says("ca_files");
    assert_eq!(scene.count("*"), 0);

    scene.sandbox.configure(TRUSTING);
    scene.sandbox.write("ca.pem", "not a certificate");
    login(&scene, &tunnel, &[]).await.exits(1).says("ca.pem cannot be used");
    scene.sandbox.write(
        "ca.pem",
        format!("\u{feff}{}", tunnel.ca_pem.replace("\r\n", "\n").replace('\n', "\r\n")),
    );
    login(&scene, &tunnel, &[]).await.success();
}

#[tokio::test]
async fn the_files_proxy_carries_every_leg_and_outranks_the_shell() {
    let (scene, tunnel) = behind_tls().await;
    scene.sandbox.start_daemon().await;
    scene
        .sandbox
        .configure(&format!("{TRUSTING}proxy = 'http://me:p%40ss-canary@{}'", tunnel.address));
    let other = scene.mock.url("");
    login(&scene, &tunnel, &[("HTTPS_PROXY", &other)]).await.success().says("config.toml is used");
    assert_later_legs_use_the_proxy(&scene, &tunnel).await;
}

#[tokio::test]
async fn the_shells_proxy_and_ca_stay_with_the_grant() {
    let (scene, tunnel) = behind_tls().await;
    let proxy = format!("http://me:p%40ss-canary@{}", tunnel.address);
    login(&scene, &tunnel, &[("https_proxy", &proxy), ("SSL_CERT_FILE", "ca.pem")]).await.success();
    assert_later_legs_use_the_proxy(&scene, &tunnel).await;
}

#[tokio::test]
async fn the_proxy_of_the_daemons_own_environment_comes_last() {
    let (scene, tunnel) = behind_tls().await;
    scene.sandbox.configure(TRUSTING);
    let mut daemon = scene.sandbox.command(&binaries().brokerd);
    let _daemon = Running::spawn(daemon.env("HTTPS_PROXY", &tunnel.address));
    eventually("the daemon", async || scene.sandbox.daemon_pid().await.is_some()).await;
    let output = scene.sandbox.run(&["doctor", &resource(&tunnel)]).await;
    output.success().prints("200 OK (by the proxy from the system)");
    assert!(!tunnel.take_connects().is_empty());
    login(&scene, &tunnel, &[("NO_PROXY", "127.0.0.1")]).await.success();
    assert_eq!(tunnel.take_connects(), [""; 0]);
}

#[tokio::test]
async fn a_request_with_a_login_names_the_proxy_that_fails_it() {
    let (scene, tunnel) = behind_tls().await;
    scene.sandbox.configure(TRUSTING);
    login(&scene, &tunnel, &[]).await.success();
    scene.sandbox.configure(&format!("{TRUSTING}proxy = '127.0.0.1:{}'", free_port()));
    let output = scene.sandbox.run(&["request", &resource(&tunnel)]).await;
    output.exits(4).says("by the proxy from config.toml");
}

#[tokio::test]
async fn exclusions_and_an_empty_setting_go_direct() {
    let (scene, tunnel) = behind_tls().await;
    for (setting, excluded) in [
        ("", "a.test, 127.0.0.1"),
        ("", "127.0.0.0/8"),
        ("", "*"),
        ("no_proxy = ['127.0.0.1']", ""),
        ("proxy = ''", ""),
    ] {
        scene.sandbox.configure(&format!("{TRUSTING}{setting}"));
        login(&scene, &tunnel, &[("ALL_PROXY", &tunnel.address), ("NO_PROXY", excluded)])
            .await
            .success();
        assert_eq!(tunnel.take_connects(), [""; 0], "{setting}{excluded}");
    }
}

#[tokio::test]
async fn a_proxy_that_fails_is_named_by_its_source() {
    let (scene, tunnel) = behind_tls().await;
    let dead = format!("http://me:canary@127.0.0.1:{}", free_port());
    login(&scene, &tunnel, &[("HTTPS_PROXY", &dead)])
        .await
        .exits(4)
        .says("proxy from the login's shell");
    login(&scene, &tunnel, &[("HTTPS_PROXY", "ftp://me:canary@127.0.0.1")])
        .await
        .exits(2)
        .says("HTTPS_PROXY");
    assert_eq!(scene.count("*"), 0);
}

#[tokio::test]
async fn a_mistake_in_the_file_is_reported_with_its_line_and_stops_no_working_login() {
    let (scene, tunnel) = behind_tls().await;
    scene.sandbox.configure(TRUSTING);
    login(&scene, &tunnel, &[]).await.success();
    for mistake in [
        "\n\nnetwork = 'http://me:canary@proxy'",
        "[network]\n\nproxy = http://me:canary@proxy",
        "[network]\n\nproxi = 'me:canary@proxy'",
    ] {
        scene.sandbox.configure(mistake);
        login(&scene, &tunnel, &[]).await.exits(1).says("config.toml, line 3");
    }
    scene
        .sandbox
        .run_with_input(&["token", NAME, "--rejected"], "access-1")
        .await
        .success()
        .prints("access-2");
}

#[tokio::test]
async fn a_proxy_on_this_machine_does_not_make_the_server_behind_it_local() {
    const RESOURCE: &str = "https://mcp.example.test/mcp";
    let scene = Scene::new();
    let tunnel = Tunnel::to(&scene.mock, &["mcp.example.test"]).await;
    scene.sandbox.write("ca.pem", &tunnel.ca_pem);
    scene.sandbox.configure(&format!("{TRUSTING}proxy = '{}'", tunnel.address));
    scene.script("/mcp", &[(200, json!({}))]);
    scene.change_resource(json!({ "resource": RESOURCE }));
    scene.sandbox.login(&[RESOURCE]).await.exits(1).says("more private");
    assert_eq!(scene.count(SERVER_METADATA), 0);

    scene.sandbox.login(&[RESOURCE, "--issuer", &scene.mock.url("")]).await.success();
}
