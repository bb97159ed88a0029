//! The tasks of a round: what they do when run, and what they do when dropped.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use workcrew::CancelToken;
use workcrew::prelude::*;

use crate::ledger::{Event, TaskId};
use crate::plan::{Ending, pick};
use crate::round::Round;
use crate::submitter::Submitter;

/// How many generations of tasks may submit more.
const MOST_NESTING: u8 = 3;

/// What a task does besides counting itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    Nothing,
    Yield,
    /// Sleeps briefly on its token.
    Nap,
    /// Sleeps until its token is cancelled.
    AwaitCancel,
    Panic,
    /// Submits and joins tasks of its own.
    Nest,
}

/// What the destructor of a task's unrun closure, result or panic payload does.
#[derive(Clone, Copy, Debug)]
enum Destructor {
    Nothing,
    Panic,
    /// Calls back into the executor.
    Reenter,
}

/// What a task's closure captures. It is two words, so the closure can be stored inline.
#[derive(Debug)]
pub struct Ticket {
    round: Arc<Round>,
    id: TaskId,
    body: Body,
    destructor: Destructor,
    depth: u8,
    /// Whether anyone has a handle through which to signal the task.
    cancellable: bool,
}

/// A task's result, or the payload of its panic.
#[derive(Debug)]
pub struct Receipt {
    round: Arc<Round>,
    pub id: TaskId,
    destructor: Destructor,
}

/// The payload of a panic that belongs to no task.
struct Deliberate;

/// Who is running a task that starts on this thread.
#[derive(Clone, Copy, PartialEq)]
pub enum Runner {
    Pool,
    /// The pool, inside the call by which one of its workers submits a task.
    PoolInSubmission,
    /// A submitter, or whoever has been handed the job back.
    Caller,
}

thread_local! {
    static RUNNER: Cell<Runner> = const { Cell::new(Runner::Pool) };
}

impl Ticket {
    /// A task that only counts itself, unless the round has used up its tasks.
    pub fn plain(round: &Arc<Round>) -> Option<Self> {
        Some(Self {
            id: round.ledger.issue()?,
            round: Arc::clone(round),
            body: Body::Nothing,
            destructor: Destructor::Nothing,
            depth: 0,
            cancellable: true,
        })
    }

    /// A task that misbehaves as often as the round's plan says.
    pub fn random(round: &Arc<Round>, depth: u8, rng: &mut fastrand::Rng) -> Option<Self> {
        let mut ticket = Self::plain(round)?;
        ticket.depth = depth;
        if rng.u32(..round.plan.mischief_odds) == 0 {
            use Body::{Nap, Nest, Nothing, Panic, Yield};
            ticket.body = pick(rng, &[Nothing, Yield, Nap, Panic, Nest, Nest]);
            ticket.destructor = match rng.u8(..4) {
                0 => Destructor::Panic,
                1 => Destructor::Reenter,
                _ => Destructor::Nothing,
            };
        }
        Some(ticket)
    }

    pub fn id(&self) -> TaskId {
        self.id
    }

    pub fn with_body(mut self, body: Body) -> Self {
        self.body = body;
        self
    }

    /// Runs as a task that has no handle.
    pub fn run_detached(mut self) {
        self.cancellable = false;
        self.perform();
    }

    /// Runs as a task that has a handle.
    pub fn run(mut self) -> Receipt {
        self.perform();
        self.receipt(self.destructor)
    }

    /// Runs as a task of a batch, whose result the caller drops among others and so cannot panic.
    pub fn run_in_batch(mut self) -> Receipt {
        self.perform();
        self.receipt(Destructor::Nothing)
    }

    fn perform(&mut self) {
        let round = &self.round;
        round.ledger.record(self.id, Event::Started);
        if is_off_pool() {
            round.ledger.record(self.id, Event::OffPool);
        }
        match self.body {
            Body::Nothing => {}
            Body::Yield => thread::yield_now(),
            Body::Nap => self.nap(),
            // The one who would cancel it is the one running it.
            Body::AwaitCancel if RUNNER.get() != Runner::Pool => {}
            Body::AwaitCancel => assert!(CancelToken::current().sleep(Duration::MAX).is_err()),
            Body::Panic => resume_unwind(Box::new(self.receipt(self.destructor))),
            Body::Nest if self.depth == MOST_NESTING => {}
            Body::Nest => run_by(Runner::Pool, || Submitter::nest(round, self.depth + 1)),
        }
        round.ledger.record(self.id, Event::Returned);
    }

    fn nap(&self) {
        let token = CancelToken::current();
        let round = Arc::clone(&self.round);
        token.on_cancel(move || {
            round.stats();
        });
        let signalled = token.sleep(Duration::from_micros(20)).is_err();
        let may_be = self.cancellable || self.round.plan.ending == Ending::ShutdownNow;
        assert!(may_be || !signalled, "{:?} got another's signal", self.id);
    }

    fn receipt(&self, destructor: Destructor) -> Receipt {
        self.round.ledger.record(self.id, Event::ReceiptMade);
        Receipt {
            round: Arc::clone(&self.round),
            id: self.id,
            destructor,
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let ledger = &self.round.ledger;
        let ran = ledger.history(self.id).has(Event::Started);
        ledger.record(self.id, Event::Dropped);
        if !ran {
            self.destructor.perform(&self.round);
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.round.ledger.record(self.id, Event::ReceiptDropped);
        self.destructor.perform(&self.round);
    }
}

impl Destructor {
    fn perform(self, round: &Arc<Round>) {
        match self {
            Self::Nothing => {}
            // A second panic would abort the process, whatever the executor did.
            Self::Panic if thread::panicking() => {}
            Self::Panic => panic_deliberately(),
            Self::Reenter => absorb_panic(|| {
                round.stats();
                if let Some(ticket) = Ticket::plain(round) {
                    drop(round.execute(|| ticket.run_detached()));
                }
            }),
        }
    }
}

/// Runs `action`, noting who runs the tasks that start inside it.
pub fn run_by<T>(runner: Runner, action: impl FnOnce() -> T) -> T {
    struct Restore(Runner);
    impl Drop for Restore {
        fn drop(&mut self) {
            RUNNER.set(self.0);
        }
    }
    let _restore = Restore(RUNNER.replace(runner));
    action()
}

/// Whether a task that starts on this thread is being run by hand.
pub fn is_off_pool() -> bool {
    RUNNER.get() == Runner::Caller
}

/// Panics without calling the panic hook.
pub fn panic_deliberately() -> ! {
    resume_unwind(Box::new(Deliberate))
}

/// Panics once in `odds` calls, unless the thread is unwinding already.
pub fn panic_one_in(odds: u32) {
    if fastrand::u32(..odds) == 0 && !thread::panicking() {
        panic_deliberately();
    }
}

/// Runs `action` and swallows a deliberate panic, whose payload may panic in turn. Any other panic
/// has already failed the run through the hook.
pub fn absorb_panic(action: impl FnOnce()) {
    let mut outcome = catch_unwind(AssertUnwindSafe(action));
    while let Err(payload) = outcome {
        outcome = catch_unwind(AssertUnwindSafe(|| drop(payload)));
    }
}
