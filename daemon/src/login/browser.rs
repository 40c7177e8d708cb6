//! The authorization code flow, with PKCE.

use std::time::Duration;

use broker_proto::LoginStep;
use http::Method;
use oauth2::basic::BasicClient;
use oauth2::{
    AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
};
use url::Url;

use super::attempt::not_approved;
use super::callback::{Callback, USUAL_URI};
use super::flow::{Obtained, Run, TIME_TO_APPROVE};
use super::plan::Plan;
use super::redirect::Redirect;
use crate::clock::Moment;
use crate::net::{Connection, redirect_target};
use crate::oauth::{Obstacle, Registration};

const PROBE_WAIT: Duration = Duration::from_secs(10);
const AFTER_NO_CALLBACK: &str = "run `brokerctl login` again; if the browser showed an error about the redirect, see --redirect-uri; if about the client, run `brokerctl logout NAME --forget` first";

struct Request {
    url: Url,
    state: CsrfToken,
    verifier: PkceCodeVerifier,
}

pub(super) async fn obtain(run: &Run, plan: &mut Plan) -> Result<Obtained, Obstacle> {
    let callback = prepare_client(run, plan).await?;
    let redirect_uri = callback.uri.clone();
    let request = Request::new(plan, &redirect_uri)?;
    let paste = !callback.is_listening();
    if plan.registration.is_none() && !paste {
        plan.notes.push(format!(
            "The client must have the redirect URI {redirect_uri}; --redirect-uri names another."
        ));
    }

    let redirect = run.attempt.expect_redirect(request.state.secret());
    run.remember(|memo| memo.never_called_back = true);
    run.show(plan, LoginStep::Browser { url: request.url.into(), paste }, TIME_TO_APPROVE);
    let redirect = tokio::select! {
        Ok(redirect) = redirect => redirect,
        never = callback.serve(run.attempt.clone()) => match never {},
        () = tokio::time::sleep(TIME_TO_APPROVE) => return Err(not_approved(AFTER_NO_CALLBACK).into()),
    };
    run.remember(|memo| memo.never_called_back = redirect.error().is_some_and(is_about_client));

    let code = redirect.into_code(&plan.server)?;
    run.attempt.begin_redeeming();
    loop {
        let (server, sent) = (plan.authority.reached_by(run.net()), Moment::now());
        let reply = server.exchange_code(&code, request.verifier.secret(), &redirect_uri).await;
        if !plan.move_secret_to_body(reply.failure.as_ref()) {
            return run.accept("the code exchange", reply, sent);
        }
    }
}

/// Opens the callback, and settles on a client that the server will send there.
async fn prepare_client(run: &Run, plan: &mut Plan) -> Result<Callback, Obstacle> {
    let known = run.known_registration(plan, true);
    let registered_uri = known.as_ref().and_then(|known| known.redirect_uri.clone());
    let mut callback = match &plan.options.redirect_uri {
        Some(exact) => listen(exact, false).await?,
        None => listen(registered_uri.as_deref().unwrap_or(USUAL_URI), true).await?,
    };
    if plan.authority.client.is_some() {
        return Ok(callback);
    }
    if let Some(known) = known {
        plan.authority.client = Some(known.client.clone());
        if still_serves(run, plan, &known, &callback.uri).await? {
            plan.registration = Some(known);
            return Ok(callback);
        }
    }
    run.register(plan, Some(&callback.uri)).await?;
    if let Some(respelled) = plan
        .registration
        .as_ref()
        .and_then(|new| new.redirect_uri.as_ref())
        .filter(|uri| **uri != callback.uri)
    {
        drop(callback);
        callback = listen(respelled, false).await?;
    }
    Ok(callback)
}

/// A server shows its refusal of a client to the browser alone, and never calls back. So where
/// there is a doubt, the authorization URL is fetched once before a person is sent there.
async fn still_serves(
    run: &Run,
    plan: &Plan,
    known: &Registration,
    uri: &str,
) -> Result<bool, Obstacle> {
    let registered = known.redirect_uri.as_deref().unwrap_or_default();
    if without_port(registered) != without_port(uri) {
        return Ok(false);
    }
    let is_in_doubt = plan.was_refused || run.memo().never_called_back;
    if registered == uri && known.allows(&plan.scopes) && !is_in_doubt {
        return Ok(true);
    }
    let url = Request::new(plan, uri)?.url;
    let probe = reqwest::Request::new(Method::GET, url.clone());
    let Ok(response) =
        run.net().open_within(&plan.authority.route, Connection::Pooled, probe, PROBE_WAIT).await
    else {
        return Ok(true);
    };
    let target = redirect_target(&url, response.status(), response.headers());
    let has_error = target.is_some_and(|target| {
        match Redirect::from_query(target.query().unwrap_or_default()) {
            Some(redirect) => redirect.error().is_some_and(is_about_client),
            None => target.query_pairs().any(|(name, _)| name == "error"),
        }
    });
    Ok(!has_error && !matches!(response.status().as_u16(), 400..=404 | 422))
}

fn is_about_client(error: &str) -> bool {
    ["invalid_client", "unauthorized_client", "invalid_scope", "invalid_request"].contains(&error)
}

fn without_port(uri: &str) -> Option<Url> {
    let mut url = Url::parse(uri).ok()?;
    let _ = url.set_port(None);
    Some(url)
}

async fn listen(uri: &str, may_move: bool) -> Result<Callback, Obstacle> {
    Callback::open(uri, may_move).await.map_err(|error| {
        Obstacle::at(
            "opening the callback",
            format_args!("{uri}: {error}"),
            "stop the program that has that port, or name another with --redirect-uri",
        )
    })
}

impl Request {
    fn new(plan: &Plan, redirect_uri: &str) -> Result<Self, Obstacle> {
        let redirect_uri = RedirectUrl::new(redirect_uri.to_owned()).ok();
        let ((endpoint, client), redirect_uri) = (plan.server.authorization_endpoint.clone())
            .zip(plan.authority.client.as_ref())
            .zip(redirect_uri)
            .ok_or_else(|| plan.needs_client("there is no client to authorize"))?;
        let client = BasicClient::new(ClientId::new(client.id.clone()))
            .set_auth_uri(AuthUrl::from_url(endpoint))
            .set_redirect_uri(redirect_uri);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let request = client
            .authorize_url(|| CsrfToken::new_random_len(32))
            .set_pkce_challenge(challenge)
            .add_scopes(plan.scopes.iter().cloned().map(Scope::new));

        let resource =
            plan.authority.resource.clone().map(|resource| ("resource".to_owned(), resource));
        let key = plan.authority.dpop.as_ref().map(|key| ("dpop_jkt".to_owned(), key.thumbprint()));
        let params = resource.into_iter().chain(key).chain(plan.extra_params());
        let (url, state) = params
            .fold(request, |request, (name, value)| request.add_extra_param(name, value))
            .url();
        Ok(Self { url, state, verifier })
    }
}
