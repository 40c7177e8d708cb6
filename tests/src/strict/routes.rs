//! Leads each request through the gates, limits and faults to its endpoint.

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use http::StatusCode;
use http::header::RETRY_AFTER;
use serde_json::json;

use super::ledger::Ledger;
use super::resource::split_connection;
use super::{Registration, Shared, Step, When, tools};
use crate::hang_up;
use crate::mock::Seen;

pub(super) fn router(ledger: Shared) -> Router {
    Router::new().fallback(receive).with_state(ledger)
}

async fn receive(State(ledger): State<Shared>, request: Request) -> Response {
    let request = Seen::read(request).await;
    let step = step_of(&request);
    {
        let counts = &mut ledger.lock().unwrap().counts;
        counts.requests += 1;
        counts.token_requests += u64::from(matches!(step, Step::Exchange | Step::Refresh));
    }
    match step {
        // MCP cancels a call by closing its stream.
        Step::Call => answer(ledger, step, request).await,
        // A server does not undo its work because the client has hung up.
        _ => tokio::spawn(answer(ledger, step, request)).await.unwrap(),
    }
}

fn step_of(request: &Seen) -> Step {
    match (request.method.as_str(), request.path.as_str()) {
        ("POST", "/oauth/register") => Step::Register,
        ("GET", "/oauth/authorize") => Step::Authorize,
        ("POST", "/oauth/token")
            if request.param("grant_type").as_deref() == Some("refresh_token") =>
        {
            Step::Refresh
        }
        ("POST", "/oauth/token") => Step::Exchange,
        ("POST", "/oauth/revoke") => Step::Revoke,
        (_, path) if path.starts_with("/.well-known/") => Step::Discover,
        _ => Step::Call,
    }
}

async fn answer(ledger: Shared, step: Step, request: Seen) -> Response {
    if is_lost(&ledger, step, When::Before).await {
        return hang_up();
    }
    let (answer, delay, revisions) = {
        let mut ledger = ledger.lock().unwrap();
        (ledger.act(step, &request), ledger.knobs.delay, ledger.knobs.revisions.clone())
    };
    let answer = match answer {
        Some(answer) => answer,
        None => tools::serve(revisions, request).await,
    };
    if matches!(step, Step::Exchange | Step::Refresh) && !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    if is_lost(&ledger, step, When::After).await { hang_up() } else { answer }
}

async fn is_lost(ledger: &Shared, step: Step, when: When) -> bool {
    let barrier = ledger.lock().unwrap().gates.take(step, when);
    match barrier {
        Some(barrier) => barrier.loses_request().await,
        None => false,
    }
}

impl Ledger {
    /// `None` is an MCP request that has been let in.
    fn act(&mut self, step: Step, request: &Seen) -> Option<Response> {
        if self.knobs.require_user_agent && request.header("user-agent").is_none() {
            return Some(StatusCode::FORBIDDEN.into_response());
        }
        if let Err(seconds) = self.admit(step) {
            return Some(
                (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, seconds)], "slow down")
                    .into_response(),
            );
        }
        let answer = match (step, self.knobs.fail_status) {
            (Step::Exchange | Step::Refresh | Step::Revoke, Some(status)) => {
                (StatusCode::from_u16(status).unwrap(), "out of order").into_response()
            }
            (Step::Discover, _) => self.metadata(&request.path),
            (Step::Register, _) if self.knobs.registration == Registration::Off => {
                StatusCode::NOT_FOUND.into_response()
            }
            (Step::Register, _) => self.register(request).into_response(),
            (Step::Authorize, _) => self.authorize(request).into_response(),
            (Step::Exchange, _) => self.exchange(request).into_response(),
            (Step::Refresh, _) => self.refresh(request).into_response(),
            (Step::Revoke, _) => self.revoke(request).into_response(),
            (Step::Call, _) => self.call(request)?,
        };
        if matches!(step, Step::Exchange | Step::Refresh) && self.knobs.drop_answers > 0 {
            self.knobs.drop_answers -= 1;
            return Some(hang_up());
        }
        Some(answer)
    }

    fn call(&mut self, request: &Seen) -> Option<Response> {
        let Some((connection, below)) = split_connection(&request.path) else {
            return Some(StatusCode::NOT_FOUND.into_response());
        };
        self.challenge(connection, request).or_else(|| {
            let body = || String::from_utf8_lossy(&request.body);
            let echo = || Json(json!({ "method": request.method, "path": below, "body": body() }));
            (!below.is_empty()).then(|| echo().into_response())
        })
    }
}
