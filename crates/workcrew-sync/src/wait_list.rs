//! Waiting for a change in lock-free state.
//!
//! A waiter lists itself, fences, and tries once more before it sleeps. A notifier makes its
//! change, fences, and looks for listed waiters. One of the two fences comes first, so either the
//! waiter sees the change or the notifier sees the waiter.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::atomic::{AtomicBool, Ordering, fence};
use crate::{Deadline, Mutex, Pace, Parker, Spinner};

/// Threads that wait for one condition, oldest first.
#[derive(Debug, Default)]
pub struct WaitList {
    /// Whether `waiters` has any. Written only under its lock.
    occupied: AtomicBool,
    waiters: Mutex<VecDeque<Arc<Parker>>>,
}

impl WaitList {
    /// Repeats `attempt` until it gives a result, or until the deadline.
    pub fn wait_for<R>(
        &self,
        deadline: Deadline,
        mut attempt: impl FnMut() -> Option<R>,
    ) -> Option<R> {
        let mut result = attempt();
        while result.is_none() && !deadline.has_passed() {
            Spinner::of_this_thread(|spinner| {
                let spun = spinner.spin(Pace::Relaxed, || {
                    result = attempt();
                    result.is_some()
                });
                if !spun {
                    result = spinner.sleep(|| self.sleep_once(deadline, &mut attempt));
                }
            });
        }
        result
    }

    fn sleep_once<R>(
        &self,
        deadline: Deadline,
        attempt: &mut impl FnMut() -> Option<R>,
    ) -> Option<R> {
        let parker = Arc::new(Parker::default());
        self.edit(|waiters| waiters.push_back(parker.clone()));
        let mut listing = Listing {
            list: self,
            parker,
            heeded: false,
        };
        // Pairs with the fence in `has_waiters`.
        fence(Ordering::SeqCst);
        if let Some(result) = attempt() {
            return Some(result);
        }
        listing.parker.park(deadline);
        listing.heeded = true;
        drop(listing);
        attempt()
    }

    /// Wakes the oldest waiter. Call it after the change.
    #[inline]
    pub fn notify_one(&self) {
        if self.has_waiters()
            && let Some(waiter) = self.edit(VecDeque::pop_front)
        {
            waiter.unpark();
        }
    }

    /// Wakes every waiter. Call it after the change.
    pub fn notify_all(&self) {
        self.edit(std::mem::take)
            .iter()
            .for_each(|waiter| waiter.unpark());
    }

    #[inline]
    fn has_waiters(&self) -> bool {
        // Pairs with the fence in `sleep_once`.
        fence(Ordering::SeqCst);
        self.occupied.load(Ordering::Relaxed)
    }

    fn edit<R>(&self, change: impl FnOnce(&mut VecDeque<Arc<Parker>>) -> R) -> R {
        let mut waiters = self.waiters.lock();
        let result = change(&mut waiters);
        self.occupied.store(!waiters.is_empty(), Ordering::Relaxed);
        result
    }
}

/// A place on the list, given up on drop.
struct Listing<'a> {
    list: &'a WaitList,
    parker: Arc<Parker>,
    /// Whether an attempt follows, which makes use of any notification.
    heeded: bool,
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        let was_listed = self.list.edit(|waiters| {
            let place = waiters
                .iter()
                .position(|other| Arc::ptr_eq(other, &self.parker));
            place.and_then(|place| waiters.remove(place)).is_some()
        });
        if !was_listed && !self.heeded {
            // The notification was for a change that this waiter may not have used.
            self.list.notify_one();
        }
    }
}
