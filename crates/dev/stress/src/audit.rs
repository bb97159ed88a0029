//! Holds what handles, hooks and statistics say against the ledger.

use workcrew::{Stats, TaskError};

use crate::ledger::{Event, History, TaskId};
use crate::plan::{Ending, Kind, Plan, Policy};
use crate::round::Round;
use crate::task::Receipt;
use crate::totals::Tally;

/// The reasons for not running that a task's submitter gave it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowed {
    pub cancelled: bool,
    pub expired: bool,
    /// Only a batch reports a refusal as a result. An accepted task never ends that way.
    pub refused: bool,
}

impl Allowed {
    /// For a task that a batch submitted.
    pub const IN_BATCH: Self = Self {
        cancelled: false,
        expired: false,
        refused: true,
    };
}

/// Checks what a handle said, at the moment it said it.
pub fn check_result(
    round: &Round,
    id: TaskId,
    result: Result<Receipt, TaskError>,
    allowed: Allowed,
) {
    let history = round.ledger.history(id);
    let (started, returned) = (history.has(Event::Started), history.has(Event::Returned));
    let truthful = match &result {
        Ok(receipt) => receipt.id == id && returned,
        Err(TaskError::Panicked(_)) => started && !returned,
        Err(TaskError::Cancelled) => !started && (allowed.cancelled || may_cancel(&round.plan)),
        Err(TaskError::Expired) => !started && allowed.expired,
        Err(TaskError::Discarded) => !started && may_discard(&round.plan),
        Err(TaskError::Rejected(_)) => !started && allowed.refused,
        Err(_) => false,
    };
    let consistent = !allowed.cancelled || matches!(result, Err(TaskError::Cancelled));
    assert!(
        truthful && consistent && history.has(Event::Dropped),
        "{id:?} has {history:?} and {allowed:?}, but its handle says {:?}",
        result.as_ref().map(|receipt| receipt.id),
    );
}

/// Checks a result that does not say which task it belongs to unless that task returned.
pub fn check_batch_result(round: &Round, result: Result<Receipt, TaskError>) {
    match result {
        Ok(receipt) => check_result(round, receipt.id, Ok(receipt), Allowed::default()),
        Err(TaskError::Discarded) => assert!(may_discard(&round.plan), "nothing discards"),
        Err(TaskError::Cancelled) => assert!(may_cancel(&round.plan), "nothing cancels"),
        Err(TaskError::Panicked(_) | TaskError::Rejected(_)) => {}
        Err(other) => panic!("a task of a batch ended with {other:?}"),
    }
}

/// Checks a round whose executor has terminated. `stats` is `None` if it was dropped.
pub fn check_round(round: &Round, stats: Option<&Stats>) -> Tally {
    if let Some(task) = round.ledger.open().next() {
        panic!("a task or its result outlived the executor, after {task:?}");
    }

    let count = |test: &dyn Fn(History) -> bool| {
        round.ledger.histories().filter(|&task| test(task)).count() as u64
    };
    let on_pool = |task: History| task.has(Event::Started) && !task.has(Event::OffPool);
    let mut tally = Tally {
        rounds: 1,
        tasks: count(&|_| true),
        returned: count(&|task| on_pool(task) && task.has(Event::Returned)),
        panicked: count(&|task| on_pool(task) && !task.has(Event::Returned)),
        off_pool: count(&|task| task.has(Event::OffPool)),
        refused: round.seen.refused.get(),
        threads: round.calls.threads_spawned.get(),
        failed_spawns: round.calls.spawns_failed.get(),
        retunings: round.seen.retunings.get(),
        ..Tally::default()
    };
    if let Some(stats) = stats {
        check_stats(round, stats, &tally);
        tally.cancelled = stats.cancelled;
        tally.discarded = stats.discarded;
        tally.expired = stats.expired;
    }
    if has_hooks(&round.plan) {
        check_hooks(round, stats);
    }
    tally
}

/// Whether the plan's executor comes from a builder, and so has hooks and a thread factory.
pub fn has_hooks(plan: &Plan) -> bool {
    !matches!(plan.kind, Kind::Single | Kind::Cached)
}

fn check_stats(round: &Round, stats: &Stats, ledger: &Tally) {
    let (plan, seen) = (&round.plan, &round.seen);
    assert_eq!((stats.threads, stats.active, stats.queued), (0, 0, 0));
    assert!(stats.largest_threads <= plan.thread_limit());

    let unrun = stats.cancelled + stats.discarded + stats.expired;
    assert_eq!(stats.accepted, stats.completed + stats.panicked + unrun);
    assert_eq!(stats.completed, ledger.returned + seen.series_runs.get());
    assert_eq!(stats.panicked, ledger.panicked + seen.series_panics.get());

    // Each run of a series that returns may be followed by another.
    let (submitted, retries) = (seen.submitted.get(), seen.refused_in_map.get());
    let counted = stats.accepted + stats.rejected;
    assert!((submitted - retries..=submitted + seen.series_runs.get()).contains(&counted));
    let keeps_the_job = [
        Policy::CallerRuns,
        Policy::Discard,
        Policy::BlockBriefly,
        Policy::BlockForever,
        Policy::Panic,
    ];
    assert!(stats.rejected >= seen.refused.get() - retries);
    if !keeps_the_job.into_iter().any(|policy| plan.may_use(policy)) {
        assert!(stats.rejected <= seen.refused.get());
    }

    assert!(stats.discarded >= seen.returned.get());
    assert!(stats.discarded == 0 || plan.may_evict());
}

fn check_hooks(round: &Round, stats: Option<&Stats>) {
    let calls = &round.calls;
    let spawned = calls.threads_spawned.get();
    assert_eq!(calls.on_terminated.get(), 1);
    assert_eq!(calls.on_thread_start.get(), spawned);
    assert_eq!(calls.on_thread_stop.get(), spawned);
    assert_eq!(calls.threads_ended.get(), spawned);
    assert_eq!(calls.before_execute.get(), calls.after_execute.get());
    if let Some(stats) = stats.filter(|_| round.plan.task_hooks) {
        assert_eq!(calls.after_execute.get(), stats.completed + stats.panicked);
    }
}

/// A worker that waits for a job which `shutdown_now` returned cancels it.
fn may_cancel(plan: &Plan) -> bool {
    plan.ending == Ending::ShutdownNow
}

fn may_discard(plan: &Plan) -> bool {
    plan.may_evict() || plan.may_use(Policy::Discard)
}
