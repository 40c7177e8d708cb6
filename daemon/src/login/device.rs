//! The device flow (RFC 8628).

use std::time::Duration;

use broker_proto::LoginStep;
use tokio::time::{sleep, timeout};

use super::attempt::not_approved;
use super::plan::Plan;
use super::refusal::refusal;
use super::run::{Obtained, Run, TIME_TO_APPROVE};
use crate::clock::Moment;
use crate::oauth::{DeviceCode, Failure, Obstacle, Purpose};

const STEP: &str = "the device authorization";
/// Both from the RFC: the interval where the server names none, and what `slow_down` adds to it.
const USUAL_INTERVAL: Duration = Duration::from_secs(5);
const SLOW_DOWN_BY: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 60);

/// Gets the code that the person will type.
pub(super) async fn begin(run: &Run, plan: &mut Plan) -> Result<DeviceCode, Obstacle> {
    let known =
        run.known_registration(plan, Purpose::Device).filter(|known| known.allows(&plan.scopes));
    if let Some(known) = known {
        plan.use_registration(known);
        match ask(run, plan).await {
            // The server has pruned the registration.
            Err(failure) if failure.is_client_unknown() => plan.authority.client = None,
            started => return started.map_err(|failure| refusal(STEP, &failure)),
        }
    }
    if plan.authority.client.is_none() {
        run.register(plan, None).await?;
    }
    ask(run, plan).await.map_err(|failure| refusal(STEP, &failure))
}

pub(super) async fn wait(
    run: &Run,
    plan: &mut Plan,
    code: DeviceCode,
) -> Result<Obtained, Obstacle> {
    let time = code.lifetime.unwrap_or(TIME_TO_APPROVE).min(LONGEST_WAIT);
    let step = LoginStep::Device {
        url: code.url.to_string(),
        user_code: code.user_code.clone(),
        url_with_code: code.url_with_code.as_ref().map(ToString::to_string),
    };
    run.show(plan, step, time);
    timeout(time, poll(run, plan, &code)).await.unwrap_or_else(|_| Err(expired()))
}

async fn ask(run: &Run, plan: &mut Plan) -> Result<DeviceCode, Failure> {
    let endpoint = plan
        .server
        .device_endpoint
        .clone()
        .ok_or_else(|| Failure::not_spent("the server does not offer the device flow"))?;
    loop {
        let server = plan.authority.reached_by(run.net());
        // The parameters that a browser needs mean nothing here, so only the user's own are sent.
        let started = server.start_device(&endpoint, &plan.scopes, &plan.options.params).await;
        if !plan.move_secret_to_body(started.as_ref().err()) {
            return started;
        }
    }
}

async fn poll(run: &Run, plan: &mut Plan, code: &DeviceCode) -> Result<Obtained, Obstacle> {
    let mut interval = code.interval.unwrap_or(USUAL_INTERVAL).min(LONGEST_WAIT);
    let mut pause = interval;
    loop {
        sleep(pause).await;
        let sent = Moment::now();
        let reply = plan.authority.reached_by(run.net()).poll_device(&code.code).await;
        pause = match &reply.failure {
            Some(failure) if failure.has_code("authorization_pending") => interval,
            Some(failure) if failure.has_code("slow_down") => {
                interval += SLOW_DOWN_BY;
                interval
            }
            Some(failure) if failure.has_code("expired_token") => return Err(expired()),
            // An outage does not undo what the person is doing meanwhile.
            Some(failure) if failure.is_temporary() => (pause * 2)
                .min(Duration::from_secs(60).max(interval * 2))
                .max(failure.retry_after.unwrap_or_default().min(LONGEST_WAIT)),
            failure if plan.move_secret_to_body(failure.as_ref()) => interval,
            _ => return run.accept(STEP, reply, sent),
        };
    }
}

fn expired() -> Obstacle {
    not_approved("run `brokerctl login` again for a new code").into()
}
