use std::time::Duration;

use axum::Json;
use axum::extract::State;
use broker_proto::{ApiError, ErrorCode, LeaseCheck, Target, Token, TokenRequest};

use super::Context;
use super::wire::{Answer, Body, DONE, Done, parse_body};
use crate::broker::Broker;
use crate::caller::Caller;
use crate::digest::fingerprint;
use crate::grant::{Ask, Lookup};
use crate::oauth::scope;

const USUAL_WAIT_SECS: u64 = 30;
const LONGEST_WAIT_SECS: u64 = 300;

/// Get a live access token.
#[utoipa::path(
    post,
    path = "/v1/token",
    request_body = TokenRequest,
    responses((status = OK, body = Token)),
)]
pub(super) async fn token(broker: &Broker, caller: &Caller, body: &[u8]) -> Answer<Token> {
    let request: TokenRequest = parse_body(body)?;
    let wait = match request.timeout.unwrap_or(USUAL_WAIT_SECS) {
        seconds @ 1..=LONGEST_WAIT_SECS => Duration::from_secs(seconds),
        _ => {
            return Err(ApiError::new(
                ErrorCode::BadRequest,
                format_args!("the timeout is from 1 to {LONGEST_WAIT_SECS} s"),
            )
            .into());
        }
    };
    let ask = Ask {
        kind: None,
        scopes: scope::from_caller(&request.scopes)?,
        min_ttl: Duration::from_secs(request.min_ttl.unwrap_or(0)),
        rejected: request.rejected.map(|token| fingerprint(bare(token.expose()))),
    };
    let grant = broker
        .registry
        .require(&Target { target: request.target, account: request.account }, Lookup::Covering)
        .await?;
    let served = match request.verify {
        true => broker.sender.verified_token(&grant, &ask, caller, wait).await?,
        false => grant.token(&ask, caller, wait).await?,
    };
    if served.token.is_bound {
        let message = format!(
            "the tokens of {} are bound to a key in the vault (DPoP), so one is of no use alone",
            served.terms.name
        );
        return Err(ApiError::new(ErrorCode::Forbidden, message)
            .with_hint("use `brokerctl request` or `brokerctl mcp`, which sign each request")
            .into());
    }
    Ok(Json(Token {
        access_token: served.token.value.clone(),
        token_type: "Bearer".into(),
        expires_at: served.expires_at,
        scopes: served.scopes,
        lease: [&*grant.id, &served.generation, &served.token.fingerprint].join("."),
    }))
}

/// Check that a lease still holds. It never refreshes, and never picks another account.
#[utoipa::path(
    post,
    path = "/v1/leases/check",
    request_body = LeaseCheck,
    responses((status = OK, body = Done)),
)]
pub(super) async fn check_lease(
    State(Context { broker, .. }): State<Context>,
    Body(check): Body<LeaseCheck>,
) -> Answer<Done> {
    let [id, generation, token] = check.lease.trim().split('.').collect::<Vec<_>>()[..] else {
        return Err(ApiError::new(
            ErrorCode::BadRequest,
            "that is not a lease from POST /v1/token",
        )
        .into());
    };
    broker.registry.open().await?;
    let grant = broker.registry.by_id(id).ok_or_else(|| {
        ApiError::new(ErrorCode::LeaseEnded, "the lease has ended: its login is gone")
    })?;
    // An answer that has come does not need its token to be alive any more.
    match check.answered {
        true => grant.check_generation(generation)?,
        false => grant.check_lease(generation, token)?,
    }
    DONE
}

/// The token in what a caller reports, which may be the whole header's value.
fn bare(reported: &str) -> &str {
    let reported = reported.trim();
    reported
        .split_once(' ')
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map_or(reported, |(_, token)| token.trim())
}
