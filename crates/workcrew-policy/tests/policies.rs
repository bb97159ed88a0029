//! The built-in policies, against a pool that only records what it is asked.

use std::cell::RefCell;
use std::error::Error;
use std::rc::Rc;
use std::time::Duration;

use workcrew_policy::RejectReason::{Saturated, Shutdown, SpawnFailed};
use workcrew_policy::{
    Abort, Admission, Block, CallerRuns, Discard, DiscardOldest, RejectReason, Rejected,
    RejectionPolicy,
};

/// Its reference count shows whether anyone still holds the task.
type Task = Rc<()>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    Offer,
    Wait(Duration),
    Displace,
    Run,
}

#[derive(Default)]
struct Pool {
    /// Why it refuses whatever it is asked to admit, if it does.
    refusal: Option<RejectReason>,
    on_own_worker: bool,
    queue: RefCell<Vec<Task>>,
    calls: RefCell<Vec<Call>>,
}

impl Pool {
    fn refusing(reason: RejectReason) -> Self {
        Self {
            refusal: Some(reason),
            ..Self::default()
        }
    }

    fn admit(&self, task: Task, call: Call) -> Result<(), Rejected<Task>> {
        self.calls.borrow_mut().push(call);
        if let Some(reason) = self.refusal {
            return Err(Rejected::new(task, reason));
        }
        self.queue.borrow_mut().push(task);
        Ok(())
    }

    fn holds_only(&self, task: &Task) -> bool {
        matches!(&self.queue.borrow()[..], [only] if Rc::ptr_eq(only, task))
    }
}

impl Admission<Task> for Pool {
    fn offer(&self, task: Task) -> Result<(), Rejected<Task>> {
        self.admit(task, Call::Offer)
    }

    fn offer_timeout(&self, task: Task, timeout: Duration) -> Result<(), Rejected<Task>> {
        self.admit(task, Call::Wait(timeout))
    }

    fn displace(&self, task: Task) -> Result<Option<Task>, Rejected<Task>> {
        self.admit(task, Call::Displace)?;
        let mut queue = self.queue.borrow_mut();
        Ok((queue.len() > 1).then(|| queue.remove(0)))
    }

    fn run_on_caller(&self, _task: Task) {
        self.calls.borrow_mut().push(Call::Run);
    }

    fn is_own_worker(&self) -> bool {
        self.on_own_worker
    }
}

const SECOND: Duration = Duration::from_secs(1);

#[track_caller]
fn assert_handed_back(
    policy: &dyn RejectionPolicy<Task>,
    pool: &Pool,
    asked: RejectReason,
    answered: RejectReason,
) {
    let task = Task::default();
    let refused = policy.reject(task.clone(), asked, pool).unwrap_err();
    assert_eq!(refused.reason(), answered);
    assert!(Rc::ptr_eq(&refused.into_task(), &task));
}

#[test]
fn no_built_in_policy_acts_on_any_reason_but_saturation() {
    let (forever, timed) = (Block::forever(), Block::timeout(SECOND));
    let policies: [&dyn RejectionPolicy<Task>; 6] = [
        &Abort,
        &CallerRuns,
        &Discard,
        &DiscardOldest,
        &forever,
        &timed,
    ];
    for policy in policies {
        for reason in [Shutdown, SpawnFailed] {
            for on_own_worker in [false, true] {
                let pool = Pool {
                    on_own_worker,
                    ..Pool::default()
                };
                assert_handed_back(policy, &pool, reason, reason);
                assert_eq!(pool.calls.take(), []);
            }
        }
    }
}

#[test]
fn abort_hands_the_task_back() {
    let pool = Pool::default();
    assert_handed_back(&Abort, &pool, Saturated, Saturated);
    assert_eq!(pool.calls.take(), []);
}

#[test]
fn caller_runs_runs_the_task_once() {
    let pool = Pool::default();
    CallerRuns
        .reject(Task::default(), Saturated, &pool)
        .unwrap();
    assert_eq!(pool.calls.take(), [Call::Run]);
}

#[test]
fn discard_drops_the_task_and_reports_success() {
    let (pool, task) = (Pool::default(), Task::default());
    Discard.reject(task.clone(), Saturated, &pool).unwrap();
    assert_eq!((Rc::strong_count(&task), pool.calls.take()), (1, vec![]));
}

#[test]
fn discard_oldest_drops_the_evicted_task_and_keeps_the_new_one() {
    let (pool, oldest, newest) = (Pool::default(), Task::default(), Task::default());
    for task in [&oldest, &newest] {
        DiscardOldest
            .reject(task.clone(), Saturated, &pool)
            .unwrap();
        assert!(pool.holds_only(task));
    }
    assert_eq!(Rc::strong_count(&oldest), 1);
}

#[test]
fn discard_oldest_tries_once_and_passes_a_refusal_on() {
    for reason in [Saturated, Shutdown, SpawnFailed] {
        let pool = Pool::refusing(reason);
        assert_handed_back(&DiscardOldest, &pool, Saturated, reason);
        assert_eq!(pool.calls.take(), [Call::Displace]);
    }
}

#[test]
fn block_waits_as_long_as_it_was_told() {
    for (policy, timeout) in [
        (Block::forever(), Duration::MAX),
        (Block::timeout(SECOND), SECOND),
        (Block::timeout(Duration::ZERO), Duration::ZERO),
    ] {
        let (pool, task) = (Pool::default(), Task::default());
        policy.reject(task.clone(), Saturated, &pool).unwrap();
        assert!(pool.holds_only(&task));
        assert_eq!(pool.calls.take(), [Call::Wait(timeout)]);
    }
}

#[test]
fn block_reports_what_ended_the_wait() {
    for reason in [Saturated, Shutdown, SpawnFailed] {
        let pool = Pool::refusing(reason);
        assert_handed_back(&Block::timeout(SECOND), &pool, Saturated, reason);
    }
}

#[test]
fn block_on_the_pools_own_worker_runs_the_task_instead_of_waiting() {
    let pool = Pool {
        on_own_worker: true,
        ..Pool::refusing(Saturated)
    };
    Block::forever()
        .reject(Task::default(), Saturated, &pool)
        .unwrap();
    let mut calls = pool.calls.take();
    calls.retain(|call| *call != Call::Offer);
    assert_eq!(calls, [Call::Run]);
}

#[test]
fn a_refusal_is_an_error_that_names_its_reason_whatever_the_task() {
    struct NotDebug;
    let messages = [Saturated, Shutdown, SpawnFailed].map(|reason| {
        let error: Box<dyn Error + Send + Sync> = Rejected::new(NotDebug, reason).into();
        assert!(error.source().is_none());
        error.to_string()
    });
    for (message, word) in messages.iter().zip(["full", "shut", "thread"]) {
        assert!(message.contains(word), "{message}");
    }
}
