//! What to tell a person whose login a server has refused.

use broker_proto::ApiError;

use crate::oauth::{Failure, FailureKind, Obstacle};

const SCOPE_FLAG: &str = "--scope";

pub(super) fn refusal(step: &str, failure: &Failure) -> Obstacle {
    if let FailureKind::Blocked(error) = &failure.kind {
        return ApiError::clone(error).into();
    }
    let obstacle = Obstacle::at(step, failure, failure.hint.unwrap_or_else(|| hint(failure)));
    if failure.has_code("invalid_scope") {
        return obstacle.passed_by(SCOPE_FLAG, None);
    }
    if failure.is_temporary() { obstacle.temporary() } else { obstacle }
}

pub(super) fn is_about_scopes(obstacle: &Obstacle) -> bool {
    obstacle.remedy.as_ref().is_some_and(|remedy| remedy.flag == SCOPE_FLAG)
}

/// Names the flag that is most likely to help.
fn hint(failure: &Failure) -> &'static str {
    match failure.code.as_deref().unwrap_or_default() {
        "access_denied" => "the consent was declined; run `brokerctl login` again and approve it",
        "invalid_scope" => {
            "run `brokerctl login` with --scope, naming scopes that the server grants"
        }
        "invalid_target" | "invalid_resource" => {
            "run `brokerctl login` with --no-resource, or name the right one with --resource"
        }
        "invalid_dpop_proof" => {
            "run `brokerctl login` with --dpop; if you did, `brokerctl doctor URL` checks the clock"
        }
        "invalid_client" | "unauthorized_client" => {
            "check the client's ID and secret; a registered client is made anew at the next \
             `brokerctl login`"
        }
        _ if failure.mentions("resource") => {
            "if the server rejects the resource parameter, run `brokerctl login` with --no-resource"
        }
        _ if failure.is_temporary() => "run `brokerctl login` again later",
        _ => "run `brokerctl login` again; `brokerctl doctor URL` shows what the server offers",
    }
}
