//! A task that holds its worker until it is released.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use workcrew::{CancelToken, Job, RejectReason, Rejected, TaskError, TaskHandle};

use crate::State;

/// The name of every worker thread starts with this.
pub const WORKER_NAME: &str = "scripted";

/// The result of a submission.
pub type Submitted = Result<TaskHandle<State>, Rejected<Job>>;

/// How a running task is told to end.
#[derive(Clone, Copy, Debug)]
pub enum Release {
    Return,
    Panic,
}

/// The script's side of one task.
#[derive(Debug)]
pub struct Task {
    gate: Arc<Gate>,
    progress: Progress,
}

#[derive(Debug)]
enum Progress {
    Submitting,
    Accepted(TaskHandle<State>),
    Ended(State),
}

#[derive(Debug, Default)]
struct Gate {
    entered: AtomicBool,
    signalled: AtomicBool,
    release: OnceLock<Release>,
}

impl Task {
    /// A task that has yet to be submitted.
    pub fn new() -> Self {
        Self {
            gate: Arc::default(),
            progress: Progress::Submitting,
        }
    }

    /// The closure to submit.
    pub fn body(&self) -> impl FnOnce() -> State + Send + use<> {
        let gate = Arc::clone(&self.gate);
        move || {
            let thread = thread::current();
            if !thread.name().is_some_and(|n| n.starts_with(WORKER_NAME)) {
                return State::RanOnCaller;
            }
            let signalled = Arc::clone(&gate);
            let token = CancelToken::current();
            token.on_cancel(move || signalled.signalled.store(true, Ordering::SeqCst));
            gate.entered.store(true, Ordering::SeqCst);
            match gate.release.wait() {
                Release::Return => State::Completed,
                Release::Panic => resume_unwind(Box::new("scripted")),
            }
        }
    }

    /// Takes note of how the submission went.
    pub fn submitted(&mut self, submitted: Submitted) {
        self.progress = match submitted.map_err(|refused| refused.reason()) {
            Ok(handle) => Progress::Accepted(handle),
            Err(RejectReason::Saturated) => Progress::Ended(State::RefusedAsFull),
            Err(RejectReason::Shutdown) => Progress::Ended(State::RefusedAsShutDown),
            Err(reason) => panic!("refused for {reason:?}"),
        };
        if self.state() == State::Evicted {
            self.progress = Progress::Ended(State::Dropped);
        }
    }

    /// Lets the task end, now or when it starts.
    pub fn release(&self, release: Release) {
        self.gate.release.get_or_init(|| release);
    }

    /// Cancels the task through its handle.
    pub fn cancel(&self) {
        if let Progress::Accepted(handle) = &self.progress {
            handle.cancel();
        }
    }

    /// Where the task is, going by its handle and its gate alone.
    pub fn state(&mut self) -> State {
        self.progress = match std::mem::replace(&mut self.progress, Progress::Submitting) {
            Progress::Accepted(handle) if handle.is_finished() => Progress::Ended(ending(handle)),
            unchanged => unchanged,
        };
        match self.progress {
            Progress::Submitting => State::Blocked,
            Progress::Ended(state) => state,
            _ if !self.gate.entered.load(Ordering::SeqCst) => State::Waiting,
            _ if self.gate.signalled.load(Ordering::SeqCst) => State::Signalled,
            _ => State::Running,
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.release(Release::Return);
    }
}

fn ending(handle: TaskHandle<State>) -> State {
    match handle.join() {
        Ok(state) => state,
        Err(TaskError::Panicked(_)) => State::Panicked,
        Err(TaskError::Cancelled) => State::Cancelled,
        Err(TaskError::Discarded) => State::Evicted,
        Err(other) => panic!("a scripted task ended with {other:?}"),
    }
}
