//! What can be seen of a pool at rest.

/// Where a task is, or how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Its submitter is waiting for room.
    Blocked,
    /// In the queue.
    Waiting,
    /// On a worker.
    Running,
    /// On a worker, and asked to stop.
    Signalled,
    /// It ran on a worker and returned.
    Completed,
    /// It ran on a worker and panicked.
    Panicked,
    /// It was cancelled in the queue.
    Cancelled,
    /// It was pushed out of the queue, or returned by `shutdown_now`.
    Evicted,
    /// The policy ran it on the submitter.
    RanOnCaller,
    /// The policy dropped it on arrival.
    Dropped,
    /// It was refused because the pool was full.
    RefusedAsFull,
    /// It was refused because the pool was shut down.
    RefusedAsShutDown,
}

impl State {
    /// Whether the task holds a worker.
    pub fn is_running(self) -> bool {
        matches!(self, Self::Running | Self::Signalled)
    }

    /// Whether the task is in the pool.
    pub fn is_live(self) -> bool {
        self.is_running() || self == Self::Waiting
    }
}

/// A pool at rest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observation {
    /// Every task so far, in order of submission.
    pub tasks: Vec<State>,
    /// The number of threads.
    pub threads: usize,
    /// The most threads there have been.
    pub largest_threads: usize,
    /// The tasks that `shutdown_now` has returned, in its order.
    pub returned: Vec<usize>,
    /// Whether the pool has terminated.
    pub terminated: bool,
}

impl Observation {
    /// How many tasks are in a state that passes `test`.
    pub fn count(&self, test: impl Fn(State) -> bool) -> usize {
        self.tasks.iter().filter(|&&state| test(state)).count()
    }

    /// The task that a step means by `nth`, among those in a state that passes `test`.
    pub fn choose(&self, nth: usize, test: impl Fn(State) -> bool) -> Option<usize> {
        let nth = nth.checked_rem(self.count(&test))?;
        let mut qualified = (0..self.tasks.len()).filter(|&id| test(self.tasks[id]));
        qualified.nth(nth)
    }
}
