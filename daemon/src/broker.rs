use std::sync::Arc;

use crate::grant::Registry;
use crate::login::Logins;
use crate::send::Sender;
use crate::services::Services;
use crate::share::Shares;

/// The daemon's parts, as request handlers see them.
pub(crate) struct Broker {
    pub(crate) services: Arc<Services>,
    pub(crate) registry: Arc<Registry>,
    pub(crate) logins: Arc<Logins>,
    pub(crate) sender: Sender,
    pub(crate) shares: Shares,
    /// The service manager that started the daemon.
    pub(crate) service: Option<&'static str>,
}

impl Broker {
    pub(crate) fn new(services: Services, service: Option<&'static str>) -> Arc<Self> {
        let services = Arc::new(services);
        let registry = Registry::new(services.clone());
        Arc::new(Self {
            logins: Logins::new(services.clone(), registry.clone()),
            sender: Sender::new(services.clone(), registry.clone()),
            shares: Shares::new(services.home.path(), registry.clone()),
            services,
            registry,
            service,
        })
    }
}
