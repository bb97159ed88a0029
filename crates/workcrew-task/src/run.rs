//! Running a job, in steps between which a pool does its own part.
//!
//! `Started` runs the body and becomes `Finished`; the pool calls its hooks. That drops what
//! nobody wants and becomes `Ended`; the pool counts the task and frees its worker, as no user code
//! is left but wakers. `Ended` settles the handle, and very rarely leaves an `Aftermath`.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use workcrew_sync::atomic::Ordering::Relaxed;
use workcrew_sync::discard;

use crate::cell::{Claim, Task};
use crate::frame::Exit;
use crate::inline::InlineFn;
use crate::owner::OwnerId;
use crate::state::Purpose;
use crate::{CancelToken, Panic, TaskError, frame};

/// A job that is about to run.
#[must_use]
pub enum Opened {
    /// It is only a closure: it has no handle, no options and no stamp.
    Bare(Bare),
    /// It is a task, or the husk of one.
    Task(Unclaimed),
}

impl Opened {
    /// All the steps, with no pool. A panic that has no handle to go to is resumed.
    pub(crate) fn run_unsupervised(self) {
        let (finished, unhandled) = match self {
            Self::Bare(bare) => (bare.run(), true),
            Self::Task(task) => {
                let unhandled = task.0.state.load().is_unhandled();
                (task.start().map(Started::run), unhandled)
            }
        };
        let Some(mut finished) = finished else { return };
        let panic = finished.panic.take_if(|_| unhandled);
        if let Some(aftermath) = finished.tidy().settle() {
            aftermath.clear_up();
        }
        if let Some(panic) = panic {
            resume_unwind(panic.into_payload());
        }
    }
}

/// A closure that nobody can cancel or wait for.
pub struct Bare(pub(crate) InlineFn);

impl Bare {
    /// Runs the body, and catches its panic. Nearly always, that leaves no further step to take.
    #[inline(always)]
    pub fn run(self) -> Option<Finished> {
        let exit = frame::enter(None, || catch_unwind(AssertUnwindSafe(|| self.0.call())));
        (exit.result.is_err() || exit.firing.is_some()).then(|| Finished {
            claim: None,
            panic: exit.result.err().map(Panic::new),
            firing: exit.firing,
        })
    }
}

/// The task of an opened job. It must be started, or its handle waits for ever.
#[must_use]
pub struct Unclaimed(pub(crate) Task);

impl Unclaimed {
    /// Claims the task, unless the job was a husk.
    #[inline(always)]
    pub fn start(self) -> Option<Started> {
        Started::claim(self.0, None)
    }
}

/// A task that was claimed so as not to run. It must be settled, or its handle waits for ever.
#[must_use]
pub struct Withdrawn(pub(crate) Claim);

impl Withdrawn {
    /// Drops the closure, and settles the handle with `error`.
    #[inline]
    pub fn settle(self, error: TaskError) {
        self.0.abandon(error);
    }
}

/// Knows what became of a job.
pub struct Witness(pub(crate) Option<Task>);

impl Witness {
    /// Whether the job, now dropped, was a husk by then.
    pub fn was_husk(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|task| task.state.load().left_a_husk())
    }
}

/// A claimed task. It must be run, or its handle waits for ever.
#[must_use]
pub struct Started {
    claim: Claim,
    purpose: Purpose,
}

impl Started {
    #[inline(always)]
    pub(crate) fn claim(task: Task, only_from: Option<OwnerId>) -> Option<Self> {
        let purpose = if task.is_overdue() {
            Purpose::Withdraw
        } else {
            Purpose::Run
        };
        let claim = task.claim(purpose, only_from)?;
        Some(Self { claim, purpose })
    }

    /// Whether the deadline had passed, so that [`run`](Self::run) will only drop the closure.
    #[inline]
    pub fn is_expired(&self) -> bool {
        self.purpose == Purpose::Withdraw
    }

    /// The job's priority.
    pub fn priority(&self) -> i32 {
        self.claim.task().options().priority
    }

    /// The job's tag.
    pub fn tag(&self) -> u64 {
        self.claim.task().options().tag
    }

    /// The time attached with [`PoolJob::stamped`](crate::job::PoolJob::stamped).
    pub fn stamp(&self) -> u64 {
        self.claim.task().stamp.load(Relaxed)
    }

    /// Runs the body, and catches its panic.
    #[inline(always)]
    pub fn run(self) -> Finished {
        let Self { mut claim, purpose } = self;
        let Exit { result, firing } = match purpose {
            Purpose::Run => claim.run(),
            Purpose::Withdraw | Purpose::Drop => {
                claim.fail(TaskError::Expired);
                Exit::default()
            }
        };
        Finished {
            claim: Some(claim),
            panic: result,
            firing,
        }
    }
}

/// A job whose body has ended, and whose captures are dropped.
#[must_use]
pub struct Finished {
    claim: Option<Claim>,
    panic: Option<Panic>,
    firing: Option<CancelToken>,
}

impl Finished {
    /// The body's panic.
    #[inline]
    pub fn panic(&self) -> Option<&Panic> {
        self.panic.as_ref()
    }

    /// Drops a result or a panic that nobody will ask for.
    #[inline(always)]
    pub fn tidy(mut self) -> Ended {
        match (&mut self.claim, self.panic) {
            (Some(claim), Some(panic)) => claim.fail(TaskError::Panicked(panic)),
            (None, Some(panic)) => discard(panic),
            (_, None) => {}
        }
        if let Some(claim) = &mut self.claim {
            claim.drop_unwanted();
        }
        Ended {
            claim: self.claim,
            firing: self.firing,
        }
    }
}

/// A job with nothing left to do but settle its handle.
#[must_use]
pub struct Ended {
    claim: Option<Claim>,
    firing: Option<CancelToken>,
}

impl Ended {
    /// Whether an `on_cancel` callback outlasted the body, so that the thread is not yet free.
    #[inline(always)]
    pub fn has_callbacks_running(&self) -> bool {
        self.firing.is_some()
    }

    /// Has the thread that finishes the last such callback run `action`, or runs it now.
    pub fn after_callbacks(&self, action: impl FnOnce() + Send + 'static) {
        match &self.firing {
            Some(token) => token.after_callbacks(Box::new(action)),
            None => action(),
        }
    }

    /// Settles the handle, if there is one. Runs no user code but wakers.
    #[inline(always)]
    #[must_use]
    pub fn settle(self) -> Option<Aftermath> {
        let unwanted = self.claim.and_then(|claim| claim.try_settle().err());
        (unwanted.is_some() || self.firing.is_some()).then_some(Aftermath {
            unwanted,
            firing: self.firing,
        })
    }
}

/// What is left to do, and may block.
pub struct Aftermath {
    unwanted: Option<Claim>,
    /// Waited for only now, because a callback may itself be waiting for the handle.
    firing: Option<CancelToken>,
}

impl Aftermath {
    /// Drops a result whose handle has just gone, and waits for running `on_cancel` callbacks.
    #[cold]
    pub fn clear_up(self) {
        if let Some(claim) = self.unwanted {
            claim.settle();
        }
        if let Some(token) = self.firing {
            token.wait_for_callbacks();
        }
    }
}

macro_rules! opaque_debug {
    ($($name:ident),*) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

opaque_debug!(
    Opened, Bare, Unclaimed, Withdrawn, Witness, Started, Finished, Ended, Aftermath
);
