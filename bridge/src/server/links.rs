//! The ways out of a transport.

use std::rc::Rc;

use super::wire::Wire;
use crate::host::Host;
use crate::outage::Outage;

pub(super) struct Links {
    /// To the server.
    pub(super) wire: Wire,
    /// For what the server says of its own accord.
    pub(super) host: Rc<Host>,
    pub(super) outage: Rc<Outage>,
}
