use axum::Json;
use axum::extract::State;
use broker_proto::{
    ApiError, DaemonStatus, ErrorCode, PendingLogin, Resource, Status, Target, VERSION, VaultStatus,
};
use serde::Deserialize;

use super::Context;
use super::wire::{Answer, Query};
use crate::grant::{Lookup, Wanted};

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Filter {
    /// A grant's name, or a URL.
    target: Option<String>,
    /// With a URL, only this account.
    account: Option<String>,
}

impl Filter {
    pub(super) fn target(self) -> Option<Target> {
        Some(Target { target: self.target?, account: self.account })
    }
}

/// List grants and pending logins. It asks no server.
#[utoipa::path(get, path = "/v1/status", params(Filter), responses((status = OK, body = Status)))]
pub(super) async fn status(
    State(context): State<Context>,
    Query(filter): Query<Filter>,
) -> Answer<Status> {
    let problem = context.broker.registry.open().await.err();
    let target = filter.target();
    let status = if context.access.is_owner() {
        for_owner(&context, target, problem).await
    } else {
        for_sandbox(&context, target, problem)
    };
    Ok(Json(status?))
}

async fn for_owner(
    Context { broker, .. }: &Context,
    target: Option<Target>,
    problem: Option<ApiError>,
) -> Result<Status, ApiError> {
    let (home, registry) = (&broker.services.home, &broker.registry);
    let mut status = Status {
        daemon: DaemonStatus {
            home: home.path().display().to_string(),
            socket: home.socket().display().to_string(),
            service: broker.service.map(str::to_owned),
            config_problem: broker.services.config.current().err(),
            ..daemon()
        },
        vault: VaultStatus { problem, ..registry.vault_status() },
        grants: Vec::new(),
        logins: broker.logins.pending(),
        shares: broker.shares.status().await,
    };
    let Some(target) = target else {
        status.grants = registry.all().iter().map(|grant| grant.status()).collect();
        return Ok(status);
    };

    let wanted = Wanted::parse(&target)?;
    status.grants =
        registry.matching(&target)?.iter().map(|grant| grant.status_with_programs()).collect();
    let is_listed = |name: &String| status.grants.iter().any(|grant| grant.name == *name);
    status.logins.retain(|login| is_listed(&login.name) || is_for(login, &wanted, &target));
    status.shares.retain(|share| share.grants.iter().any(is_listed));
    if !registry.is_damaged(&wanted) {
        status.vault.unreadable.clear();
    }
    if status.grants.is_empty()
        && status.logins.is_empty()
        && status.vault.unreadable.is_empty()
        && status.vault.problem.is_none()
    {
        return Err(registry.explain_miss(&wanted, Lookup::Covering, ErrorCode::NotFound));
    }
    Ok(status)
}

fn for_sandbox(
    Context { broker, access }: &Context,
    target: Option<Target>,
    problem: Option<ApiError>,
) -> Result<Status, ApiError> {
    if let Some(problem) = problem {
        return Err(access.screen(problem, "this socket"));
    }
    let grants = match target {
        Some(target) => Vec::from_iter(access.find(&broker.registry, &Wanted::parse(&target)?)?),
        None => access.grants(&broker.registry),
    };
    let grants = grants.iter().map(|grant| access.screen_status(grant.status())).collect();
    Ok(Status {
        daemon: daemon(),
        vault: VaultStatus::default(),
        grants,
        logins: Vec::new(),
        shares: Vec::new(),
    })
}

/// As much as anyone may know.
fn daemon() -> DaemonStatus {
    DaemonStatus {
        pid: std::process::id(),
        version: VERSION.into(),
        home: String::new(),
        socket: String::new(),
        service: None,
        config_problem: None,
    }
}

fn is_for(login: &PendingLogin, wanted: &Wanted, target: &Target) -> bool {
    match wanted {
        Wanted::Name { name, .. } => login.name == *name,
        Wanted::Url { url, account } => {
            login.resource == Resource::from(url).as_str()
                && (target.account.is_none() || login.account == *account)
        }
    }
}
