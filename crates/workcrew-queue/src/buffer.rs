//! The one wait protocol behind every queue that stores items.
//!
//! A producer takes a place at the [`Gate`], pushes, and notifies a taker. A consumer pops, gives
//! the place back, and notifies a producer. So the gate counts items stored and items on their way,
//! which makes capacity exact, and lets `close` shut the gate without waiting: the queue is spent
//! once the gate is shut and nobody is inside.

use std::fmt;
use std::time::Duration;

use workcrew_sync::{Barred, Deadline, Gate, WaitList, thread};

use crate::blocking::Parts;
use crate::store::Store;
use crate::{PutError, TakeError};

pub(crate) struct Buffer<T> {
    store: Store<T>,
    gate: Gate,
    capacity: Option<usize>,
    takers: WaitList,
    putters: WaitList,
}

impl<T> Buffer<T> {
    pub(crate) fn new(store: Store<T>, capacity: Option<usize>) -> Self {
        let gate = Gate::new(capacity.map_or(Gate::UNBOUNDED, |places| places as u64));
        // A user's storage may come with items in it.
        (0..store.len()).for_each(|_| gate.force_enter());
        Self {
            store,
            gate,
            capacity,
            takers: WaitList::default(),
            putters: WaitList::default(),
        }
    }

    #[inline]
    pub(crate) fn offer(&self, item: T) -> Result<(), PutError<T>> {
        self.add(item, self.gate.try_enter())
    }

    #[inline]
    pub(crate) fn put_timeout(&self, item: T, timeout: Duration) -> Result<(), PutError<T>> {
        let attempt = || Some(self.gate.try_enter()).filter(|entry| *entry != Err(Barred::Full));
        let entry = attempt().or_else(|| self.putters.wait_for(Deadline::after(timeout), attempt));
        self.add(item, entry.unwrap_or(Err(Barred::Full)))
    }

    #[inline]
    fn add(&self, mut item: T, entry: Result<(), Barred>) -> Result<(), PutError<T>> {
        match entry {
            Err(Barred::Full) => return Err(PutError::Full(item)),
            Err(Barred::Shut) => return Err(PutError::Closed(item)),
            Ok(()) => {}
        }
        let place = Place(self);
        // The gate has promised a slot, so a ring can look full only for a moment.
        while let Err(again) = self.store.push(item) {
            item = again;
            thread::yield_now();
        }
        std::mem::forget(place);
        self.takers.notify_one();
        Ok(())
    }

    #[inline]
    pub(crate) fn poll(&self) -> Result<T, TakeError> {
        match self.store.pop() {
            Some(item) => {
                self.vacate();
                Ok(item)
            }
            None if self.is_spent() => Err(TakeError::Closed),
            None => Err(TakeError::Empty),
        }
    }

    #[inline]
    pub(crate) fn take_timeout(&self, timeout: Duration) -> Result<T, TakeError> {
        let attempt = || Some(self.poll()).filter(|taken| !matches!(taken, Err(TakeError::Empty)));
        attempt()
            .or_else(|| self.takers.wait_for(Deadline::after(timeout), attempt))
            .unwrap_or(Err(TakeError::Empty))
    }

    /// Gives a place back.
    #[inline]
    fn vacate(&self) {
        let closed = self.gate.leave();
        if self.capacity.is_some() {
            self.putters.notify_one();
        }
        if closed {
            self.takers.notify_all();
        }
    }

    fn is_spent(&self) -> bool {
        self.gate.is_shut() && self.gate.occupancy() == 0
    }

    pub(crate) fn drain(&self) -> Vec<T> {
        // Bounded, so that busy producers cannot keep it going.
        (0..self.len()).map_while(|_| self.poll().ok()).collect()
    }

    pub(crate) fn close(&self) {
        self.gate.set_shut(true);
        // From now on each exit, which may be the last, wakes the takers again.
        self.gate.set_watched(true);
        self.putters.notify_all();
        self.takers.notify_all();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.gate.is_shut()
    }

    pub(crate) fn capacity(&self) -> Option<usize> {
        self.capacity
    }

    pub(crate) fn len(&self) -> usize {
        self.store.len()
    }

    pub(crate) fn into_parts(self) -> Parts<T> {
        Parts {
            closed: self.is_closed(),
            store: self.store,
            capacity: self.capacity,
        }
    }

    pub(crate) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("len", &self.len())
            .field("capacity", &self.capacity)
            .field("closed", &self.is_closed())
            .finish()
    }
}

/// Gives a place back if a user's storage or key panics before the item is stored.
struct Place<'a, T>(&'a Buffer<T>);

impl<T> Drop for Place<'_, T> {
    fn drop(&mut self) {
        self.0.vacate();
    }
}
