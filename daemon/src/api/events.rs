use std::sync::Arc;

use axum::extract::State;
use axum::response::sse::{self, Sse};
use broker_proto::Event;
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use super::Context;

/// Follow changes of state, as server-sent events whose data is an `Event`.
#[utoipa::path(
    get,
    path = "/v1/events",
    responses((status = OK, content_type = "text/event-stream", body = Event)),
)]
pub(super) async fn events(
    State(context): State<Context>,
) -> Sse<impl Stream<Item = Result<sse::Event, axum::Error>>> {
    let receiver = context.broker.services.subscribe();
    let changes = stream::unfold((context, receiver), |(context, mut receiver)| async {
        let event = next(&context, &mut receiver).await?;
        Some((event, (context, receiver)))
    });
    Sse::new(
        stream::iter([Arc::new(Event::Sync)])
            .chain(changes)
            .map(|event| sse::Event::default().json_data(event)),
    )
}

/// The backlog is shared and bounded, so a subscriber that does not read costs no memory.
async fn next(context: &Context, receiver: &mut Receiver<Arc<Event>>) -> Option<Arc<Event>> {
    loop {
        let visible = match receiver.recv().await {
            Ok(event) if context.access.is_owner() => Some(event),
            Ok(event) => for_sandbox(context, &event).map(Arc::new),
            Err(RecvError::Lagged(_)) => Some(Arc::new(Event::Sync)),
            Err(RecvError::Closed) => return None,
        };
        if visible.is_some() {
            return visible;
        }
    }
}

fn for_sandbox(Context { broker, access }: &Context, event: &Event) -> Option<Event> {
    let is_shared =
        |name: &str| access.grants(&broker.registry).iter().any(|grant| grant.terms().name == name);
    match event {
        Event::Sync => Some(Event::Sync),
        Event::Grant { grant } if is_shared(&grant.name) => {
            Some(Event::Grant { grant: Box::new(access.screen_status(*grant.clone())) })
        }
        // Without the id, which belongs to the owner's socket.
        Event::LoginEnded { name, error: None, .. } if is_shared(name) => {
            Some(Event::LoginEnded { id: String::new(), name: name.clone(), error: None })
        }
        _ => None,
    }
}
