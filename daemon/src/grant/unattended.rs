//! Tokens for grants with no user. Their first token and each later one are obtained alike.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use broker_proto::{ApiError, ErrorCode, Flow, LoginOptions, Secret, Target, parse_web_url};
use zeroize::Zeroizing;

use super::{Ask, Kind, Lookup, Registry};
use crate::caller::Caller;
use crate::oauth::{Authority, Failure, FailureKind, Reply, Server};
use crate::task;

const MAX_JWT_BYTES: u64 = 256 * 1024;
const IDP_WAIT: Duration = Duration::from_secs(30);

/// `name` is the grant that the tokens are for.
pub(crate) async fn obtain(
    registry: &Arc<Registry>,
    server: &Server<'_>,
    options: &LoginOptions,
    scopes: &[String],
    name: &str,
) -> Reply {
    let assertion = match &options.flow {
        Some(Flow::ClientCredentials) => {
            return server.client_credentials(scopes, &options.params).await;
        }
        Some(Flow::Assertion { file }) => read_jwt(file).await,
        Some(Flow::Idp { grant }) => from_idp_grant(registry, server, grant, scopes, name).await,
        Some(Flow::IdpToken { token_endpoint, client_id, id_token_file }) => {
            from_idp_token(server, token_endpoint, client_id, id_token_file, scopes).await
        }
        Some(Flow::Browser | Flow::Device) | None => {
            Err(Failure::not_spent("this login needs a person"))
        }
    };
    // An identity assertion carries its scopes inside.
    let scopes = if matches!(options.flow, Some(Flow::Assertion { .. })) { scopes } else { &[] };
    match assertion {
        Ok(assertion) => server.jwt_bearer(&assertion, scopes, &options.params).await,
        Err(failure) => failure.into(),
    }
}

/// The ID token comes through the other grant's own `token`, so that grant's mutex still
/// serializes its rotation, however many depend on it.
async fn from_idp_grant(
    registry: &Arc<Registry>,
    server: &Server<'_>,
    idp: &str,
    scopes: &[String],
    name: &str,
) -> Result<Secret, Failure> {
    let blocked = |error: ApiError| {
        Failure::new(
            FailureKind::Blocked(error.into()),
            "the identity provider's grant gave no ID token",
        )
    };
    let grant = registry.require(&Target::from(idp), Lookup::Exact).await.map_err(blocked)?;
    if !grant.terms().has_user() {
        return Err(blocked(ApiError::new(
            ErrorCode::BadRequest,
            format_args!("{idp} has no user, so it cannot vouch for one"),
        )));
    }
    let ask = Ask { kind: Some(Kind::Identity), ..Ask::default() };
    let caller = Caller { pid: None, program: format!("the grant {name}").into() };
    let served = grant.token(&ask, &caller, IDP_WAIT).await.map_err(blocked)?;
    served
        .terms
        .authority
        .reached_by(server.net)
        .identity_assertion(&served.token.value, server.authority, scopes)
        .await
}

async fn from_idp_token(
    server: &Server<'_>,
    endpoint: &str,
    client_id: &str,
    file: &str,
    scopes: &[String],
) -> Result<Secret, Failure> {
    let endpoint = parse_web_url(endpoint).map_err(|error| {
        Failure::not_spent(format!("--idp-token-endpoint cannot be used: {error}"))
    })?;
    let idp = Authority::of_public_client(endpoint, client_id, server.authority.route.clone());
    idp.reached_by(server.net)
        .identity_assertion(&read_jwt(file).await?, server.authority, scopes)
        .await
}

async fn read_jwt(path: &str) -> Result<Secret, Failure> {
    let unusable = |cause: &dyn std::fmt::Display| {
        let mut failure = Failure::not_spent(format!("{path} cannot be used: {cause}"));
        failure.hint = Some("put a current JWT in that file, and try again");
        failure
    };
    let file = path.to_owned();
    let text = task::blocking(move || {
        let mut text = Zeroizing::new(String::new());
        std::fs::File::open(file)?.take(MAX_JWT_BYTES).read_to_string(&mut text).map(|_| text)
    });
    let text = text.await.map_err(|error| unusable(&error))?;
    let jwt = text.trim_start_matches('\u{feff}').trim();
    // Checked so that a wrong path does not send some other secret file to the server.
    let is_jwt = jwt.starts_with("ey")
        && jwt.split('.').count() >= 3
        && jwt.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.=".contains(&byte));
    if is_jwt && (text.len() as u64) < MAX_JWT_BYTES {
        Ok(jwt.into())
    } else {
        Err(unusable(&"it does not hold one JWT"))
    }
}
