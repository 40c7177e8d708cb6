//! Small tools for tasks that share one thread.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio::task::{JoinHandle, spawn_local};

use crate::message::Id;

/// Background work that ends when this is dropped.
pub(crate) struct Task(Option<JoinHandle<()>>);

impl Task {
    pub(crate) fn spawn(work: impl Future<Output = ()> + 'static) -> Self {
        Self(Some(spawn_local(work)))
    }

    /// Lets the work run to its own end.
    pub(crate) fn detach(mut self) {
        self.0 = None;
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.iter().for_each(JoinHandle::abort);
    }
}

type Senders<T> = Rc<RefCell<HashMap<Id, oneshot::Sender<T>>>>;

/// Those who wait for something that will name a request's id.
pub(crate) struct Waiters<T>(Senders<T>);

/// One place among [`Waiters`], given up on drop.
pub(crate) struct Wait<T> {
    id: Id,
    receiver: oneshot::Receiver<T>,
    senders: Senders<T>,
}

impl<T> Waiters<T> {
    pub(crate) fn new() -> Self {
        Self(Rc::default())
    }

    /// `None` when someone waits under this id already.
    pub(crate) fn add(&self, id: &Id) -> Option<Wait<T>> {
        let mut senders = self.0.borrow_mut();
        let Entry::Vacant(place) = senders.entry(id.clone()) else { return None };
        let (sender, receiver) = oneshot::channel();
        place.insert(sender);
        Some(Wait { id: id.clone(), receiver, senders: self.0.clone() })
    }

    /// Returns whether someone waited.
    pub(crate) fn settle(&self, id: &Id, value: T) -> bool {
        self.0.borrow_mut().remove(id).is_some_and(|sender| sender.send(value).is_ok())
    }

    pub(crate) fn dismiss(&self, id: &Id) {
        self.0.borrow_mut().remove(id);
    }

    pub(crate) fn dismiss_all(&self) {
        self.0.borrow_mut().clear();
    }

    pub(crate) fn len(&self) -> usize {
        self.0.borrow().len()
    }
}

impl<T> Wait<T> {
    /// `None` when dismissed.
    pub(crate) async fn settled(&mut self) -> Option<T> {
        (&mut self.receiver).await.ok()
    }

    /// Whether it was neither settled nor dismissed. What it was settled with is lost.
    pub(crate) fn is_open(&mut self) -> bool {
        matches!(self.receiver.try_recv(), Err(TryRecvError::Empty))
    }
}

impl<T> Drop for Wait<T> {
    fn drop(&mut self) {
        self.receiver.close();
        let mut senders = self.senders.borrow_mut();
        // An open sender belongs to a later request with the same id.
        if senders.get(&self.id).is_some_and(oneshot::Sender::is_closed) {
            senders.remove(&self.id);
        }
    }
}
