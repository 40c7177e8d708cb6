use std::fmt;
use std::time::Duration;

use broker_proto::Event;
use broker_proto::sse::Decoder;
use bytes::Bytes;
use http::Method;

use crate::transport::{Effort, empty_request, parse_json};
use crate::{Body, Client, Error};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Changes of state, from [`Client::events`].
///
/// Following never starts the daemon, so that `brokerctl daemon stop` holds. While there is none,
/// [`next`](Self::next) waits; each new daemon opens with [`Event::Sync`].
///
/// ```no_run
/// # use broker_client::{Client, Event};
/// # async fn run(broker: Client) -> Result<(), broker_client::Error> {
/// let mut grants = broker.status().await?.grants;
/// let mut events = broker.events();
/// loop {
///     match events.next().await? {
///         Event::Sync => grants = broker.status().await?.grants,
///         Event::Grant { grant } => println!("{} is {:?}", grant.name, grant.state),
///         _ => {}
///     }
/// }
/// # }
/// ```
pub struct Events {
    client: Client,
    stream: Option<Stream>,
}

/// The events of one daemon.
struct Stream {
    body: Body,
    decoder: Decoder,
    unread: Bytes,
}

impl Events {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, stream: None }
    }

    /// The next change. Dropping this future loses no event.
    pub async fn next(&mut self) -> Result<Event, Error> {
        let mut pause = FIRST_PAUSE;
        loop {
            if let Some(event) = self.next_from_this_daemon().await? {
                return Ok(event);
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn next_from_this_daemon(&mut self) -> Result<Option<Event>, Error> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                let request = empty_request(Method::GET, "/v1/events")?;
                let effort = Effort { start_daemon: false, repeatable: true };
                match self.client.transport.exchange(&request, effort).await {
                    Ok(response) => self.stream.insert(Stream::new(Body(response.into_body()))),
                    Err(error) if error.is_temporary() => return Ok(None),
                    Err(error) => return Err(error),
                }
            }
        };
        let Some(data) = stream.next().await else {
            self.stream = None;
            return Ok(None);
        };
        parse_json(&data).map(Some)
    }
}

impl Stream {
    fn new(body: Body) -> Self {
        Self { body, decoder: Decoder::default(), unread: Bytes::new() }
    }

    /// The next event's data, or `None` when the stream has ended or broken.
    async fn next(&mut self) -> Option<Bytes> {
        loop {
            match self.decoder.decode(&mut self.unread).ok()? {
                Some(event) => return Some(event.data),
                None => self.unread = self.body.chunk().await.ok()??,
            }
        }
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").field("connected", &self.stream.is_some()).finish_non_exhaustive()
    }
}
