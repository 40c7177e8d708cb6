//! `docs/openapi.json` is what the daemon serves, and what the daemon answers fits it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use broker_tests::{Sandbox, browser};
use http::Request;
use serde_json::{Value, json};

use crate::support::{logged_in, raw};

async fn served(socket: &Path) -> Value {
    serde_json::from_str(&raw(socket, Request::get("/v1/openapi.json"), "").await.1).unwrap()
}

#[tokio::test]
async fn the_file_in_the_docs_is_current() {
    let sandbox = Sandbox::new();
    sandbox.start_daemon().await;
    let (served, file) = (
        served(&sandbox.broker_home().socket()).await,
        concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/openapi.json"),
    );
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(file, format!("{served:#}\n")).unwrap();
    }
    let written: Value = serde_json::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
    assert!(written == served, "run this test with UPDATE_DOCS=1");
}

struct Api {
    socket: PathBuf,
    description: Value,
    called: BTreeSet<(String, String)>,
}

impl Api {
    /// Calls `route` with its parameter filled in, and checks both bodies against the description.
    async fn call(
        &mut self,
        method: &str,
        route: &str,
        fill: &str,
        query: &str,
        body: Value,
    ) -> (u16, Value) {
        let operation = &self.description["paths"][route][method];
        if !body.is_null() {
            assert!(
                self.fits(
                    &body,
                    &operation["requestBody"]["content"]["application/json"]["schema"]
                ),
                "{route} takes {body}"
            );
        }
        let path = route.replace("{id}", fill).replace("{name}", fill) + query;
        let request = Request::builder().method(&*method.to_uppercase()).uri(path);
        let (status, answer) = raw(
            &self.socket,
            request,
            &if body.is_null() { String::new() } else { body.to_string() },
        )
        .await;
        let answer = serde_json::from_str(&answer).unwrap();
        let response = &operation["responses"][if status == 200 { "200" } else { "default" }];
        assert!(
            self.fits(&answer, &response["content"]["application/json"]["schema"]),
            "{route} gives {answer}"
        );
        self.called.insert((route.into(), method.into()));
        (status, answer)
    }

    async fn ok(
        &mut self,
        method: &str,
        route: &str,
        fill: &str,
        query: &str,
        body: Value,
    ) -> Value {
        let (status, answer) = self.call(method, route, fill, query, body).await;
        assert_eq!(status, 200, "{route}: {answer}");
        answer
    }

    /// The part of JSON Schema that the description uses. An undescribed field does not fit.
    fn fits(&self, value: &Value, schema: &Value) -> bool {
        let list = |name: &str| schema[name].as_array().cloned().unwrap_or_default();
        if let Some(reference) = schema["$ref"].as_str() {
            return self.fits(value, self.description.pointer(&reference[1..]).unwrap());
        }
        if schema["oneOf"].is_array() {
            return list("oneOf").iter().any(|choice| self.fits(value, choice));
        }
        let (kind, is_sound) = match value {
            Value::Null => ("null", true),
            Value::Bool(_) => ("boolean", true),
            Value::Number(_) => ("integer", true),
            Value::String(_) => {
                ("string", schema["enum"].is_null() || list("enum").contains(value))
            }
            Value::Array(items) => {
                ("array", items.iter().all(|item| self.fits(item, &schema["items"])))
            }
            Value::Object(fields) => {
                let described = |name: &str| {
                    schema["properties"].get(name).unwrap_or(&schema["additionalProperties"])
                };
                let has_required =
                    list("required").iter().all(|name| fields.contains_key(name.as_str().unwrap()));
                (
                    "object",
                    has_required
                        && fields.iter().all(|(name, field)| self.fits(field, described(name))),
                )
            }
        };
        is_sound && (schema["type"] == kind || list("type").contains(&kind.into()))
    }
}

#[tokio::test]
async fn every_json_operation_answers_as_described() {
    let (mock, sandbox) = logged_in().await;
    let socket = sandbox.broker_home().socket();
    let mut api = Api { description: served(&socket).await, socket, called: BTreeSet::new() };
    let (work, shared, none) =
        (json!({"target": "work"}), sandbox.home().join("s"), || Value::Null);

    let token = api.ok("post", "/v1/token", "", "", work.clone()).await;
    api.ok("post", "/v1/leases/check", "", "", json!({"lease": token["lease"]})).await;
    assert_eq!(
        api.call("post", "/v1/token", "", "", json!({"target": "nobody"})).await.1["error"]["code"],
        "login_required"
    );
    api.ok("post", "/v1/shares", "", "", json!({"socket": shared, "targets": [work]})).await;
    let login = api
        .ok(
            "post",
            "/v1/logins",
            "",
            "",
            json!({"target": "work", "options": {"scopes": ["a"], "params": {"k": "v"}}}),
        )
        .await;
    api.ok("get", "/v1/status", "", "?target=work", none()).await;
    let (id, redirect) = (
        login["id"].as_str().unwrap(),
        browser::redirect(login["step"]["url"].as_str().unwrap()).await,
    );
    api.ok("post", "/v1/logins/{id}/redirect", id, "", json!({"url": redirect})).await;
    api.ok("get", "/v1/logins/{id}", id, "", none()).await;
    api.ok("delete", "/v1/logins/{id}", id, "", none()).await;
    api.ok("post", "/v1/diagnosis", "", "", json!({"target": mock.url("/mcp")})).await;
    api.ok("delete", "/v1/shares", "", &format!("?socket={}", shared.display()), none()).await;
    api.ok("post", "/v1/vault/check", "", "", none()).await;
    api.ok("post", "/v1/vault/move", "", "", json!({"to": "file"})).await;
    assert_eq!(api.call("post", "/v1/vault/reset", "", "", none()).await.0, 400);
    api.ok("delete", "/v1/grants/{name}", "work", "?forget=true", none()).await;
    api.ok("get", "/v1/log", "", "?limit=5", none()).await;
    let late_upgrade = json!({"older_than": broker_client::proto::VERSION});
    assert_eq!(api.call("post", "/v1/daemon/stop", "", "", late_upgrade).await.0, 403);
    api.ok("post", "/v1/daemon/stop", "", "", json!({"force": false})).await;

    for (route, operations) in api.description["paths"].as_object().unwrap() {
        let is_json =
            !["/v1/send", "/v1/events", "/v1/openapi"].iter().any(|other| route.starts_with(other));
        for method in operations.as_object().unwrap().keys().filter(|_| is_json) {
            assert!(
                api.called.contains(&(route.clone(), method.clone())),
                "{method} {route} is not checked"
            );
        }
    }
}
