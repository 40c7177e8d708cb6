//! What the rows share: the size of the run, the server, and whatever is slow to set up.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::broker::Broker;
use super::oidc_agent::OidcAgent;
use super::program::{self, OIDC_AGENT, Program};
use super::server::Server;
use super::user::User;

pub(super) struct Bench {
    pub(super) server: Server,
    folder: PathBuf,
    product: PathBuf,
    is_quick: bool,
    missing: RefCell<BTreeSet<Program>>,
    oidc_agent: OnceCell<Option<OidcAgent>>,
    crowd: OnceCell<Broker>,
}

impl Bench {
    pub(super) fn new(folder: PathBuf, product: PathBuf, is_quick: bool) -> Self {
        Self {
            server: Server::start(None),
            folder,
            product,
            is_quick,
            missing: RefCell::default(),
            oidc_agent: OnceCell::new(),
            crowd: OnceCell::new(),
        }
    }

    pub(super) fn product(&self) -> &Path {
        &self.product
    }

    pub(super) fn is_quick(&self) -> bool {
        self.is_quick
    }

    pub(super) fn size<T>(&self, full: T, quick: T) -> T {
        if self.is_quick { quick } else { full }
    }

    pub(super) fn find(&self, program: Program) -> Option<PathBuf> {
        self.expect(program, program::locate(program.name))
    }

    /// Notes a program that is not there, for the foot of the table.
    pub(super) fn expect(&self, program: Program, path: Option<PathBuf>) -> Option<PathBuf> {
        self.missing.borrow_mut().extend(path.is_none().then_some(program));
        path
    }

    pub(super) fn missing(&self) -> BTreeSet<Program> {
        self.missing.borrow().clone()
    }

    /// A new user, who trusts `server`.
    pub(super) fn user_of(&self, server: &Server) -> User {
        User::new(&self.folder, server.authority())
    }

    pub(super) fn user(&self) -> User {
        self.user_of(&self.server)
    }

    /// A new daemon with this many grants.
    pub(super) fn broker(&self, grants: usize) -> Broker {
        Broker::start(self, &self.server, grants)
    }

    /// The daemon with many grants.
    pub(super) fn crowd(&self) -> &Broker {
        self.crowd.get_or_init(|| self.broker(self.size(1000, 10)))
    }

    pub(super) fn oidc_agent(&self) -> Option<&OidcAgent> {
        let start = || Some(OidcAgent::start(&self.find(OIDC_AGENT)?, self.user(), &self.server));
        self.oidc_agent.get_or_init(start).as_ref()
    }
}
