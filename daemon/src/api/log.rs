use axum::Json;
use axum::extract::State;
use broker_proto::{ErrorCode, LogEntry, Resource};
use serde::Deserialize;

use super::Context;
use super::status::Filter;
use super::wire::{Answer, Query};
use crate::grant::{Lookup, Wanted};
use crate::{logfile, task};

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Limit {
    /// How many of the newest lines; 100 when absent.
    limit: Option<usize>,
}

/// Read the audit log, oldest line first.
#[utoipa::path(
    get,
    path = "/v1/log",
    params(Filter, Limit),
    responses((status = OK, body = Vec<LogEntry>)),
)]
pub(super) async fn log(
    State(Context { broker, .. }): State<Context>,
    Query(filter): Query<Filter>,
    Query(limit): Query<Limit>,
) -> Answer<Vec<LogEntry>> {
    let target = filter.target();
    let wanted = target.as_ref().map(Wanted::parse).transpose()?;
    // The log has no accounts, so with one a URL stands for its grant's name.
    let name = match (&wanted, target.and_then(|target| target.account)) {
        (Some(Wanted::Name { name, .. }), _) => Some(name.clone()),
        (Some(wanted), Some(_)) => {
            broker.registry.open().await?;
            let missing =
                || broker.registry.explain_miss(wanted, Lookup::Exact, ErrorCode::NotFound);
            let grant = broker.registry.find(wanted, Lookup::Exact).ok_or_else(missing)?;
            Some(grant.terms().name.clone())
        }
        _ => None,
    };
    let is_wanted = move |entry: &LogEntry| match &wanted {
        _ if name.is_some() => entry.name == name,
        Some(Wanted::Url { url, .. }) => {
            entry.resource.as_deref() == Resource::from(url).as_str().split('?').next()
        }
        _ => true,
    };
    let path = broker.services.home.log();
    Ok(Json(
        task::blocking(move || logfile::read(&path, limit.limit.unwrap_or(100), is_wanted)).await,
    ))
}
