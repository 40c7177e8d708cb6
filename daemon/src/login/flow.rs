//! One login in full: plan, obtain tokens, store. No token changes before the last step.

use std::sync::Arc;

use broker_proto::{ApiError, ErrorCode, Event, Flow, LoginOutcome, LoginStep, Resource};

use super::attempt::{Attempt, Subject};
use super::brief::Brief;
use super::plan::Plan;
use super::refusal::is_about_scopes;
use super::run::{Obtained, Run, TIME_TO_APPROVE};
use super::store::{self, Approved};
use super::{browser, device};
use crate::audit::{Line, Outcome};
use crate::caller::Caller;
use crate::clock::Moment;
use crate::grant::unattended;
use crate::oauth::{Explorer, Obstacle};

pub(super) async fn drive(run: Run, predecessor: Option<Arc<Attempt>>, caller: Caller) {
    let Subject { grant_id, name, url, .. } = &run.attempt.subject;
    let resource = Resource::from(url);
    let line = Line { grant: Some((name, &resource)), ..Line::by(&caller) };
    if let Some(predecessor) = predecessor {
        let _ = predecessor.ended().await;
    }
    line.write(Outcome::LoginStarted);
    let result = complete(&run).await;

    let mut table = run.table.lock();
    table.remove(&run.attempt);
    if result.is_ok() {
        table.forget_memo(grant_id);
    }
    audit_end(line, &result);
    run.services.publish(Event::LoginEnded {
        id: run.attempt.id.clone(),
        name: name.clone(),
        error: result.as_ref().err().cloned(),
    });
    run.attempt.finish(result);
}

async fn complete(run: &Run) -> Result<LoginOutcome, ApiError> {
    let approved = tokio::select! {
        biased;
        error = run.attempt.stopped() => return Err(error),
        approved = seek_approval(run) => approved.map_err(|obstacle| give_up(run, obstacle))?,
    };
    // Past this point a cancellation comes too late, so that no write is left half done.
    store::store(run, approved).await
}

/// One program's mistyped scope must not fail every later login.
fn give_up(run: &Run, obstacle: Obstacle) -> ApiError {
    let grant = run.registry.by_id(&run.attempt.subject.grant_id);
    let blamed =
        grant.filter(|_| is_about_scopes(&obstacle) && run.request.options.scopes.is_none());
    match blamed.map(|grant| grant.drop_wanted_scopes()).unwrap_or_default().join(" ").as_str() {
        "" => obstacle.error,
        dropped => obstacle.error.with_hint(format_args!(
            "name scopes that the server grants with --scope; programs had asked for {dropped}, \
             which the next login leaves out unless they ask again"
        )),
    }
}

async fn seek_approval(run: &Run) -> Result<Approved, Obstacle> {
    let mut plan = make_plan(run).await?;
    let flow = plan.flow();
    check_not_own_provider(run, &flow)?;
    let tries_device = run.request.prefer_device
        && plan.options.flow.is_none()
        && plan.check(&Flow::Device).is_ok();
    if !tries_device {
        plan.check(&flow)?;
    }

    let Subject { grant_id, name, .. } = &run.attempt.subject;
    let slot = run.registry.prepare_login(grant_id, name).await?;
    let obtained = match flow {
        Flow::Browser if tries_device => by_device_if_possible(run, &mut plan).await?,
        Flow::Browser => browser::obtain(run, &mut plan).await?,
        Flow::Device => {
            let code = device::begin(run, &mut plan).await?;
            device::wait(run, &mut plan, code).await?
        }
        _ => without_user(run, &mut plan).await?,
    };
    Ok(Approved { slot, plan, obtained })
}

async fn make_plan(run: &Run) -> Result<Plan, Obstacle> {
    let subject = &run.attempt.subject;
    let brief = Brief {
        url: subject.url.clone(),
        given: run.request.options.clone(),
        shell: run.request.shell.clone(),
        history: run.registry.by_id(&subject.grant_id).map(|grant| grant.history()),
        overheard: run.services.challenges.at(&Resource::from(&subject.url)),
    };
    let config = run.services.config.current()?;
    let mut explorer = Explorer::new(run.net(), brief.route()?);
    let mut plan = brief.plan(&mut explorer).await?;
    if let Some(configured) = &config.network.proxy
        && let Some(of_shell) = &plan.authority.route.shell.proxy
        && configured != of_shell
    {
        let note = "The proxy setting in config.toml is used, not the one in this shell.";
        plan.notes.push(note.into());
    }
    Ok(plan)
}

/// It would work once, and replace the login that it depends on.
fn check_not_own_provider(run: &Run, flow: &Flow) -> Result<(), ApiError> {
    let Flow::Idp { grant } = flow else { return Ok(()) };
    if run.registry.owner_of(grant).as_ref() != Some(&run.attempt.subject.grant_id) {
        return Ok(());
    }
    Err(ApiError::new(ErrorCode::BadRequest, "a grant cannot be its own identity provider")
        .with_hint("give --idp the name of another grant"))
}

/// A server that has the device flow may not allow it to this client.
async fn by_device_if_possible(run: &Run, plan: &mut Plan) -> Result<Obtained, Obstacle> {
    let client = plan.authority.client.clone();
    let registration = plan.registration.clone();
    if let Ok(code) = device::begin(run, plan).await {
        let note = "There is no browser here, so this uses a device code. --no-browser gives an \
                    address to open instead.";
        plan.notes.push(note.into());
        return device::wait(run, plan, code).await;
    }
    plan.authority.client = client;
    plan.registration = registration;
    plan.check(&Flow::Browser)?;
    browser::obtain(run, plan).await
}

async fn without_user(run: &Run, plan: &mut Plan) -> Result<Obtained, Obstacle> {
    plan.registration = None;
    run.show(plan, LoginStep::None, TIME_TO_APPROVE);
    let name = &run.attempt.subject.name;
    loop {
        let server = plan.authority.reached_by(run.net());
        let sent = Moment::now();
        let reply =
            unattended::obtain(&run.registry, &server, &plan.options, &plan.scopes, name).await;
        if !plan.move_secret_to_body(reply.failure.as_ref()) {
            return run.accept("the token request", reply, sent);
        }
    }
}

fn audit_end(line: Line<'_>, result: &Result<LoginOutcome, ApiError>) {
    match result {
        Ok(_) => line.write(Outcome::LoginStored),
        Err(error) if error.code == ErrorCode::LoginCancelled => {
            line.write(Outcome::LoginCancelled)
        }
        Err(error) => {
            // Only the step, since the rest may quote the server.
            let step = error.message.split_once(" failed: ").map(|(step, _)| step);
            Line { detail: step, ..line }.write(Outcome::LoginFailed);
        }
    }
}
