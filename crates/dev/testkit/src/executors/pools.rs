//! Thread pools of the shapes that tests need, on every kind of queue.

use std::collections::VecDeque;

use workcrew::policy::RejectionPolicy;
use workcrew::queue::{
    ArrayBlockingQueue, BlockingQueue, CustomBlockingQueue, LinkedBlockingQueue,
    PriorityBlockingQueue, Storage, SynchronousQueue,
};
use workcrew::{Job, ThreadPoolBuilder, ThreadPoolExecutor};

use crate::watchdog;

/// The kinds of queue that store tasks.
#[derive(Clone, Copy, Debug)]
pub enum Queue {
    /// An `ArrayBlockingQueue`.
    Array,
    /// A `LinkedBlockingQueue`.
    Linked,
    /// A `PriorityBlockingQueue`, ordered by the jobs' priorities.
    Priority,
    /// A `CustomBlockingQueue` over a [`Fifo`].
    Custom,
}

impl Queue {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Array, Self::Linked, Self::Priority, Self::Custom];

    /// A queue of this kind.
    pub fn bounded(self, capacity: usize) -> Box<dyn BlockingQueue<Job>> {
        match self {
            Self::Array => Box::new(ArrayBlockingQueue::new(capacity).unwrap()),
            Self::Linked => Box::new(LinkedBlockingQueue::bounded(capacity).unwrap()),
            Self::Priority => {
                Box::new(PriorityBlockingQueue::bounded(capacity, Job::priority).unwrap())
            }
            Self::Custom => {
                Box::new(CustomBlockingQueue::bounded(capacity, Fifo::default()).unwrap())
            }
        }
    }

    /// A pool on a queue of this kind.
    pub fn pool(self, core: usize, max: usize, capacity: usize) -> ThreadPoolBuilder {
        sized(core, max).queue(self.bounded(capacity))
    }
}

/// The simplest custom storage.
#[derive(Debug, Default)]
pub struct Fifo(VecDeque<Job>);

impl Storage<Job> for Fifo {
    fn push(&mut self, job: Job) {
        self.0.push_back(job);
    }

    fn pop(&mut self) -> Option<Job> {
        self.0.pop_front()
    }

    fn retain(&mut self, keep: &mut dyn FnMut(&Job) -> bool) {
        self.0.retain(keep);
    }
}

/// Runs `test` under a watchdog, once for each kind of queue that stores tasks.
pub fn on_every_queue(test: impl Fn(Queue) + Copy + Send + 'static) {
    for queue in Queue::ALL {
        println!("on the {queue:?} queue");
        watchdog(move || test(queue));
    }
}

/// A pool with the default queue.
pub fn sized(core: usize, max: usize) -> ThreadPoolBuilder {
    ThreadPoolExecutor::builder()
        .core_threads(core)
        .max_threads(max)
}

/// A pool on a synchronous queue.
pub fn hand_off(core: usize, max: usize) -> ThreadPoolBuilder {
    sized(core, max).queue(SynchronousQueue::new())
}

/// One thread and one place in the queue.
pub fn tiny() -> ThreadPoolBuilder {
    Queue::Linked.pool(1, 1, 1)
}

/// A [`tiny`] pool that refuses when it is full.
pub fn tiny_pool() -> ThreadPoolExecutor {
    tiny().build().unwrap()
}

/// A [`tiny`] pool with `policy`.
pub fn tiny_pool_with(policy: impl RejectionPolicy<Job> + 'static) -> ThreadPoolExecutor {
    tiny().policy(policy).build().unwrap()
}
