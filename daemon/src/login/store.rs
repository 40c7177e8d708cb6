//! The last step of a login, and the only one that changes a grant.

use broker_proto::text::printable;
use broker_proto::{ApiError, GrantStatus, LoginOutcome, Resource, Target};

use super::attempt::Subject;
use super::plan::Plan;
use super::run::{Obtained, Run};
use crate::grant::{NewLogin, Registry, Terms};
use crate::oauth::scope::OFTEN_UNLISTED;
use crate::oauth::{Obstacle, Tokens};
use crate::vault::Slot;

const STEP: &str = "storing the login";

pub(super) struct Approved {
    pub(super) slot: Slot,
    pub(super) plan: Plan,
    pub(super) obtained: Obtained,
}

pub(super) async fn store(run: &Run, approved: Approved) -> Result<LoginOutcome, ApiError> {
    let Approved { slot, plan, obtained } = approved;
    check_worth_storing(run, &plan, &obtained.tokens).map_err(|obstacle| obstacle.error)?;
    let terms = terms(&run.attempt.subject, plan, &obtained);
    let login = NewLogin { terms, tokens: obtained.tokens, sent: obtained.sent };
    let grant = run.registry.store(slot, login).await?;
    let status = grant.status();
    Ok(LoginOutcome { notes: notes(&run.registry, &grant.terms(), &status), grant: status })
}

fn check_worth_storing(run: &Run, plan: &Plan, tokens: &Tokens) -> Result<(), Obstacle> {
    if plan.options.id_token && tokens.identity.is_none() {
        let hint = "check that it speaks OpenID Connect, or log in without --id-token";
        return Err(Obstacle::at(STEP, "the server gave no ID token", hint));
    }
    let is_renewable = tokens.refresh_token.is_some() || !plan.flow().has_user();
    if is_renewable || run.request.force {
        return Ok(());
    }
    let old = run.registry.by_id(&run.attempt.subject.grant_id);
    if old.is_some_and(|old| old.status().renewable) {
        let cause =
            "the server gave no refresh token, so the login that works and can be renewed was kept";
        return Err(Obstacle::at(STEP, cause, "add --force to replace it all the same"));
    }
    Ok(())
}

fn terms(subject: &Subject, plan: Plan, Obtained { tokens, sent }: &Obtained) -> Terms {
    let withheld_scopes = match tokens.granted(&plan.scopes) {
        Some(granted) => {
            plan.scopes.iter().filter(|scope| !granted.contains(scope)).cloned().collect()
        }
        None => Vec::new(),
    };
    Terms {
        name: subject.name.clone(),
        resource: Resource::from(&subject.url),
        account: subject.account.clone(),
        url: subject.url.clone(),
        options: plan.options,
        authority: plan.authority,
        registration: plan.registration,
        asked_scopes: plan.scopes,
        withheld_scopes,
        widened_scopes: plan.widened_scopes,
        overheard: plan.overheard,
        is_bound: tokens.access.as_ref().is_some_and(|token| token.is_bound),
        user: tokens.user.clone(),
        logged_in_at: sent.timestamp(),
    }
}

fn notes(registry: &Registry, terms: &Terms, status: &GrantStatus) -> Vec<String> {
    let mut notes = Vec::new();
    if !status.renewable {
        let note = "The server gave no refresh token, so this login cannot be renewed and lasts \
                    only as long as its access token.";
        notes.push(note.into());
    }
    let mut withheld = terms.withheld_scopes.clone();
    withheld.retain(|scope| !OFTEN_UNLISTED.contains(&scope.as_str()));
    if !withheld.is_empty() {
        let scopes = withheld.join(" ");
        notes.push(format!("The server did not list these scopes as granted: {scopes}."));
    }
    if terms.authority.dpop.is_some() && !status.dpop {
        let note = "The server did not bind the access token to the DPoP key, so it is an ordinary \
                    bearer token.";
        notes.push(note.into());
    }
    for other in other_accounts_of_same_person(registry, terms) {
        notes.push(format!(
            "The accounts {} and {other} are the same person; the browser may have reused its \
             session. For someone else, log in again in a private window or with --param \
             prompt=login.",
            terms.account
        ));
    }
    if let Some(file) = registry.vault_status().key_file {
        let file = printable(&file);
        notes.push(format!("The vault key is in the file {file}, not in a keyring."));
    }
    notes
}

fn other_accounts_of_same_person(registry: &Registry, terms: &Terms) -> Vec<String> {
    let mut accounts = Vec::new();
    for grant in registry.matching(&Target::from(terms.resource.as_str())).unwrap_or_default() {
        let other = grant.terms();
        let is_authorized = grant.status().reason.is_none();
        if is_authorized && other.account != terms.account && is_same_person(&other, terms) {
            accounts.push(other.account.clone());
        }
    }
    accounts
}

fn is_same_person(one: &Terms, other: &Terms) -> bool {
    let (Some(user), Some(other_user)) = (&one.user, &other.user) else { return false };
    one.authority.issuer == other.authority.issuer && user.subject == other_user.subject
}
