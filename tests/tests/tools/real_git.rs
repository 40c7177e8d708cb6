//! Real git, against `git http-backend` behind a check of the token.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use broker_tests::mock::Seen;
use broker_tests::{Mock, Output, Sandbox};
use http::StatusCode;
use http::header::WWW_AUTHENTICATE;

use crate::{installed, log_in_at};

#[tokio::test]
#[ignore = "needs git"]
async fn git_clones_and_pushes_with_the_token_as_a_password() {
    across_a_rotation_and_a_rejection("Basic", |token| {
        BASE64_STANDARD.encode(format!("oauth2:{token}"))
    })
    .await;
}

#[tokio::test]
#[ignore = "needs git 2.46 or newer"]
async fn git_clones_and_pushes_with_a_bearer_token() {
    across_a_rotation_and_a_rejection("Bearer", str::to_owned).await;
}

async fn across_a_rotation_and_a_rejection(scheme: &'static str, encode: fn(&str) -> String) {
    let (forge, sandbox) = (Mock::oauth(), installed());
    log_in_at(&sandbox, &forge, &forge.url(""), "forge", &[]).await;
    let (home, live) = (sandbox.home().to_owned(), Arc::new(Mutex::new("access-1")));
    let accept = |token| *live.lock().unwrap() = token;
    let accepted = live.clone();
    forge.on("*", move |seen| {
        let expected = format!("{scheme} {}", encode(&accepted.lock().unwrap()));
        if seen.header("authorization") == Some(&expected) {
            return backend(&home, seen);
        }
        let challenge = [(WWW_AUTHENTICATE, format!("{scheme} realm=\"forge\""))];
        (StatusCode::UNAUTHORIZED, challenge).into_response()
    });
    let helper = format!("[credential \"{}\"]\nhelper = !brokerctl git-credential", forge.url(""));
    sandbox.write(".gitconfig", format!("[user]\nname = t\nemail = t@example.com\n{helper}\n"));
    let commit_and_push = async || {
        git(&sandbox, "-C clone commit --allow-empty -m step").await.success();
        git(&sandbox, "-C clone push origin HEAD:refs/heads/main").await
    };

    git(&sandbox, "init --bare app.git").await.success();
    git(&sandbox, &format!("clone {} clone", forge.url("/app.git"))).await.success();
    commit_and_push().await.success();

    sandbox.run_with_input(&["token", "forge", "--rejected"], "access-1").await.success();
    accept("access-2");
    commit_and_push().await.success();

    // git does not retry: it reports the refusal, and the next command has the new token.
    accept("access-3");
    commit_and_push().await.exits(128);
    commit_and_push().await.success();

    assert_eq!(git(&sandbox, "-C app.git rev-list --count main").await.line(), "4");
    assert_eq!(forge.requests("/token").len(), 3);
}

async fn git(sandbox: &Sandbox, words: &str) -> Output {
    let mut git = sandbox.command("git");
    git.env("GIT_TERMINAL_PROMPT", "0").env("GIT_CONFIG_NOSYSTEM", "1");
    Output::of(git.args(words.split(' '))).await
}

fn backend(root: &Path, seen: &Seen) -> Response {
    let mut cgi = Command::new("git")
        .arg("http-backend")
        .envs([("HOME", root), ("GIT_PROJECT_ROOT", root)])
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REMOTE_USER", "t"),
            ("REQUEST_METHOD", &seen.method),
            ("PATH_INFO", &seen.path),
            ("QUERY_STRING", &seen.query),
            ("CONTENT_TYPE", seen.header("content-type").unwrap_or_default()),
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    cgi.stdin.take().unwrap().write_all(&seen.body).unwrap();
    let output = cgi.wait_with_output().unwrap().stdout;
    let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
    let head = str::from_utf8(&output[..end]).unwrap().lines();
    head.filter_map(|line| line.split_once(": "))
        .fold(Response::builder(), |answer, (name, value)| answer.header(name, value))
        .body(output[end + 4..].to_vec().into())
        .unwrap()
}
