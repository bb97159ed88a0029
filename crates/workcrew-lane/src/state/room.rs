//! Whether a submission fits, and the submitters that wait until it does.
//!
//! A submitter needs a place under both capacities, or else a free turn of its own key. The one
//! that has waited longest for what has come free is *granted*: that is set aside, and it is woken.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;

use workcrew_task::__private::Ticket;

use super::{Id, State};

/// What becomes of a submission.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Route {
    /// Its turn has come, so it goes to the executor beneath.
    Through,
    /// It stays in the lane for now.
    Wait,
    Full,
}

#[derive(Default)]
pub(super) struct Room {
    submitters: BTreeMap<Ticket, Submitter>,
    /// The first submitter of each key that had a place when it was last looked at.
    fronts: BTreeSet<Ticket>,
    granted: usize,
    /// The wakers of those that have been granted, to be woken outside the lock.
    to_wake: Vec<Waker>,
}

struct Submitter {
    queue: Id,
    /// Its task has a delay, so a free turn is no use to it.
    is_delayed: bool,
    /// `None` once it has been granted.
    waker: Option<Waker>,
}

impl<K> State<K> {
    #[inline]
    pub(crate) fn route(&mut self, queue: Id, is_delayed: bool) -> Route {
        if !is_delayed && self.has_spare_turn(queue) {
            // A task that must let another get there first is only passing, and needs no place.
            let is_behind = self.queues[queue].in_transit.is_some();
            if is_behind {
                Route::Wait
            } else {
                Route::Through
            }
        } else if self.has_place() && self.key_has_place(queue) {
            Route::Wait
        } else {
            Route::Full
        }
    }

    #[inline]
    fn has_spare_turn(&mut self, queue: Id) -> bool {
        self.queues[queue].waiting == 0 && self.free_turns(queue) > self.queues[queue].granted()
    }

    #[inline]
    fn has_place(&self) -> bool {
        self.kept + self.room.granted < self.limits.capacity
    }

    #[inline]
    fn key_has_place(&self, queue: Id) -> bool {
        let queue = &self.queues[queue];
        (queue.waiting + queue.delayed) as usize + queue.granted() < self.limits.capacity_per_key
    }

    /// The waiting task whose eviction would make room for one of `queue`.
    pub(crate) fn oldest_in_the_way(&self, queue: Id) -> Option<Id> {
        match self.key_has_place(queue) {
            true => self.by_age.first(),
            false => self.queues[queue].first_waiting,
        }
    }

    pub(crate) fn new_ticket(&mut self) -> Ticket {
        Ticket(self.next_number())
    }

    pub(crate) fn join_line(&mut self, ticket: Ticket, queue: Id, is_delayed: bool, waker: Waker) {
        let submitter = Submitter {
            queue,
            is_delayed,
            waker: Some(waker),
        };
        self.room.submitters.insert(ticket, submitter);
        self.queues[queue].rare_mut().line.insert(ticket);
    }

    /// Forgets the submitter and frees its grant. Its waker must be dropped outside the lock.
    pub(crate) fn leave_line(&mut self, ticket: Ticket) -> Option<Waker> {
        let Submitter { queue, waker, .. } = self.room.submitters.remove(&ticket)?;
        let rare = self.queues[queue].rare_mut();
        if waker.is_none() {
            rare.granted -= 1;
            self.room.granted -= 1;
        }
        rare.line.remove(&ticket);
        self.room.fronts.remove(&ticket);
        waker
    }

    /// Grants what has come free through a change to `queue`.
    #[inline(always)]
    pub(crate) fn grant_room(&mut self, queue: Id) {
        if !self.room.submitters.is_empty() {
            self.grant_in_order(queue);
        }
    }

    #[inline(never)]
    fn grant_in_order(&mut self, queue: Id) {
        self.note_front(queue);
        while self.has_place()
            && let Some(ticket) = self.room.fronts.pop_first()
        {
            let queue = self.room.submitters[&ticket].queue;
            if self.key_has_place(queue) {
                self.grant(ticket);
            }
        }
        while self.has_spare_turn(queue)
            && let Some(rare) = self.queues[queue].rare()
            && let Some(&ticket) = rare
                .line
                .iter()
                .find(|it| !self.room.submitters[it].is_delayed)
        {
            self.grant(ticket);
        }
    }

    /// Wakes every submitter, to learn that the lane has closed.
    pub(crate) fn grant_everyone(&mut self) {
        let tickets: Vec<_> = self.room.submitters.keys().copied().collect();
        tickets.into_iter().for_each(|ticket| self.grant(ticket));
    }

    fn note_front(&mut self, queue: Id) {
        let first = self.queues[queue].rare().and_then(|rare| rare.line.first());
        if let Some(&first) = first.filter(|_| self.key_has_place(queue)) {
            self.room.fronts.insert(first);
        }
    }

    fn grant(&mut self, ticket: Ticket) {
        let submitter = self.room.submitters.get_mut(&ticket);
        if let Some(Submitter { queue, waker, .. }) = submitter
            && let (queue, Some(waker)) = (*queue, waker.take())
        {
            let rare = self.queues[queue].rare_mut();
            rare.line.remove(&ticket);
            rare.granted += 1;
            self.room.granted += 1;
            self.room.fronts.remove(&ticket);
            self.room.to_wake.push(waker);
            self.note_front(queue);
        }
    }

    #[inline]
    pub(crate) fn has_wakers(&self) -> bool {
        !self.room.to_wake.is_empty()
    }

    pub(crate) fn take_wakers(&mut self) -> Vec<Waker> {
        std::mem::take(&mut self.room.to_wake)
    }
}
