//! The queue that stores nothing.
//!
//! Whoever finds no partner waits in line with a slot: full for a producer, empty for a taker. The
//! partner takes the waiter off the line and empties or fills its slot, all under the queue's lock.
//! A waiter that wakes, for any reason, leaves the line under the same lock, and its slot then
//! tells how things went. So a time-out and a hand-off cannot both win.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use workcrew_sync::atomic::{AtomicBool, Ordering::Relaxed};
use workcrew_sync::{Deadline, Mutex, MutexGuard, Pace, Parker, Spinner};

use crate::blocking::{Parts, Private, Sealed};
use crate::store::Store;
use crate::{BlockingQueue, PutError, TakeError};

/// A queue with no room: each item goes straight from a producer to a taker, oldest waiter first.
///
/// In a pool, a task goes to a free worker or a new thread, or is refused.
///
/// ```
/// use workcrew_queue::{BlockingQueue, PutError, SynchronousQueue};
///
/// let queue = SynchronousQueue::new();
/// assert_eq!(queue.offer(1), Err(PutError::Full(1))); // nobody is waiting
/// std::thread::scope(|threads| {
///     threads.spawn(|| queue.put(2));
///     assert_eq!(queue.take(), Ok(2));
/// });
/// ```
pub struct SynchronousQueue<T> {
    lines: Mutex<Lines<T>>,
}

struct Lines<T> {
    putters: Line<T>,
    takers: Line<T>,
    closed: bool,
}

type Line<T> = VecDeque<Arc<Waiter<T>>>;

struct Waiter<T> {
    slot: Mutex<Option<T>>,
    /// Set, under the queue's lock, when someone else takes this waiter off its line.
    served: AtomicBool,
    parker: Parker,
}

impl<T> Waiter<T> {
    /// Swaps `item` for what the slot holds, and wakes the waiter.
    fn serve(&self, lines: MutexGuard<'_, Lines<T>>, item: Option<T>) -> Option<T> {
        let held = std::mem::replace(&mut *self.slot.lock(), item);
        self.served.store(true, Relaxed);
        // Unlock first, or the waiter would wake only to wait for the lock.
        drop(lines);
        self.parker.unpark();
        held
    }
}

impl<T> SynchronousQueue<T> {
    /// An open queue with nobody waiting.
    pub fn new() -> Self {
        Self {
            lines: Mutex::new(Lines {
                putters: Line::new(),
                takers: Line::new(),
                closed: false,
            }),
        }
    }

    /// Waits in `line` with `item` in the slot, and returns what the slot holds afterwards.
    fn wait_in(
        &self,
        mut lines: MutexGuard<'_, Lines<T>>,
        line: fn(&mut Lines<T>) -> &mut Line<T>,
        item: Option<T>,
        timeout: Duration,
    ) -> Waited<T> {
        if lines.closed || timeout.is_zero() {
            return Waited {
                slot: item,
                closed: lines.closed,
            };
        }
        let waiter = Arc::new(Waiter {
            slot: Mutex::new(item),
            served: AtomicBool::new(false),
            parker: Parker::default(),
        });
        line(&mut lines).push_back(waiter.clone());
        drop(lines);

        let deadline = Deadline::after(timeout);
        Spinner::of_this_thread(|spinner| {
            if !spinner.spin(Pace::Eager, || waiter.served.load(Relaxed)) {
                spinner.sleep(|| waiter.parker.park(deadline));
            }
        });

        let mut lines = self.lines.lock();
        if !waiter.served.load(Relaxed) {
            line(&mut lines).retain(|other| !Arc::ptr_eq(other, &waiter));
        }
        let slot = waiter.slot.lock().take();
        Waited {
            slot,
            closed: lines.closed,
        }
    }
}

struct Waited<T> {
    slot: Option<T>,
    closed: bool,
}

impl<T: Send> BlockingQueue<T> for SynchronousQueue<T> {
    fn offer(&self, item: T) -> Result<(), PutError<T>> {
        self.put_timeout(item, Duration::ZERO)
    }

    fn put_timeout(&self, item: T, timeout: Duration) -> Result<(), PutError<T>> {
        let mut lines = self.lines.lock();
        if let Some(taker) = lines.takers.pop_front() {
            taker.serve(lines, Some(item));
            return Ok(());
        }
        match self.wait_in(lines, |lines| &mut lines.putters, Some(item), timeout) {
            Waited { slot: None, .. } => Ok(()),
            Waited {
                slot: Some(item),
                closed: true,
            } => Err(PutError::Closed(item)),
            Waited {
                slot: Some(item),
                closed: false,
            } => Err(PutError::Full(item)),
        }
    }

    fn poll(&self) -> Result<T, TakeError> {
        self.take_timeout(Duration::ZERO)
    }

    fn take_timeout(&self, timeout: Duration) -> Result<T, TakeError> {
        let mut lines = self.lines.lock();
        if let Some(putter) = lines.putters.pop_front() {
            return putter.serve(lines, None).ok_or(TakeError::Empty);
        }
        let Waited { slot, closed } = self.wait_in(lines, |lines| &mut lines.takers, None, timeout);
        slot.ok_or(if closed {
            TakeError::Closed
        } else {
            TakeError::Empty
        })
    }

    fn drain(&self) -> Vec<T> {
        let waiting = self.lines.lock().putters.len();
        (0..waiting).map_while(|_| self.poll().ok()).collect()
    }

    fn close(&self) {
        let mut lines = self.lines.lock();
        lines.closed = true;
        let Lines {
            putters, takers, ..
        } = &mut *lines;
        for waiter in putters.drain(..).chain(takers.drain(..)) {
            waiter.parker.unpark();
        }
    }

    fn is_closed(&self) -> bool {
        self.lines.lock().closed
    }

    fn capacity(&self) -> Option<usize> {
        Some(0)
    }

    fn len(&self) -> usize {
        0
    }
}

impl<T> Sealed<T> for SynchronousQueue<T> {
    fn into_parts(self: Box<Self>, _: Private) -> Parts<T> {
        let closed = self.lines.lock().closed;
        Parts {
            store: Store::linked(),
            capacity: Some(0),
            closed,
        }
    }
}

impl<T> Default for SynchronousQueue<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for SynchronousQueue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.lines.lock();
        let (putters, takers, closed) = (lines.putters.len(), lines.takers.len(), lines.closed);
        drop(lines);
        f.debug_struct("SynchronousQueue")
            .field("putters", &putters)
            .field("takers", &takers)
            .field("closed", &closed)
            .finish()
    }
}
