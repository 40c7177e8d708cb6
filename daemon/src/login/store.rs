//! The last step of a login, and the only one that changes a grant.

use broker_proto::{ApiError, GrantStatus, LoginOutcome, Resource, Target};

use super::flow::{Obtained, Run};
use super::plan::Plan;
use crate::grant::{NewLogin, Registry, Terms};
use crate::oauth::Obstacle;
use crate::oauth::scope::OFFLINE_ACCESS;
use crate::vault::Slot;

const STEP: &str = "storing the login";

pub(super) async fn store(
    run: &Run,
    slot: Slot,
    plan: Plan,
    Obtained { tokens, sent }: Obtained,
) -> Result<LoginOutcome, ApiError> {
    let (subject, registry) = (&run.attempt.subject, &run.logins.registry);
    if plan.options.id_token && tokens.identity.is_none() {
        return Err(Obstacle::at(
            STEP,
            "the server gave no ID token",
            "check that it speaks OpenID Connect, or log in without --id-token",
        )
        .error);
    }
    let is_renewable = tokens.refresh_token.is_some() || !plan.flow().has_user();
    if !is_renewable
        && !run.request.force
        && registry.by_id(&subject.grant_id).is_some_and(|old| old.status().renewable)
    {
        let cause =
            "the server gave no refresh token, so the login that works and can be renewed was kept";
        return Err(Obstacle::at(STEP, cause, "add --force to replace it all the same").error);
    }

    let granted = tokens.granted(&plan.scopes).unwrap_or_else(|| plan.scopes.clone());
    let terms = Terms {
        name: subject.name.clone(),
        resource: Resource::from(&subject.url),
        account: subject.account.clone(),
        url: subject.url.clone(),
        withheld_scopes: plan
            .scopes
            .iter()
            .filter(|scope| !granted.contains(scope))
            .cloned()
            .collect(),
        options: plan.options,
        authority: plan.authority,
        registration: plan.registration,
        asked_scopes: plan.scopes,
        widened_scopes: plan.widened_scopes,
        user: tokens.user.clone(),
        logged_in_at: sent.timestamp(),
    };
    let grant = registry.store(slot, NewLogin { terms, tokens, sent }).await?;
    let status = grant.status();
    Ok(LoginOutcome { notes: notes(registry, &grant.terms(), &status), grant: status })
}

fn notes(registry: &Registry, terms: &Terms, status: &GrantStatus) -> Vec<String> {
    let mut notes = Vec::new();
    if !status.renewable {
        notes.push("The server gave no refresh token, so this login cannot be renewed and lasts only as long as its access token.".into());
    }
    // Many servers leave these out of their list although they act on them.
    let withheld: Vec<_> = terms
        .withheld_scopes
        .iter()
        .map(String::as_str)
        .filter(|scope| ![OFFLINE_ACCESS, "openid", "profile", "email"].contains(scope))
        .collect();
    if !withheld.is_empty() {
        notes.push(format!(
            "The server did not list these scopes as granted: {}.",
            withheld.join(" ")
        ));
    }
    if terms.authority.dpop.is_some() && !status.dpop {
        notes.push("The server did not bind the access token to the DPoP key, so it is an ordinary bearer token.".into());
    }
    let subject = |terms: &Terms| {
        terms.user.as_ref().map(|user| (terms.authority.issuer.clone(), user.subject.clone()))
    };
    let accounts = registry.matching(&Target::from(terms.resource.as_str())).unwrap_or_default();
    for other in
        accounts.iter().filter(|other| other.status().reason.is_none()).map(|other| other.terms())
    {
        if other.account != terms.account
            && terms.user.is_some()
            && subject(&other) == subject(terms)
        {
            notes.push(format!(
                "The accounts {} and {} are the same person; the browser may have reused its session. For someone else, log in again in a private window or with --param prompt=login.",
                terms.account, other.account
            ));
        }
    }
    if let Some(file) = registry.vault_status().key_file {
        notes.push(format!(
            "The vault key is in the file {}, not in a keyring.",
            broker_proto::text::printable(&file)
        ));
    }
    notes
}
