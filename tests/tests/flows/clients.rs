//! Clients that are registered beforehand, and how they prove who they are.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_ECDSA_P384_SHA384, PKCS_ED25519};
use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use serde_json::{Value, json};

use crate::support::{NAME, SECRET, Scene, answer, error, jwt_parts, tokens};

#[tokio::test]
async fn a_secret_goes_one_way_only_on_every_leg() {
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("app:{SECRET}")));
    for (methods, in_body) in [
        (json!(["client_secret_basic", "client_secret_post"]), true),
        (json!(["client_secret_basic", "none"]), false),
        (Value::Null, false),
    ] {
        let scene = Scene::new();
        scene.mock.change_metadata(json!({ "token_endpoint_auth_methods_supported": methods }));
        scene.login_with_secret(&[]).await.success();
        scene.mock.change_metadata(json!({}));
        scene.renew().await.success();
        scene.assert_no_leak().await;
        scene.sandbox.run(&["logout", NAME]).await.success();
        for seen in [scene.mock.requests("/token"), vec![scene.last("/revoke")]].concat() {
            assert_eq!(seen.param("client_id").as_deref(), in_body.then_some("app"), "{methods}");
            assert_eq!(seen.param("client_secret").as_deref(), in_body.then_some(SECRET));
            assert_eq!(seen.header("authorization"), (!in_body).then_some(basic.as_str()));
        }
        assert_eq!(scene.count("/register"), 0);
    }
}

#[tokio::test]
async fn a_secret_moves_to_the_body_where_basic_was_only_a_guess() {
    for flags in [&[][..], &["--client-credentials"]] {
        let scene = Scene::new();
        scene.mock.change_metadata(json!({ "token_endpoint_auth_methods_supported": null }));
        scene.mock.on("/token", |seen| match seen.param("client_secret") {
            Some(_) => answer(200, tokens(json!({}))),
            None => answer(400, json!({ "status": 400, "message": "missing client id" })),
        });
        scene.login_with_secret(flags).await.success();
        scene.renew().await.success();
        assert_eq!(scene.sent("/token", "client_secret"), ["-", SECRET, SECRET]);
    }
}

#[tokio::test]
async fn a_wrong_secret_is_named_as_the_cause_and_not_echoed() {
    let scene = Scene::new();
    scene.mock.change_metadata(json!({ "token_endpoint_auth_methods_supported": null }));
    let mut refusal = error("invalid_client");
    refusal["error_description"] = format!("{SECRET} is wrong").into();
    scene.script("/token", &[(401, refusal)]);
    scene.login_with_secret(&[]).await.exits(1).says("ID and secret");
    assert_eq!(scene.count("/token"), 2);
    scene.assert_no_leak().await;
}

#[tokio::test]
async fn a_secret_is_read_as_it_was_saved_and_encoded_for_basic() {
    let scene = Scene::new();
    scene.mock.change_metadata(
        json!({ "token_endpoint_auth_methods_supported": ["client_secret_basic"] }),
    );
    let args = ["login", &scene.resource(), "--client-id", "a:b", "--client-secret-file", "-"];
    scene.sandbox.run_with_input(&args, "\u{feff} s~e+c \r").await.success();
    let expected = format!("Basic {}", BASE64_STANDARD.encode("a%3Ab:s~e%2Bc"));
    assert_eq!(scene.last("/token").header("authorization"), Some(expected.as_str()));
}

#[tokio::test]
async fn an_assertion_is_for_the_issuer_and_its_algorithm_follows_the_key() {
    let kinds: [(_, _, &dyn VerificationAlgorithm); 3] = [
        (&PKCS_ECDSA_P256_SHA256, "ES256", &signature::ECDSA_P256_SHA256_FIXED),
        (&PKCS_ECDSA_P384_SHA384, "ES384", &signature::ECDSA_P384_SHA384_FIXED),
        (&PKCS_ED25519, "EdDSA", &signature::ED25519),
    ];
    for (kind, name, verifier) in kinds {
        let (scene, key) = (Scene::new(), KeyPair::generate_for(kind).unwrap());
        let file = scene.sandbox.write("key.pem", key.serialize_pem());
        scene.login(&["--client-id", "app", "--private-key-file", &file]).await.success();
        std::fs::remove_file(file).unwrap();
        scene.renew().await.success();

        let assertions = scene.sent("/token", "client_assertion");
        let [[header, first], [_, second]] = [0, 1].map(|at| jwt_parts(&assertions[at]));
        assert_eq!(header["alg"], name);
        assert_eq!(
            [&first["iss"], &first["sub"], &first["aud"]],
            ["app", "app", &scene.mock.url("")]
        );
        assert_ne!(first["jti"], second["jti"]);
        let (signed, signature) = assertions[1].rsplit_once('.').unwrap();
        let signature = base64::prelude::BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap();
        UnparsedPublicKey::new(verifier, key.public_key_raw())
            .verify(signed.as_bytes(), &signature)
            .unwrap();
    }
}

#[tokio::test]
async fn the_wrong_kind_of_file_is_refused_before_any_request() {
    let scene = Scene::new();
    for text in [
        KeyPair::generate().unwrap().serialize_pem(),
        json!({ "installed": { "client_secret": SECRET } }).to_string(),
    ] {
        let file = scene.sandbox.write("secret", text);
        scene
            .login(&["--client-id", "app", "--client-secret-file", &file])
            .await
            .exits(2)
            .says("the secret alone");
    }
    let file = scene.sandbox.write("key.pem", SECRET);
    scene
        .login(&["--client-id", "app", "--private-key-file", &file])
        .await
        .exits(2)
        .says("PEM private key");
    assert_eq!(scene.count("*"), 0);
}

#[tokio::test]
async fn a_metadata_document_is_used_where_the_server_takes_one() {
    let scene = Scene::new();
    let document = scene.mock.url("/client.json").replace("http:", "https:");
    scene.login(&["--client-metadata-url", &document]).await.success().says("is not used");
    scene.mock.change_metadata(json!({ "client_id_metadata_document_supported": true }));
    scene.login(&[]).await.success();
    assert_eq!(scene.sent("/token", "client_id"), ["mock-client", &document]);
}

#[tokio::test]
async fn a_metadata_document_is_at_an_https_address_with_a_path() {
    let scene = Scene::new();
    let plain = scene.mock.url("/client.json");
    for url in [plain, scene.mock.url("/").replace("http:", "https:")] {
        scene.login(&["--client-metadata-url", &url]).await.exits(2).says("with a path");
    }
}

#[tokio::test]
async fn a_refusal_of_the_grant_is_final_even_if_it_mentions_the_client() {
    for code in ["invalid_grant", "access_denied"] {
        let scene = Scene::new();
        scene.mock.change_metadata(json!({ "token_endpoint_auth_methods_supported": null }));
        let refusal = json!({ "error": code, "error_description": "not for this client" });
        scene.script("/token", &[(400, refusal)]);
        scene.login_with_secret(&[]).await.exits(1).says(code);
        assert_eq!(scene.count("/token"), 1);
    }
}

#[tokio::test]
async fn revocation_may_take_the_secret_another_way_than_the_token_endpoint() {
    for (method, wants_basic) in [("client_secret_post", true), ("client_secret_basic", false)] {
        let scene = Scene::new();
        scene.mock.change_metadata(json!({ "token_endpoint_auth_methods_supported": [method] }));
        scene.mock.on("/revoke", move |seen| {
            match seen.header("authorization").is_some() == wants_basic {
                true => answer(200, json!("")),
                false => answer(401, error("invalid_client")),
            }
        });
        scene.login_with_secret(&[]).await.success();
        scene.sandbox.run(&["logout", NAME]).await.success().says("revoked");
        assert_eq!(scene.count("/revoke"), 2);
    }
}

#[tokio::test]
async fn invalid_token_counts_as_revoked_only_if_the_caller_was_let_in() {
    let scene = Scene::new();
    for (status, exit) in [(400, 0), (401, 1)] {
        scene.script("/revoke", &[(status, error("invalid_token"))]);
        scene.login(&[]).await.success();
        scene.sandbox.run(&["logout", NAME]).await.exits(exit);
    }
}
