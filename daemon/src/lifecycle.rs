//! The daemon from its first connection to its last.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use broker_proto::{ApiError, ErrorCode, VERSION};

use crate::access::Access;
use crate::api::{Door, Guests, serve_shared};
use crate::audit::{Line, Outcome};
use crate::broker::Broker;
use crate::grant::Grant;
use crate::platform::{Listener, Signal, Signals, Startup};
use crate::services::Services;
use crate::shutdown::{Phase, Stop, StopOrder};

/// How long requests in progress may hold up a stop. Refreshes may take as long as they need.
const REQUEST_GRACE: Duration = Duration::from_secs(10);
/// Time for the last answers to be written.
const LAST_WORDS: Duration = Duration::from_millis(2);

pub(crate) async fn serve(services: Services, startup: Startup) -> io::Result<()> {
    let socket = services.home.socket();
    let in_socket = |error: io::Error| {
        io::Error::other(format!("cannot listen at {}: {error}", socket.display()))
    };
    let mut signals = Signals::new()?;
    services.ownership.publish_pid();
    let mut listener = Listener::main(&socket).map_err(in_socket)?;
    let broker = Broker::new(services, startup.service());
    broker.shares.restore(&|socket| serve_shared(&broker, socket)).await;
    startup.ready()?;
    Line::default().detail(VERSION).write(Outcome::DaemonStarted);

    // Without waiting for a caller, because a refresh that the last daemon left open has to be
    // sent again before the server's grace window closes.
    let registry = broker.registry.clone();
    tokio::spawn(async move { registry.open().await });

    let door = Door::new(broker.clone(), Access::Owner, Guests::default());
    let mut stopped = std::pin::pin!(until_stopped(&broker));
    // A first signal does not cost a token that is only in memory. A second one does.
    let mut next_stop = Stop::IfSaved;
    let order = loop {
        tokio::select! {
            never = door.serve(&mut listener) => match never {},
            order = &mut stopped => break order,
            signal = signals.next() => match signal {
                Signal::Stop => {
                    let stop = std::mem::replace(&mut next_stop, Stop::Regardless);
                    tokio::spawn(keep_asking_to_stop(broker.clone(), stop));
                }
                Signal::CheckSocket => listener = reopen_if_gone(listener, &broker.services),
            },
        }
    };

    Line::default().write(Outcome::DaemonStopped);
    // Otherwise the path may be a successor's by now.
    if broker.services.ownership.still_holds() {
        listener.close();
    }
    broker.services.ownership.release();
    order.map(|order| order.verdict.send(Ok(())));
    tokio::time::sleep(LAST_WORDS).await;
    // Connections end with the process and not before, which is how `daemon stop` knows it is gone.
    std::process::exit(0)
}

fn reopen_if_gone(listener: Listener, services: &Services) -> Listener {
    if listener.is_reachable() || services.check_ownership().is_err() {
        return listener;
    }
    Listener::main(&services.home.socket()).unwrap_or(listener)
}

async fn keep_asking_to_stop(broker: Arc<Broker>, stop: Stop) {
    while let Ok(Err(_refusal)) = broker.services.shutdown.request(stop).await {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Returns the order that was obeyed, once nothing is left that stopping could lose.
async fn until_stopped(broker: &Arc<Broker>) -> Option<StopOrder> {
    let shutdown = &broker.services.shutdown;
    loop {
        let order = shutdown.next_order().await?;
        match drain(broker, order.stop).await {
            Ok(()) => return Some(order),
            Err(refusal) => {
                shutdown.enter(Phase::Running);
                let _ = order.verdict.send(Err(refusal));
            }
        }
    }
}

async fn drain(broker: &Broker, stop: Stop) -> Result<(), ApiError> {
    let shutdown = &broker.services.shutdown;
    check_saved(broker, stop).await?;
    // Other grants may still refresh meanwhile, so that one slow server does not hold them all up.
    broker.registry.let_flights_land().await;
    shutdown.enter(Phase::Draining);
    broker.logins.cancel_all();
    broker.registry.all().iter().for_each(Grant::resend_now);
    shutdown.essential_work_done().await;
    check_saved(broker, stop).await?;
    shutdown.enter(Phase::Closing);
    let _ = tokio::time::timeout(REQUEST_GRACE, shutdown.requests_done()).await;
    // One of those requests may have been a logout.
    shutdown.essential_work_done().await;
    Ok(())
}

async fn check_saved(broker: &Broker, stop: Stop) -> Result<(), ApiError> {
    let unsaved = broker.registry.flush().await;
    let key = broker.registry.mend_key().await;
    if stop == Stop::Regardless {
        return Ok(());
    }
    if unsaved.is_empty() {
        return key.map_err(|error| ApiError { code: ErrorCode::Unsaved, ..error });
    }
    let message = format!(
        "stopping would lose the newest state of {}, which could not be written to the vault",
        unsaved.join(", ")
    );
    Err(ApiError::new(ErrorCode::Unsaved, message)
        .with_hint("free some disk space and try again, or add --force"))
}
