//! The browser login, and each way that its callback closes.

use broker_client::{ErrorCode, LoginStep};
use broker_tests::strict::Knobs;
use broker_tests::{Running, Sandbox, Strict, browser, eventually, free_port};
use tokio::net::TcpStream;

use crate::support::*;

/// A login whose callback has a port to itself, so that its release can be seen.
async fn login_on_own_port(server: &Strict, sandbox: &Sandbox) -> (Running, String, u16) {
    let port = free_port();
    let callback = format!("http://127.0.0.1:{port}/callback");
    let mut login =
        sandbox.start_login(&[&server.resource(), "--name", NAME, "--redirect-uri", &callback]);
    let url = login.url().await;
    (login, url, port)
}

async fn assert_released(port: u16) {
    eventually("the port's release", async || {
        TcpStream::connect(("127.0.0.1", port)).await.is_err()
    })
    .await;
}

async fn cancel(sandbox: &Sandbox) {
    let client = sandbox.client();
    client.cancel_login(&client.status().await.unwrap().logins[0].id).await.unwrap();
}

#[tokio::test]
async fn a_url_is_all_that_login_needs() {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    let output =
        sandbox.login(&[&server.resource()]).await.success().says("left").says("not in a keyring");
    let [url] = &sandbox.browser_visits()[..] else { panic!("{:?}", sandbox.browser_visits()) };
    assert_eq!(output.says(url).stdout, "");
    assert_eq!(param(url, "scope").unwrap(), "mcp:read mcp:write");
    assert!(server.accepts(&sandbox.token(&server.resource()).await));
}

#[tokio::test]
async fn the_persons_scopes_replace_the_resources_and_are_remembered() {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    sandbox.login(&[&server.resource(), "--name", NAME, "--scope", "mcp:admin"]).await.success();
    sandbox.login(&[NAME]).await.success();
    assert_eq!(sandbox.grant(NAME).await.scopes, ["mcp:admin"]);
}

#[tokio::test]
async fn accounts_on_one_resource_stay_apart() {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    let url = server.resource();
    let token = async |account| sandbox.run(&["token", &url, "--account", account]).await;
    for account in ["home", "office"] {
        sandbox.login(&[&url, "--account", account]).await.success();
    }
    sandbox.run(&["token", &url]).await.exits(3).says("home").says("office");
    assert_ne!(token("home").await.success().line(), token("office").await.success().line());
    assert_eq!(server.counts().registrations, 2);

    sandbox.run(&["logout", &url, "--account", "home"]).await.success();
    token("home").await.exits(3);
    assert!(server.accepts(&token("office").await.success().line()));
}

#[tokio::test]
async fn stray_requests_do_not_end_the_wait_and_the_right_one_frees_the_port() {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    let (login, url, port) = login_on_own_port(&server, &sandbox).await;
    let _silent = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    for stray in
        ["favicon.ico", "callback", "callback?code=x&state=wrong", "callback?error=access_denied"]
    {
        assert_eq!(
            browser::visit(&format!("http://127.0.0.1:{port}/{stray}")).await.status,
            Some(400),
            "{stray}"
        );
    }
    assert_eq!(browser::visit(&url).await.status, Some(200));
    login.finish().await.success();
    assert_released(port).await;
}

#[tokio::test]
async fn a_wrong_or_missing_iss_fails_the_login_before_the_code_is_sent() {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    for tamper in [|url: &str| format!("{}&iss=http://127.0.0.1:1", url), str::to_owned] {
        let mut login = sandbox.start_login(&[&server.resource()]);
        let redirect = browser::redirect(&login.url().await).await;
        let iss: String =
            url::form_urlencoded::byte_serialize(server.issuer().as_bytes()).collect();
        browser::visit(&tamper(&redirect.replace(&format!("&iss={iss}"), ""))).await;
        login.finish().await.exits(1).says("iss");
    }
    assert_eq!(server.counts().token_requests, 0);
}

#[tokio::test]
async fn a_cancelled_second_login_leaves_the_first_although_it_rotated_meanwhile() {
    let (server, sandbox) = logged_in().await;
    let (login, _, port) = login_on_own_port(&server, &sandbox).await;
    let token = rotate(&sandbox).await.success().line();
    cancel(&sandbox).await;
    login.finish().await.exits(1).says("cancelled");
    assert_released(port).await;
    assert_eq!(sandbox.token(NAME).await, token);
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
async fn a_denied_second_login_leaves_the_first() {
    let (server, sandbox) = logged_in().await;
    server.set(|knobs| knobs.deny_consent = true);
    sandbox.login(&[NAME]).await.exits(1);
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
async fn a_new_login_replaces_a_pending_one_and_both_waiters_get_its_result() {
    let (server, sandbox) = (Strict::start(), Sandbox::new());
    let (first, _, first_port) = login_on_own_port(&server, &sandbox).await;
    let (second, url, _) = login_on_own_port(&server, &sandbox).await;
    assert_released(first_port).await;
    browser::visit(&url).await;
    first.finish().await.success();
    second.finish().await.success();
    assert_serves(&server, &sandbox).await;
}

#[tokio::test]
async fn a_second_login_reuses_the_registration_and_revokes_nothing() {
    let (server, sandbox) =
        logged_in_with(Knobs { ignore_callback_port: true, ..Knobs::default() }).await;
    let old = sandbox.token(NAME).await;
    sandbox.login(&[NAME]).await.success();
    assert_ne!(sandbox.token(NAME).await, old);
    assert_eq!((server.counts().registrations, server.counts().revocations), (1, 0));
    assert_survives_restart(&server, &sandbox).await;
}

#[tokio::test]
async fn a_login_that_cannot_be_renewed_replaces_one_that_can_only_when_forced() {
    let (server, sandbox) = logged_in().await;
    server.set(|knobs| knobs.issue_refresh_tokens = false);
    sandbox.login(&[NAME]).await.exits(1).says("--force");
    assert!(sandbox.grant(NAME).await.renewable);

    sandbox.login(&[NAME, "--force"]).await.success().says("renewed");
    assert_survives_restart(&server, &sandbox).await;
    rotate(&sandbox).await.exits(3);
}

#[tokio::test]
async fn a_gui_can_start_follow_and_cancel_a_login() {
    use broker_client::Event;

    let (server, sandbox) = (Strict::start(), Sandbox::new());
    let client = sandbox.client();
    client.status().await.unwrap();
    let mut events = client.events();
    let mut next = async || broker_tests::within("an event", events.next()).await.unwrap();
    assert!(matches!(next().await, Event::Sync));

    let login = client.start_login(server.resource()).await.unwrap();
    assert!(matches!(login.step, Some(LoginStep::Browser { paste: false, .. })));
    assert!((500..=600).contains(&login.expires_in));
    assert!(matches!(next().await, Event::LoginStarted { login } if login.step.is_none()));
    client.cancel_login(&login.id).await.unwrap();
    assert_eq!(
        client.wait_login(&login.id).await.unwrap_err().code(),
        Some(ErrorCode::LoginCancelled)
    );
    assert!(matches!(next().await, Event::LoginEnded { error: Some(_), .. }));

    log_in_by_library(&client, &server.resource(), NAME).await;
    while !matches!(next().await, Event::Grant { grant } if grant.name == NAME) {}
    assert!(client.logout(NAME).await.unwrap().revoked);
}

#[tokio::test]
async fn a_cancel_after_the_approval_comes_too_late_and_drops_no_token() {
    use broker_tests::strict::{Step, When};

    let (server, sandbox) = logged_in().await;
    let (client, old) = (sandbox.client(), sandbox.token(NAME).await);
    let login = client.start_login(NAME).await.unwrap();
    let Some(broker_client::LoginStep::Browser { url, .. }) = &login.step else { panic!() };
    let gate = server.hold(Step::Exchange, When::After);
    client.paste_redirect(&login.id, browser::redirect(url).await).await.unwrap();
    gate.reached().await;
    assert!(client.cancel_login(&login.id).await.unwrap_err().to_string().contains("too late"));
    gate.open();
    client.wait_login(&login.id).await.unwrap();
    assert_ne!(sandbox.token(NAME).await, old);
}
