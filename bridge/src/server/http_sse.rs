//! HTTP+SSE, from 2024-11-05: one stream is the session, and carries every response.

use std::rc::Rc;
use std::time::Duration;

use http::{HeaderMap, Uri};
use tokio::time::timeout;
use url::Url;

use super::answer::Answer;
use super::channel::{Channel, Lost};
use super::links::Links;
use super::wire::Cause;
use crate::fault::{Fault, Kind};
use crate::message::Message;
use crate::tasks::Task;

/// The endpoint is the stream's first event, so a stream that is quiet for this long has none.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(5);

/// `None` when the server does not speak it.
pub(super) async fn open(
    links: &Rc<Links>,
    lost: &Lost,
    initialize: &Message,
    cause: Cause,
) -> Result<Option<(Rc<Channel>, Task, Message)>, Fault> {
    let mut stream = match links.wire.get(HeaderMap::new(), cause).await {
        Ok(stream) => stream,
        Err(fault) if fault.is_outage() => return Err(fault),
        Err(_) => return Ok(None),
    };
    let Ok(Some(endpoint)) = timeout(ENDPOINT_TIMEOUT, stream.endpoint()).await else {
        return Ok(None);
    };
    let channel = Channel::new(links, lost, Some(resolve(stream.url(), &endpoint)?));
    let reading = Task::spawn(read(channel.clone(), stream));
    let reply = ask(&channel, initialize, cause).await?;
    channel.accept(&reply)?;
    Ok(Some((channel, reading, reply)))
}

pub(super) async fn ask(
    channel: &Rc<Channel>,
    request: &Message,
    cause: Cause,
) -> Result<Message, Fault> {
    let mut reply = channel.expect(request)?;
    channel.tell(request, cause).await?;
    Ok(reply.settled().await.ok_or_else(Fault::unanswered)?.answering(request))
}

async fn read(channel: Rc<Channel>, mut stream: Answer) {
    while let Ok(Some(message)) = stream.next().await {
        channel.deliver(message).await;
    }
    channel.lose();
    channel.abandon_requests();
}

fn resolve(stream: Option<Url>, endpoint: &str) -> Result<Uri, Fault> {
    let url = stream.and_then(|stream| {
        stream.join(endpoint.trim()).ok().filter(|url| url.origin() == stream.origin())
    });
    url.and_then(|url| url.as_str().parse().ok()).ok_or_else(|| {
        Fault::new(Kind::Refused, "the server announced an endpoint that is not on its own origin")
    })
}
