//! One executor's life under load, from build to audit.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use workcrew::prelude::*;
use workcrew::{Executor, Job, Rejected, Stats};

use crate::audit;
use crate::ledger::{Count, Ledger};
use crate::meddler::meddle;
use crate::plan::{Ending, Plan};
use crate::subject::{Calls, Subject};
use crate::submitter::Submitter;
use crate::task::{Runner, absorb_panic, run_by};
use crate::totals::Tally;
use crate::watchdog::{poll_until, watch};

/// Keeps a slow configuration from taking the time of all the others.
const TIME_LIMIT: Duration = Duration::from_millis(50);

/// What the tasks and threads of a round share. As an [`Executor`], it counts and forwards.
pub struct Round {
    pub plan: Plan,
    pub ledger: Ledger,
    pub seen: Seen,
    pub calls: Arc<Calls>,
    pub subject: Weak<Subject>,
    spawner: Box<dyn Executor>,
    deadline: Instant,
}

/// What the load saw from outside the executor.
#[derive(Debug, Default)]
pub struct Seen {
    pub submitted: Count,
    /// Submissions that came back as errors.
    pub refused: Count,
    /// Those of the refusals that may have been a `map`'s retries.
    pub refused_in_map: Count,
    /// Waiting `submit_async` futures that were dropped.
    pub abandoned: Count,
    /// Jobs returned by `shutdown_now`.
    pub returned: Count,
    pub retunings: Count,
    /// Runs of periodic tasks that returned. They are not in the ledger.
    pub series_runs: Count,
    pub series_panics: Count,
}

/// Runs a round, and fails the process if anything is amiss.
pub fn run(plan: Plan) -> Tally {
    let what = format!("the round `--seed {} --repeat`: {plan:?}", plan.seed);
    watch(&what, || "the executor was being built".to_owned());
    let calls = Arc::default();
    let subject = Arc::new(Subject::build(&plan, &calls).expect("a valid plan"));
    let round = Arc::new(Round {
        ledger: Ledger::new(plan.tasks),
        plan,
        seen: Seen::default(),
        calls,
        subject: Arc::downgrade(&subject),
        spawner: subject.spawner(),
        deadline: Instant::now() + TIME_LIMIT,
    });
    let watched = Arc::downgrade(&round);
    watch(&what, move || format!("{:#?}", watched.upgrade()));

    let rng = &mut Rng::with_seed(!round.plan.seed);
    load(&round, &subject, rng);
    let stats = finish(&round, subject, rng);
    audit::check_round(&round, stats.as_ref())
}

fn load(round: &Arc<Round>, subject: &Subject, rng: &mut Rng) {
    thread::scope(|threads| {
        let start = |rng| threads.spawn(move || Submitter::run(round, rng));
        let submitters: Vec<_> = (0..round.plan.submitters)
            .map(|_| start(rng.fork()))
            .collect();
        interfere(round, subject, rng);
        // The scope's own wait may rest on a fence, which ThreadSanitizer cannot see.
        submitters.into_iter().for_each(|one| one.join().unwrap());
    });
}

fn interfere(round: &Round, subject: &Subject, rng: &mut Rng) {
    let interrupt: fn(&Round, &Subject) = match round.plan.ending {
        Ending::Shutdown => |_, subject| subject.service().shutdown(),
        Ending::ShutdownNow => shut_down_now,
        _ => return meddle(round, subject, rng, || round.is_over()),
    };
    let share = rng.f64().sqrt();
    meddle(round, subject, rng, || round.progress() >= share);
    interrupt(round, subject);
    // A dying executor is retuned too.
    let retunings = round.seen.retunings.get();
    let enough = || round.seen.retunings.get() > retunings + 3;
    let done = || enough() || round.is_over() || subject.service().is_terminated();
    meddle(round, subject, rng, done);
}

fn shut_down_now(round: &Round, subject: &Subject) {
    for job in subject.service().shutdown_now() {
        round.seen.returned.add();
        absorb_panic(|| {
            if fastrand::bool() {
                run_by(Runner::Caller, || job.run());
            }
        });
    }
}

/// Ends the executor, and returns its last statistics unless it was dropped.
fn finish(round: &Arc<Round>, subject: Arc<Subject>, rng: &mut Rng) -> Option<Stats> {
    match round.plan.ending {
        Ending::Drop => drop(subject),
        Ending::DropInTask => absorb_panic(|| {
            drop(round.execute(move || {
                thread::yield_now();
                drop(subject);
            }));
        }),
        ending => {
            if ending == Ending::Idle {
                assert!(subject.wait_idle(Duration::MAX));
            }
            terminate(&subject, rng);
            return Some(subject.stats());
        }
    }
    // The last owner may have been a worker, whose drop does not wait.
    poll_until(|| Arc::strong_count(round) == 1);
    std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
    if audit::has_hooks(&round.plan) {
        let calls = &round.calls;
        poll_until(|| calls.on_terminated.get() > 0);
        poll_until(|| calls.threads_ended.get() == calls.threads_spawned.get());
    }
    None
}

fn terminate(subject: &Subject, rng: &mut Rng) {
    let service = subject.service();
    if rng.bool() {
        service.close();
    } else {
        service.shutdown();
        if rng.bool() {
            subject.await_terminated_future();
        }
        assert!(service.await_termination(Duration::MAX));
    }
    assert!(service.is_terminated());
}

impl Round {
    /// Whether the submitters should stop.
    pub fn is_over(&self) -> bool {
        self.progress() >= 1.0
    }

    /// The executor's statistics, unless it has been dropped.
    pub fn stats(&self) -> Option<Stats> {
        self.subject.upgrade().map(|subject| subject.stats())
    }

    /// How much of the round's tasks or time has gone, from 0 to 1.
    fn progress(&self) -> f64 {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let time_used = 1.0 - left.div_duration_f64(TIME_LIMIT);
        self.ledger.used().max(time_used)
    }
}

thread_local! {
    /// Whether this thread is inside a `map`, whose retries are not counted as rejected.
    pub static IS_MAPPING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

impl Executor for Round {
    fn execute_job(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.seen.submitted.add();
        run_by(Runner::Caller, || self.spawner.execute_job(job)).inspect_err(|_| {
            self.seen.refused.add();
            if IS_MAPPING.get() {
                self.seen.refused_in_map.add();
            }
        })
    }
}

impl std::fmt::Debug for Round {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Round")
            .field("open_tasks", &self.ledger.open().count())
            .field("seen", &format_args!("{:?}", self.seen))
            .field("calls", &format_args!("{:?}", self.calls))
            .field("stats", &format_args!("{:?}", self.stats()))
            .field("executor", &format_args!("{:?}", self.subject.upgrade()))
            .finish()
    }
}
