//! The authorization code flow, with PKCE.

use std::sync::Arc;
use std::time::Duration;

use broker_proto::LoginStep;
use http::Method;
use oauth2::basic::BasicClient;
use oauth2::{
    AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
};
use tokio::sync::oneshot;
use url::Url;

use super::attempt::{Attempt, not_approved};
use super::callback::{Callback, Port, USUAL_URI};
use super::plan::Plan;
use super::redirect::Redirect;
use super::run::{Obtained, Run, TIME_TO_APPROVE};
use crate::clock::Moment;
use crate::net::{Connection, redirect_target};
use crate::oauth::{Obstacle, Purpose, Registration};

const PROBE_WAIT: Duration = Duration::from_secs(10);
const AFTER_NO_CALLBACK: &str = "run `brokerctl login` again; if the browser showed an error about \
    the redirect, see --redirect-uri; if about the client, run `brokerctl logout NAME --forget` \
    first";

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

    let redirect = run.attempt.expect_redirect(request.state.secret(), &redirect_uri);
    run.remember(|memo| memo.never_called_back = true);
    run.show(plan, LoginStep::Browser { url: request.url.into(), paste }, TIME_TO_APPROVE);
    let redirect = await_redirect(&run.attempt, callback, redirect).await?;
    run.remember(|memo| memo.never_called_back = redirect.error().is_some_and(is_about_client));

    let code = redirect.into_code(&plan.server)?;
    run.attempt.begin_redeeming();
    loop {
        let server = plan.authority.reached_by(run.net());
        let sent = Moment::now();
        let reply = server.exchange_code(&code, request.verifier.secret(), &redirect_uri).await;
        if !plan.move_secret_to_body(reply.failure.as_ref()) {
            return run.accept("the code exchange", reply, sent);
        }
    }
}

/// However this ends, the callback's port is free afterwards.
async fn await_redirect(
    attempt: &Arc<Attempt>,
    callback: Callback,
    redirect: oneshot::Receiver<Redirect>,
) -> Result<Redirect, Obstacle> {
    tokio::select! {
        Ok(redirect) = redirect => Ok(redirect),
        never = callback.serve(attempt.clone()) => match never {},
        () = tokio::time::sleep(TIME_TO_APPROVE) => Err(not_approved(AFTER_NO_CALLBACK).into()),
    }
}

/// Opens the callback, and settles on a client that the server will send there.
async fn prepare_client(run: &Run, plan: &mut Plan) -> Result<Callback, Obstacle> {
    let known = run.known_registration(plan, Purpose::Browser);
    let registered_uri = known.as_ref().and_then(|known| known.redirect_uri.clone());
    let callback = match &plan.options.redirect_uri {
        Some(exact) => listen(exact, Port::Required).await?,
        None => listen(registered_uri.as_deref().unwrap_or(USUAL_URI), Port::Preferred).await?,
    };
    if plan.authority.client.is_some() {
        return Ok(callback);
    }
    let mut is_outgrown = false;
    if let Some(known) = known {
        plan.authority.client = Some(known.client.clone());
        if still_serves(run, plan, &known, &callback.uri).await? {
            // A server may drop, without a word, the scopes that a client was not registered for.
            is_outgrown = known.is_outgrown_by(&plan.scopes);
            plan.registration = Some(known);
            if !is_outgrown {
                return Ok(callback);
            }
        }
    }
    match run.register(plan, Some(&callback.uri)).await {
        // The old client may get the new scopes all the same.
        Err(_) if is_outgrown => return Ok(callback),
        registered => registered?,
    }
    match plan.registration.as_ref().and_then(|new| new.redirect_uri.as_ref()) {
        Some(respelled) if *respelled != callback.uri => {
            // The new spelling has the same port.
            drop(callback);
            listen(respelled, Port::Required).await
        }
        _ => Ok(callback),
    }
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
    Ok(!is_refused(run, plan, Request::new(plan, uri)?.url).await)
}

/// No answer is not a refusal.
async fn is_refused(run: &Run, plan: &Plan, url: Url) -> bool {
    let probe = reqwest::Request::new(Method::GET, url.clone());
    let opened =
        run.net().open_within(&plan.authority.route, Connection::Pooled, probe, PROBE_WAIT);
    let Ok(response) = opened.await else { return false };
    let Some(target) = redirect_target(&url, response.status(), response.headers()) else {
        return matches!(response.status().as_u16(), 400..=404 | 422);
    };
    match Redirect::from_query(target.query().unwrap_or_default()) {
        Some(redirect) => redirect.error().is_some_and(is_about_client),
        None => target.query_pairs().any(|(name, _)| name == "error"),
    }
}

fn is_about_client(error: &str) -> bool {
    ["invalid_client", "unauthorized_client", "invalid_scope", "invalid_request"].contains(&error)
}

fn without_port(uri: &str) -> Option<Url> {
    let mut url = Url::parse(uri).ok()?;
    let _ = url.set_port(None);
    Some(url)
}

async fn listen(uri: &str, port: Port) -> Result<Callback, Obstacle> {
    Callback::open(uri, port).await.map_err(|error| {
        Obstacle::at(
            "opening the callback",
            format_args!("{uri}: {error}"),
            "stop the program that has that port, or name another with --redirect-uri",
        )
    })
}

impl Request {
    fn new(plan: &Plan, redirect_uri: &str) -> Result<Self, Obstacle> {
        let (Some(endpoint), Some(client), Ok(redirect_uri)) = (
            plan.server.authorization_endpoint.clone(),
            &plan.authority.client,
            RedirectUrl::new(redirect_uri.to_owned()),
        ) else {
            return Err(plan.needs_client("there is no client to authorize"));
        };
        let mut bare = endpoint.clone();
        bare.set_query(None);
        bare.set_fragment(None);
        let client = BasicClient::new(ClientId::new(client.id.clone()))
            .set_auth_uri(AuthUrl::from_url(bare))
            .set_redirect_uri(redirect_uri);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let mut request = client
            .authorize_url(|| CsrfToken::new_random_len(32))
            .set_pkce_challenge(challenge)
            .add_scopes(plan.scopes.iter().cloned().map(Scope::new));
        if let Some(resource) = &plan.authority.resource {
            request = request.add_extra_param("resource", resource);
        }
        if let Some(key) = &plan.authority.dpop {
            request = request.add_extra_param("dpop_jkt", key.thumbprint());
        }
        for (name, value) in plan.extra_params() {
            request = request.add_extra_param(name, value);
        }
        let (url, state) = request.url();
        Ok(Self { url: with_query_of(&endpoint, url), state, verifier })
    }
}

/// An endpoint's own query is kept, but no parameter may be sent twice (RFC 6749, section 3.1).
fn with_query_of(endpoint: &Url, mut request: Url) -> Url {
    let is_free = |pair: &&str| {
        let name = url::form_urlencoded::parse(pair.as_bytes()).next().map(|(name, _)| name);
        name.is_some_and(|name| request.query_pairs().all(|(taken, _)| taken != name))
    };
    let own = endpoint.query().unwrap_or_default().split('&').filter(is_free);
    let query = own.chain(request.query()).collect::<Vec<_>>().join("&");
    request.set_query(Some(&query));
    request
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use tokio::time::timeout;

    use super::*;
    use crate::login::attempt::Subject;

    #[tokio::test(start_paused = true)]
    async fn the_port_is_held_for_ten_minutes_and_then_released() {
        let callback = listen("http://127.0.0.1/callback", Port::Required).await.unwrap();
        let url = Url::parse(&callback.uri).unwrap();
        let address = ("127.0.0.1", url.port().unwrap());
        let [grant_id, name, account] = ["id", "name", "default"].map(String::from);
        let attempt = Attempt::new(Subject { grant_id, name, url, account });
        let redirect = attempt.expect_redirect("state", &callback.uri);
        let mut wait = std::pin::pin!(await_redirect(&attempt, callback, redirect));

        assert!(timeout(Duration::from_secs(599), &mut wait).await.is_err());
        assert!(TcpListener::bind(address).is_err());

        let ended = timeout(Duration::from_secs(2), &mut wait).await.unwrap();
        assert!(ended.unwrap_err().error.message.contains("in time"));
        TcpListener::bind(address).unwrap();
    }
}
