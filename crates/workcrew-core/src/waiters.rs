//! Submitters that wait for room, threads and futures alike.
//!
//! Each gets a ticket. When there is room, the lowest ticket is *granted*: one unit of room is set
//! aside for it, and it is woken to come and use it.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;

use workcrew_task::__private::Ticket;

/// The waiting submitters of one executor, which keeps this under its own lock. A waker is user
/// code, so each one that a method returns must be woken or dropped outside that lock.
#[derive(Debug, Default)]
pub struct Waiters {
    waiting: BTreeMap<Ticket, Waker>,
    granted: BTreeSet<Ticket>,
    issued: u64,
}

impl Waiters {
    /// Whether nobody is waiting or granted.
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.granted.is_empty()
    }

    /// How many are waiting for a grant.
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// How many units of room are set aside.
    pub fn granted(&self) -> usize {
        self.granted.len()
    }

    /// Lists a submitter, or gives it a new waker. One that has a ticket keeps it, and so its place.
    pub fn wait(&mut self, ticket: &mut Option<Ticket>, waker: Waker) -> Option<Waker> {
        self.issued += 1;
        self.waiting
            .insert(*ticket.get_or_insert(Ticket(self.issued)), waker)
    }

    /// Sets room aside for the submitter that has waited longest.
    pub fn grant_next(&mut self) -> Option<Waker> {
        let (ticket, waker) = self.waiting.pop_first()?;
        self.granted.insert(ticket);
        Some(waker)
    }

    /// Uses up the ticket's grant, and says whether it had one.
    pub fn take_grant(&mut self, ticket: Ticket) -> bool {
        self.granted.remove(&ticket)
    }

    /// Forgets the ticket, and any grant that it had.
    pub fn remove(&mut self, ticket: Ticket) -> Option<Waker> {
        self.granted.remove(&ticket);
        self.waiting.remove(&ticket)
    }
}
