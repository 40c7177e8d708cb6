use broker_tests::Output;

use crate::logged_in;

#[tokio::test]
async fn the_credential_echoes_the_version_and_ends_a_little_early() {
    let (server, sandbox) = logged_in().await;
    let ask = async |info: &str| {
        let mut plugin = sandbox.brokerctl(&["kube-credential", "work"]);
        Output::of(plugin.env("KUBERNETES_EXEC_INFO", info)).await
    };
    let credential = ask(r#"{"apiVersion":"client.authentication.k8s.io/v1"}"#).await.json();
    assert_eq!(credential["apiVersion"], "client.authentication.k8s.io/v1");
    assert_eq!(credential["kind"], "ExecCredential");
    assert!(server.accepts(credential["status"]["token"].as_str().unwrap()));

    let time = (sandbox.grant("work").await.expires_at.unwrap() - 30) % 86_400;
    let time = format!("T{:02}:{:02}:{:02}Z", time / 3600, time / 60 % 60, time % 60);
    let end = credential["status"]["expirationTimestamp"].as_str().unwrap();
    assert!(end.ends_with(&time), "{end} is not at {time}");

    assert_eq!(ask("").await.json()["apiVersion"], "client.authentication.k8s.io/v1beta1");
    assert_eq!(ask("{").await.exits(2).says("KUBERNETES_EXEC_INFO").stdout, "");
}

#[tokio::test]
async fn the_help_shows_the_kubeconfig_of_the_manual() {
    let help = broker_tests::Sandbox::new().run(&["kube-credential", "--help"]).await.success();
    let manual = include_str!("../../../docs/tools.md");
    let example = help.stdout.split_once("exec:").unwrap().1;
    assert!(example.contains("interactiveMode"), "{example}");
    assert!(example.lines().all(|line| manual.contains(line.trim())), "{example}");
}
