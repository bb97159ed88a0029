//! Executors that let a test decide what becomes of each job.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use workcrew::{Executor, Job, Rejected};

/// An executor whose `execute_job` is a closure.
#[derive(Clone, Debug)]
pub struct FnExecutor<F>(pub F);

impl<F: Fn(Job) -> Result<(), Rejected<Job>> + Send + Sync> Executor for FnExecutor<F> {
    fn execute_job(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.0(job)
    }
}

/// A foreign executor that passes each job on to `inner` as it is.
pub fn forwarding(inner: impl Executor) -> impl Executor {
    FnExecutor(move |job| inner.execute_job(job))
}

/// Accepts every job and keeps it for the test.
#[derive(Debug, Default)]
pub struct Keeper {
    jobs: Mutex<Vec<Job>>,
    arrivals: AtomicUsize,
    run_at_once: usize,
}

impl Keeper {
    /// Keeps every job.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the first job on the submitting thread, and keeps the rest.
    pub fn running_the_first() -> Self {
        Self {
            run_at_once: 1,
            ..Self::default()
        }
    }

    /// The jobs kept so far, in order of arrival.
    pub fn take(&self) -> Vec<Job> {
        std::mem::take(&mut self.jobs.lock().unwrap())
    }

    /// How many jobs are kept.
    pub fn kept(&self) -> usize {
        self.jobs.lock().unwrap().len()
    }

    /// Runs the oldest kept job, on this thread.
    pub fn run_first(&self) {
        let job = self.jobs.lock().unwrap().remove(0);
        job.run();
    }

    /// Runs the jobs kept so far, on this thread.
    pub fn run_all(&self) {
        self.take().into_iter().for_each(Job::run);
    }
}

impl Executor for Keeper {
    fn execute_job(&self, job: Job) -> Result<(), Rejected<Job>> {
        if self.arrivals.fetch_add(1, Ordering::SeqCst) < self.run_at_once {
            job.run();
        } else {
            self.jobs.lock().unwrap().push(job);
        }
        Ok(())
    }
}
