//! A thread pool as a sequential program: what each step must come to, with no threads at all.

use std::cmp::Reverse;

use workcrew::Growth;
use workcrew_parity::{Config, Observation, Policy, Queue, State, Step};

pub struct Model {
    config: Config,
    seen: Observation,
    priorities: Vec<i32>,
    /// The waiting tasks, oldest first.
    queue: Vec<usize>,
    shut_down: bool,
}

impl Model {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            seen: Observation::default(),
            priorities: Vec::new(),
            queue: Vec::new(),
            shut_down: false,
        }
    }

    /// Whether `step` would wake a blocked submitter into a race that either side may fairly win.
    pub fn has_two_answers(&self, step: Step) -> bool {
        let (Some(blocked), Some(next)) = (self.blocked(), self.next()) else {
            return false;
        };
        match (step, self.config.queue) {
            // The submitter and the backlog both have a claim to a new thread.
            (Step::Resize { core, max }, _) => {
                let (before, after) = self.threads_before_queueing(core, max);
                after > before
            }
            // The freed worker takes its next task before or after one that would overtake it.
            (Step::Finish(_) | Step::Panic(_), Queue::Stack) => true,
            (Step::Finish(_) | Step::Panic(_), Queue::Priority) => {
                self.priorities[blocked] > self.priorities[next]
            }
            _ => false,
        }
    }

    pub fn perform(&mut self, step: Step) -> &Observation {
        match step {
            Step::Submit(priority) => self.submit(priority),
            Step::Finish(nth) => self.end(nth, State::Completed),
            Step::Panic(nth) => self.end(nth, State::Panicked),
            Step::Cancel(nth) => self.cancel(nth),
            Step::Resize { core, max } => self.resize(core, max),
            Step::SetCapacity(capacity) => self.set_capacity(capacity),
            Step::Prestart if self.shut_down => {
                self.grow_to(self.config.core.min(self.seen.threads + self.queue.len()));
            }
            Step::Prestart => self.grow_to(self.config.core),
            Step::Idle if self.config.core_timeout => self.shrink_to(0),
            Step::Idle => self.shrink_to(self.config.core),
            Step::Shutdown => self.shut_down = true,
            Step::ShutdownNow => self.shut_down_now(),
        }
        self.come_to_rest();
        &self.seen
    }

    fn submit(&mut self, priority: i32) {
        let (id, another_waits) = (self.seen.tasks.len(), self.blocked().is_some());
        self.priorities.push(priority);
        let state = self.admit(id).unwrap_or_else(|| match self.config.policy {
            Policy::CallerRuns => State::RanOnCaller,
            Policy::Discard => State::Dropped,
            Policy::DiscardOldest if !self.queue.is_empty() => self.displace(id),
            Policy::Block if !another_waits => State::Blocked,
            _ => State::RefusedAsFull,
        });
        self.seen.tasks.push(state);
    }

    /// Where a new task goes, or `None` if the pool is full.
    fn admit(&mut self, id: usize) -> Option<State> {
        let Config { core, max, .. } = self.config;
        let threads = self.seen.threads;
        let has_room = self.config.capacity.is_none_or(|n| self.queue.len() < n);
        let has_idle_worker = threads > self.running();
        let starts_a_thread = match self.config.growth {
            Growth::ThreadsFirst => !has_idle_worker && threads < max,
            _ => threads < core.max(1) || (!has_idle_worker && !has_room && threads < max),
        };
        if self.shut_down {
            Some(State::RefusedAsShutDown)
        } else if starts_a_thread {
            self.grow_to(threads + 1);
            Some(State::Running)
        } else if has_idle_worker || has_room {
            self.queue.push(id);
            Some(State::Waiting)
        } else {
            None
        }
    }

    fn displace(&mut self, id: usize) -> State {
        let oldest_first = self.queue.iter().copied();
        let victim = match self.config.queue {
            Queue::Priority => oldest_first.min_by_key(|&id| self.priorities[id]),
            _ => self.next(),
        };
        self.leave_queue(victim.unwrap(), State::Evicted);
        self.queue.push(id);
        State::Waiting
    }

    fn end(&mut self, nth: usize, state: State) {
        if let Some(id) = self.seen.choose(nth, State::is_running) {
            self.seen.tasks[id] = state;
        }
    }

    fn cancel(&mut self, nth: usize) {
        match self.seen.choose(nth, State::is_live) {
            Some(id) if self.queue.contains(&id) => self.leave_queue(id, State::Cancelled),
            Some(id) => self.seen.tasks[id] = State::Signalled,
            None => {}
        }
    }

    fn resize(&mut self, core: usize, max: usize) {
        if max == 0 || core > max || self.config.reachable_max(core, max) < max {
            return;
        }
        let (before, after) = self.threads_before_queueing(core, max);
        let wanted = after.saturating_sub(before).min(self.queue.len());
        self.grow_to(after.min(self.seen.threads + wanted));
        (self.config.core, self.config.max) = (core, max);
    }

    /// How many threads start ahead of the queue, now and with these sizes.
    fn threads_before_queueing(&self, core: usize, max: usize) -> (usize, usize) {
        match self.config.growth {
            Growth::ThreadsFirst => (self.config.max, max),
            _ => (self.config.core, core),
        }
    }

    fn set_capacity(&mut self, capacity: usize) {
        let resizable = !matches!(self.config.queue, Queue::Array | Queue::Synchronous);
        if resizable && self.config.capacity.is_some() && capacity > 0 {
            self.config.capacity = Some(capacity);
        }
    }

    fn shut_down_now(&mut self) {
        self.shut_down = true;
        while let Some(id) = self.next() {
            self.leave_queue(id, State::Evicted);
            self.seen.returned.push(id);
        }
        for state in self.seen.tasks.iter_mut().filter(|s| s.is_running()) {
            *state = State::Signalled;
        }
    }

    /// Does what the workers and a blocked submitter would do by themselves.
    fn come_to_rest(&mut self) {
        self.shrink_to(self.config.max);
        self.dispatch();
        if let Some(id) = self.blocked() {
            self.seen.tasks[id] = self.admit(id).unwrap_or(State::Blocked);
            self.dispatch();
        }
        if self.shut_down {
            self.shrink_to(0);
            self.seen.terminated = self.seen.threads == 0;
        }
    }

    fn dispatch(&mut self) {
        while let Some(id) = self.next().filter(|_| self.running() < self.seen.threads) {
            self.leave_queue(id, State::Running);
        }
    }

    /// The task that a worker would take.
    fn next(&self) -> Option<usize> {
        let mut oldest_first = self.queue.iter().copied();
        match self.config.queue {
            Queue::Priority => oldest_first.min_by_key(|&id| Reverse(self.priorities[id])),
            Queue::Stack => oldest_first.next_back(),
            Queue::Array | Queue::Linked | Queue::Synchronous => oldest_first.next(),
        }
    }

    fn leave_queue(&mut self, id: usize, state: State) {
        self.queue.retain(|&queued| queued != id);
        self.seen.tasks[id] = state;
    }

    fn grow_to(&mut self, threads: usize) {
        self.seen.threads = self.seen.threads.max(threads);
        self.seen.largest_threads = self.seen.largest_threads.max(threads);
    }

    /// Lets idle threads go, down to `threads`.
    fn shrink_to(&mut self, threads: usize) {
        self.seen.threads = self.seen.threads.min(threads.max(self.running()));
    }

    fn running(&self) -> usize {
        self.seen.count(State::is_running)
    }

    fn blocked(&self) -> Option<usize> {
        self.seen.choose(0, |state| state == State::Blocked)
    }
}
