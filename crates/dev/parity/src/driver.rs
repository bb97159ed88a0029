//! Performs a script's steps on a real pool, and waits after each until the pool is at rest.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use workcrew::prelude::*;
use workcrew::{Stats, ThreadPoolExecutor};
use workcrew_testkit::{Counter, PATIENCE, wait_until};

use crate::pool::{self, LONG_KEEP_ALIVE};
use crate::task::{Release, Submitted, Task};
use crate::{Config, Observation, Policy, State, Step};

/// A pool and its scripted tasks.
#[derive(Debug)]
pub struct Driver {
    // Dropped first, which releases them, so that dropping the pool does not wait for ever.
    tasks: Vec<Task>,
    pool: ThreadPoolExecutor,
    /// The sizes that the pool has agreed to.
    config: Config,
    policy_asked: Counter,
    blocked: Option<BlockedSubmitter>,
    seen: Observation,
}

#[derive(Debug)]
struct BlockedSubmitter {
    task: usize,
    thread: JoinHandle<Submitted>,
}

impl Driver {
    /// Builds the pool, and panics if `config` is not valid.
    pub fn new(config: Config) -> Self {
        let policy_asked = Counter::new();
        Self {
            tasks: Vec::new(),
            pool: pool::build(&config, policy_asked.clone()).expect("a valid pool"),
            config,
            policy_asked,
            blocked: None,
            seen: Observation::default(),
        }
    }

    /// Performs one step, and returns the pool as it comes to rest.
    pub fn perform(&mut self, step: Step) -> &Observation {
        match step {
            Step::Submit(priority) => self.submit(priority),
            Step::Finish(nth) => self.release(nth, Release::Return),
            Step::Panic(nth) => self.release(nth, Release::Panic),
            Step::Cancel(nth) => {
                if let Some(id) = self.seen.choose(nth, State::is_live) {
                    self.tasks[id].cancel();
                }
            }
            Step::Resize { core, max } => {
                if self.pool.resize(core, max).is_ok() {
                    (self.config.core, self.config.max) = (core, max);
                }
            }
            Step::SetCapacity(capacity) => {
                if self.pool.set_queue_capacity(capacity).is_ok() {
                    self.config.capacity = Some(capacity);
                }
            }
            Step::Prestart => drop(self.pool.prestart_core_threads()),
            Step::Idle => self.outlast_keep_alive(),
            Step::Shutdown => self.pool.shutdown(),
            Step::ShutdownNow => {
                let jobs = self.pool.shutdown_now();
                let ids = jobs.into_iter().map(|job| job.tag() as usize);
                self.seen.returned.extend(ids);
            }
        }
        self.come_to_rest();
        &self.seen
    }

    /// The pool's own account of itself.
    pub fn stats(&self) -> Stats {
        self.pool.stats()
    }

    fn submit(&mut self, priority: i32) {
        // The JDK's other queues know nothing of priorities.
        let priority = if self.config.queue == crate::Queue::Priority {
            priority
        } else {
            0
        };
        let (id, mut task) = (self.tasks.len(), Task::new());
        let (body, spawner) = (task.body(), self.pool.spawner());
        let submit = move || {
            let task = spawner.task().priority(priority).tag(id as u64);
            task.submit(body)
        };
        if self.config.policy != Policy::Block {
            task.submitted(submit());
        } else if self.blocked.is_some() {
            // Nothing shows when a submitter has joined the line, so two would be in either order.
            task.submitted(self.pool.try_submit(task.body()));
        } else {
            let asked = self.policy_asked.get();
            let thread = thread::spawn(submit);
            wait_until("the submitter returns or meets the policy", || {
                thread.is_finished() || self.policy_asked.get() > asked
            });
            if self.policy_asked.get() > asked {
                self.blocked = Some(BlockedSubmitter { task: id, thread });
            } else {
                task.submitted(thread.join().unwrap());
            }
        }
        self.tasks.push(task);
    }

    fn release(&mut self, nth: usize, release: Release) {
        if let Some(id) = self.seen.choose(nth, State::is_running) {
            let task = &mut self.tasks[id];
            task.release(release);
            wait_until("the task ends", || !task.state().is_running());
        }
    }

    fn outlast_keep_alive(&self) {
        let set = |keep_alive| self.pool.set_keep_alive(keep_alive).unwrap();
        let Config {
            core, core_timeout, ..
        } = self.config;
        let busy = self.seen.count(State::is_running);
        let staying = if core_timeout { busy } else { busy.max(core) };
        set(Duration::from_nanos(1));
        wait_until("idle threads leave", || self.stats().threads <= staying);
        set(LONG_KEEP_ALIVE);
    }

    fn come_to_rest(&mut self) {
        let start = Instant::now();
        while !self.look() {
            let (seen, stats) = (&self.seen, self.stats());
            let patient = start.elapsed() < PATIENCE / 2;
            assert!(patient, "never at rest: {seen:?}, {stats:?}");
            thread::sleep(Duration::from_micros(20));
        }
    }

    /// Updates the observation, and says whether no thread has anything left to do.
    fn look(&mut self) -> bool {
        if let Some(blocked) = self.blocked.take_if(|blocked| blocked.thread.is_finished()) {
            self.tasks[blocked.task].submitted(blocked.thread.join().unwrap());
        }
        // Tasks first: once they account for every thread, the statistics read later cannot move.
        self.seen.tasks = self.tasks.iter_mut().map(Task::state).collect();
        let stats = self.stats();
        self.seen.threads = stats.threads;
        self.seen.largest_threads = stats.largest_threads;
        self.seen.terminated = self.pool.is_terminated();

        let running = self.seen.count(State::is_running);
        let waiting = self.seen.count(|state| state == State::Waiting);
        let (shut_down, all_busy) = (self.pool.is_shutdown(), stats.threads == running);
        let full = all_busy && running >= self.config.max && Some(waiting) >= self.config.capacity;

        let counted = (stats.active, stats.queued) == (running, waiting);
        let none_to_start = waiting == 0 || all_busy;
        let none_to_leave = all_busy || (stats.threads <= self.config.max && !shut_down);
        let none_to_admit = self.blocked.is_none() || (full && !shut_down);
        let not_ending = self.seen.terminated || !shut_down || running > 0;
        counted && none_to_start && none_to_leave && none_to_admit && not_ending
    }
}
