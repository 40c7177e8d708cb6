//! What every part of the daemon shares.

use std::io;
use std::sync::Arc;

use broker_proto::{Event, Home};
use tokio::sync::broadcast;

use crate::config::ConfigFile;
use crate::net::Net;
use crate::oauth::Overheard;
use crate::ownership::Ownership;
use crate::shutdown::{Shutdown, Stop};

/// A subscriber that falls further behind than this is told to read the status again.
const EVENT_BACKLOG: usize = 256;

pub(crate) struct Services {
    pub(crate) home: Home,
    pub(crate) config: Arc<ConfigFile>,
    pub(crate) net: Net,
    pub(crate) challenges: Overheard,
    pub(crate) shutdown: Shutdown,
    pub(crate) ownership: Ownership,
    events: broadcast::Sender<Arc<Event>>,
}

impl Services {
    pub(crate) fn new(home: Home, ownership: Ownership) -> Self {
        let config = Arc::new(ConfigFile::new(home.config()));
        let events = broadcast::Sender::new(EVENT_BACKLOG);
        Self {
            net: Net::new(config.clone()),
            config,
            home,
            challenges: Overheard::default(),
            shutdown: Shutdown::default(),
            ownership,
            events,
        }
    }

    pub(crate) fn publish(&self, event: Event) {
        // It fails only when nobody listens.
        let _ = self.events.send(Arc::new(event));
    }

    pub(crate) fn subscribe(&self) -> broadcast::Receiver<Arc<Event>> {
        self.events.subscribe()
    }

    /// A daemon that has lost its lock writes and spends nothing more, and stops.
    pub(crate) fn check_ownership(&self) -> io::Result<()> {
        if self.ownership.still_holds() {
            return Ok(());
        }
        self.shutdown.request(Stop::Regardless);
        Err(io::Error::other("the daemon has lost its lock, so it is stopping"))
    }
}
