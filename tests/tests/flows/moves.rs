//! A resource that names another authorization server than at the last login.

use broker_tests::Mock;
use serde_json::json;

use crate::support::{NAME, SERVER_METADATA, Scene, answer, jwt, tokens};

fn move_to_new_server(scene: &Scene) -> Mock {
    let new = Mock::oauth();
    scene.change_resource(json!({ "authorization_servers": [new.url("")] }));
    new
}

#[tokio::test]
async fn a_new_authorization_server_learns_nothing_of_the_old_one() {
    let (scene, new) = (Scene::new(), Mock::oauth());
    scene.script("/token", &[(200, tokens(json!({})))]);
    new.on("/register", |_| answer(201, json!({ "client_id": "new-client" })));
    scene.login_with_secret(&[]).await.success();
    scene.change_resource(json!({ "authorization_servers": [new.url("")] }));
    scene.renew().await.success();
    assert!(new.requests("*").is_empty());

    scene.sandbox.login(&[NAME]).await.success().says("moved to another authorization server");
    scene.renew().await.success();
    for seen in new.requests("/token") {
        assert_eq!(seen.param("client_id").unwrap(), "new-client");
        assert!(seen.header("authorization").is_none() && !format!("{seen:?}").contains("canary"));
    }
}

#[tokio::test]
async fn a_repeated_secret_goes_only_to_a_server_that_the_person_names() {
    for flow in ["--browser", "--client-credentials"] {
        let scene = Scene::new();
        scene.login_with_secret(&[flow]).await.success();
        let new = move_to_new_server(&scene);
        let issuer = new.url("");
        scene.login_with_secret(&[flow]).await.exits(1).says(&format!("--issuer {issuer}"));
        assert!(new.requests("/token").is_empty());

        let output = scene.login_with_secret(&[flow, "--issuer", &issuer]).await.success();
        assert!(!output.stderr.contains("told nothing"));
    }
}

#[tokio::test]
async fn a_repeated_assertion_is_refused_and_a_new_secret_is_not() {
    let scene = Scene::new();
    scene.sandbox.write("jwt", jwt(json!({})));
    scene.login(&["--assertion-file", "jwt"]).await.success();
    let new = move_to_new_server(&scene);
    scene.login(&["--assertion-file", "jwt"]).await.exits(1).says("another authorization server");
    assert!(new.requests("/token").is_empty());
    scene.login_with_secret(&["--client-credentials"]).await.success();
}

#[tokio::test]
async fn exceptions_made_for_the_old_server_do_not_carry_over() {
    let scene = Scene::new();
    scene.login(&["--assume-pkce", "--no-resource"]).await.success();
    let new = move_to_new_server(&scene);
    new.change_metadata(json!({ "code_challenge_methods_supported": null }));
    scene.login(&[]).await.exits(1).says("--assume-pkce");
    scene.login(&["--assume-pkce"]).await.success();
    assert_eq!(scene.asked("resource"), ["-", &scene.resource()]);
}

#[tokio::test]
async fn endpoints_given_for_the_old_server_get_nothing_of_the_new_one() {
    let scene = Scene::new();
    let [authorize, revoke] = ["/authorize", "/revoke"].map(|path| scene.mock.url(path));
    let flags = ["--authorization-endpoint", &authorize, "--revocation-endpoint", &revoke];
    scene.login(&flags).await.success();
    let new = move_to_new_server(&scene);
    scene.login(&flags).await.exits(1).says("another authorization server");
    scene.login(&[]).await.success();
    scene.sandbox.run(&["logout", NAME]).await.success();
    assert_eq!([scene.count("/authorize"), scene.count("/revoke")], [1, 0]);
    assert_eq!(["/authorize", "/revoke"].map(|route| new.requests(route).len()), [1, 1]);
}

#[tokio::test]
async fn a_device_endpoint_given_for_the_old_server_is_dropped() {
    let scene = Scene::new();
    scene.login(&["--device-endpoint", &scene.mock.url("/device")]).await.success();
    let _new = move_to_new_server(&scene);
    scene.login(&["--device"]).await.exits(1).says("does not offer the device flow");
    assert_eq!(scene.count("/device"), 0);
}

#[tokio::test]
async fn a_repeated_client_id_goes_only_to_a_server_that_the_person_names() {
    let scene = Scene::new();
    scene.login(&["--client-id", "app"]).await.success();
    let new = move_to_new_server(&scene);
    let issuer = new.url("");
    scene.login(&["--client-id", "app"]).await.exits(1).says(&format!("--issuer {issuer}"));
    assert!(new.requests("/authorize").is_empty());
    scene.login(&["--client-id", "app", "--issuer", &issuer]).await.success();
}

#[tokio::test]
async fn an_outage_of_the_first_server_is_no_move_to_the_second() {
    let (scene, second) = (Scene::new(), Mock::oauth());
    let servers = [scene.mock.url(""), second.url("")];
    scene.change_resource(json!({ "authorization_servers": servers }));
    scene.sandbox.write("jwt", jwt(json!({})));
    scene.script(SERVER_METADATA, &[(503, json!(""))]);
    scene.login_with_secret(&[]).await.exits(4).says("--issuer");
    scene.login(&["--assertion-file", "jwt"]).await.exits(4);

    scene.mock.change_metadata(json!({}));
    scene.login(&[]).await.success();
    scene.script(SERVER_METADATA, &[(503, json!(""))]);
    scene.login(&[]).await.exits(4);
    assert!(second.requests("*").is_empty());
}
