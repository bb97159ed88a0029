//! The policies that do not wait, and users' own, on a real pool.

use std::panic::{AssertUnwindSafe, catch_unwind};

use workcrew::policy::{
    Abort, Admission, Block, CallerRuns, Discard, DiscardOldest, RejectionPolicy,
};
use workcrew::{Executors, Job, RejectReason, Rejected, TaskError};
use workcrew_testkit::prelude::*;

/// A policy made of a closure.
pub struct Policy<F>(F);

impl<F> Policy<F>
where
    F: Fn(Job, RejectReason, &dyn Admission<Job>) -> Result<(), Rejected<Job>>,
{
    pub fn new(reject: F) -> Self {
        Self(reject)
    }
}

impl<F> RejectionPolicy<Job> for Policy<F>
where
    F: Fn(Job, RejectReason, &dyn Admission<Job>) -> Result<(), Rejected<Job>> + Send + Sync,
{
    fn reject(
        &self,
        job: Job,
        reason: RejectReason,
        pool: &dyn Admission<Job>,
    ) -> Result<(), Rejected<Job>> {
        (self.0)(job, reason, pool)
    }
}

#[test]
fn the_policy_is_asked_on_the_submitting_thread_for_every_reason() {
    watchdog(|| {
        let asked = Log::new();
        let policy = || {
            let asked = asked.clone();
            Policy::new(move |job, reason, pool| {
                asked.push((reason, thread::current().id(), pool.is_own_worker()));
                Err(Rejected::new(job, reason))
            })
        };
        let pool = tiny().policy(policy()).build().unwrap();
        let gate = Gate::saturating(&pool);
        pool.execute(|| ()).unwrap_err();
        pool.shutdown();
        pool.execute(|| ()).unwrap_err();
        gate.open();
        let threadless = tiny().thread_factory(|_, _| Err(std::io::Error::other("no")));
        let pool = threadless.policy(policy()).build().unwrap();
        pool.execute(|| ()).unwrap_err();

        use RejectReason::*;
        let here = |reason| (reason, thread::current().id(), false);
        assert_eq!(asked.events(), [Saturated, Shutdown, SpawnFailed].map(here));
    });
}

#[test]
fn after_shutdown_every_built_in_policy_returns_the_error() {
    watchdog(|| {
        for builder in [
            tiny().policy(Abort),
            tiny().policy(CallerRuns),
            tiny().policy(Discard),
            tiny().policy(DiscardOldest),
            tiny().policy(Block::forever()),
        ] {
            let pool = builder.build().unwrap();
            let gate = Gate::saturating(&pool);
            pool.shutdown();
            assert_eq!(refusal(pool.submit(boom)), RejectReason::Shutdown);
            gate.open();
            pool.close();
            assert_eq!(gate.started.get(), 2);
        }
    });
}

#[test]
fn caller_runs_runs_the_task_there_and_then_without_hooks() {
    watchdog(|| {
        let hooks = Log::new();
        let (before, after, panicked) = (hooks.clone(), hooks.clone(), hooks.clone());
        let builder = tiny()
            .before_execute(move |_| before.push("before"))
            .after_execute(move |_, _| after.push("after"))
            .on_panic(move |_| panicked.push("panic"));
        let pool = builder.policy(CallerRuns).build().unwrap();
        let gate = Gate::saturating(&pool);
        let handle = pool.submit(|| thread::current().id()).unwrap();
        assert!(handle.is_finished());
        assert_eq!(handle.join().unwrap(), thread::current().id());
        pool.submit(boom).unwrap().join().unwrap_err();
        assert_eq!(
            hooks.events(),
            ["before"],
            "only for the task on the worker"
        );
        gate.open();
    });
}

#[test]
fn under_caller_runs_a_panic_goes_to_the_handle_or_else_to_the_caller() {
    watchdog(|| {
        let pool = tiny().policy(CallerRuns).build().unwrap();
        let gate = Gate::saturating(&pool);
        let outcome = pool.submit(boom).unwrap().join();
        assert!(matches!(outcome, Err(TaskError::Panicked(_))));
        let plain = catch_unwind(AssertUnwindSafe(|| pool.execute(boom)));
        assert_eq!(plain.unwrap_err().downcast_ref(), Some(&"boom"));
        let urgent = catch_unwind(AssertUnwindSafe(|| pool.task().priority(1).execute(boom)));
        assert_eq!(urgent.unwrap_err().downcast_ref(), Some(&"boom"));
        assert_eq!(pool.stats().rejected, 3);
        gate.open();
    });
}

#[test]
fn a_task_dropped_by_a_policy_settles_as_discarded() {
    watchdog(|| {
        let own = Policy::new(|_job, _, _| Ok(()));
        for builder in [tiny().policy(Discard), tiny().policy(own)] {
            let pool = builder.build().unwrap();
            let (gate, drops) = (Gate::saturating(&pool), Counter::new());
            let handle = pool.submit(owning(Defer::new(counting(&drops)))).unwrap();
            assert!(handle.is_finished());
            assert_eq!(drops.get(), 1);
            assert!(matches!(handle.join(), Err(TaskError::Discarded)));
            gate.open();
        }
    });
}

#[test]
fn discard_oldest_evicts_one_task_for_each_newcomer() {
    on_every_queue(|queue| {
        let pool = queue.pool(1, 1, 3).policy(DiscardOldest).build().unwrap();
        let (gate, log) = (Gate::holding(&pool, 1), Log::new());
        let submit = |n| pool.submit(log.recorder(n)).unwrap();
        let handles: Vec<_> = (0..10).map(submit).collect();
        for evicted in handles.into_iter().take(7) {
            assert!(matches!(evicted.join(), Err(TaskError::Discarded)));
        }
        gate.open();
        pool.close();
        assert_eq!(log.events(), [7, 8, 9]);
    });
}

#[test]
fn discard_oldest_passes_over_cancelled_tasks() {
    on_every_queue(|queue| {
        let pool = queue.pool(1, 1, 2).policy(DiscardOldest).build().unwrap();
        let (gate, log) = (Gate::holding(&pool, 1), Log::new());
        pool.submit(log.recorder(0)).unwrap().cancel();
        (1..=3).for_each(|n| pool.execute(log.recorder(n)).unwrap());
        let stats = pool.stats();
        assert_eq!((stats.queued, stats.cancelled, stats.discarded), (2, 1, 1));
        gate.open();
        pool.close();
        assert_eq!(log.events(), [2, 3]);
    });
}

#[test]
fn discard_oldest_spares_a_task_that_is_on_its_way_to_a_free_worker() {
    watchdog(|| {
        for queue in [Queue::Array, Queue::Linked] {
            let (starting, log) = (Gate::default(), Log::new());
            let hook = starting.clone();
            let builder = queue.pool(1, 1, 2).on_thread_start(move || hook.pass());
            let pool = builder.policy(DiscardOldest).build().unwrap();
            pool.prestart_core_threads();
            (0..5).for_each(|n| pool.execute(log.recorder(n)).unwrap());
            starting.open();
            pool.close();
            assert_eq!(log.events(), [0, 3, 4]);
        }
    });
}

#[test]
fn discard_oldest_refuses_when_there_is_nothing_to_evict() {
    watchdog(|| {
        let pool = hand_off(1, 1).policy(DiscardOldest).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
        gate.open();
    });
}

#[test]
fn discard_oldest_on_a_priority_queue_evicts_the_oldest_of_the_least_urgent() {
    watchdog(|| {
        let builder = Queue::Priority.pool(1, 1, 4).policy(DiscardOldest);
        let pool = builder.build().unwrap();
        let (gate, log) = (Gate::holding(&pool, 1), Log::new());
        for (priority, name) in [5, 1, 9, 1, 3].into_iter().zip('a'..) {
            let task = pool.task().priority(priority);
            task.execute(log.recorder(name)).unwrap();
        }
        gate.open();
        pool.close();
        assert_eq!(String::from_iter(log.events()), "caed");
    });
}

#[test]
fn racing_evictions_settle_every_handle_and_keep_the_queue_exact() {
    on_every_queue(|queue| {
        let pool = queue.pool(1, 1, 8).policy(DiscardOldest).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        let handles = race(4, |_| Vec::from_iter((0..100).map(|_| pool.submit(|| ()))));
        assert_eq!((pool.stats().queued, pool.stats().discarded), (8, 392));
        gate.open();
        let outcomes = handles.into_iter().flatten().map(|h| h.unwrap().join());
        assert_eq!(outcomes.filter(Result::is_ok).count(), 8);
    });
}

#[test]
fn a_policy_can_forward_to_another_pool() {
    watchdog(|| {
        let fallback = Arc::new(sized(1, 1).name("fallback").build().unwrap());
        let target = fallback.clone();
        let forward = Policy::new(move |job, _, _| target.execute_job(job));
        let pool = tiny().policy(forward).build().unwrap();
        let gate = Gate::saturating(&pool);
        let ran_on = pool.submit(thread_name).unwrap().join().unwrap();
        assert_eq!(ran_on, "fallback-1");
        assert_eq!((pool.stats().rejected, fallback.stats().completed), (1, 1));
        gate.open();
    });
}

#[test]
fn a_policy_can_pass_the_evicted_task_on() {
    watchdog(|| {
        let fallback = Executors::single();
        let forward_oldest = Policy::new(move |job, _, pool| match pool.displace(job)? {
            Some(oldest) => fallback.execute_job(oldest),
            None => Ok(()),
        });
        let pool = tiny().policy(forward_oldest).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        let oldest = pool.submit(|| 1).unwrap();
        pool.execute(|| ()).unwrap();
        assert_eq!(oldest.join().unwrap(), 1);
        gate.open();
        pool.close();
        assert_eq!((pool.stats().completed, pool.stats().discarded), (2, 1));
    });
}

#[test]
fn the_policy_can_be_replaced_on_a_running_pool() {
    watchdog(|| {
        let pool = tiny().build().unwrap();
        let (gate, runs) = (Gate::saturating(&pool), Counter::new());
        pool.execute(counting(&runs)).unwrap_err();
        pool.set_policy(CallerRuns);
        pool.spawner().execute(counting(&runs)).unwrap();
        assert_eq!(runs.get(), 1);
        gate.open();
    });
}
