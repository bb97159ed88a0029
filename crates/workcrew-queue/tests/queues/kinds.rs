//! Every kind of queue behind one constructor.

use std::collections::VecDeque;
use std::thread;
use std::time::Duration;

use workcrew_queue::{
    ArrayBlockingQueue, BlockingQueue, CapacityError, CustomBlockingQueue, LinkedBlockingQueue,
    PriorityBlockingQueue, Storage, SynchronousQueue,
};
use workcrew_testkit::watchdog;

pub const FOR_EVER: Duration = Duration::MAX;
pub const MOMENT: Duration = Duration::from_millis(2);

/// Gives other threads time to block. No test needs the pause in order to pass.
pub fn linger() {
    thread::sleep(MOMENT);
}

pub type Queue<T> = Box<dyn BlockingQueue<T>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Array,
    Linked,
    Priority,
    Custom,
    UnboundedLinked,
    UnboundedPriority,
    UnboundedCustom,
    Synchronous,
}

use Kind::*;

pub const BOUNDED: &[Kind] = &[Array, Linked, Priority, Custom];
pub const UNBOUNDED: &[Kind] = &[UnboundedLinked, UnboundedPriority, UnboundedCustom];
pub const SYNCHRONOUS: &[Kind] = &[Synchronous];
pub const BUFFERED: &[&[Kind]] = &[BOUNDED, UNBOUNDED];
/// Those that can make a producer wait.
pub const LIMITED: &[&[Kind]] = &[BOUNDED, SYNCHRONOUS];
pub const ALL: &[&[Kind]] = &[BOUNDED, UNBOUNDED, SYNCHRONOUS];

impl Kind {
    /// A first-in, first-out queue. Only the bounded kinds look at `capacity`.
    pub fn try_new<T: Send + 'static>(self, capacity: usize) -> Result<Queue<T>, CapacityError> {
        let fifo = Fifo(VecDeque::new());
        Ok(match self {
            Array => Box::new(ArrayBlockingQueue::new(capacity)?),
            Linked => Box::new(LinkedBlockingQueue::bounded(capacity)?),
            Priority => Box::new(PriorityBlockingQueue::bounded(capacity, |_: &T| 0)?),
            Custom => Box::new(CustomBlockingQueue::bounded(capacity, fifo)?),
            UnboundedLinked => Box::new(LinkedBlockingQueue::unbounded()),
            UnboundedPriority => Box::new(PriorityBlockingQueue::unbounded(|_: &T| 0)),
            UnboundedCustom => Box::new(CustomBlockingQueue::unbounded(fifo)),
            Synchronous => Box::new(SynchronousQueue::new()),
        })
    }

    pub fn empty<T: Send + 'static>(self, capacity: usize) -> Queue<T> {
        self.try_new(capacity).unwrap()
    }

    /// A limited queue with no room: it holds a zero, unless it is synchronous.
    pub fn full(self) -> Queue<usize> {
        let queue = self.empty(1);
        assert_eq!(queue.offer(0).is_ok(), self != Synchronous);
        queue
    }
}

struct Fifo<T>(VecDeque<T>);

impl<T: Send> Storage<T> for Fifo<T> {
    fn push(&mut self, item: T) {
        self.0.push_back(item);
    }

    fn pop(&mut self) -> Option<T> {
        self.0.pop_front()
    }

    fn retain(&mut self, keep: &mut dyn FnMut(&T) -> bool) {
        self.0.retain(keep);
    }
}

/// Runs `test` under a watchdog, once for each kind in these groups.
pub fn on(groups: &[&[Kind]], test: fn(Kind)) {
    for kind in groups.concat() {
        println!("on the {kind:?} queue");
        watchdog(move || test(kind));
    }
}

/// Runs `waiter` on that many threads, then `release`, and gives the waiters' results in order.
pub fn released_by<T: Send>(
    threads: usize,
    waiter: impl Fn(usize) -> T + Sync,
    release: impl FnOnce(),
) -> Vec<T> {
    let waiter = &waiter;
    thread::scope(|scope| {
        let waiters = Vec::from_iter((0..threads).map(|n| scope.spawn(move || waiter(n))));
        linger();
        let waiting = !waiters.iter().any(|waiter| waiter.is_finished());
        release();
        assert!(waiting, "a call returned that should have waited");
        waiters.into_iter().map(|t| t.join().unwrap()).collect()
    })
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}
