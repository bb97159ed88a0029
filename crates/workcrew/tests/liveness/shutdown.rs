//! An executor terminates, whoever keeps its jobs and whoever closes it.

use std::sync::{OnceLock, Weak};

use workcrew::{CompletionService, Executor};
use workcrew_testkit::prelude::*;

/// Has the only worker run `wait`, which queues tasks and then passes the gate. The jobs that
/// `shutdown_now` returns meanwhile are kept until the pool has terminated.
fn assert_kept_jobs_end_the_wait(wait: fn(&Arc<dyn Executor>, Gate) -> Option<TaskError>) {
    on_each_route(1, move |executor, pool| {
        let gate = Gate::default();
        let waiter = executor.submit(with!(executor, gate => move || wait(&executor, gate)));
        gate.started.wait_for(1);
        let kept = pool.shutdown_now();
        assert!(!kept.is_empty());
        gate.open();
        assert!(pool.await_termination(PATIENCE / 4), "the worker is stuck");
        assert_matches!(waiter.unwrap().join(), Ok(Some(TaskError::Cancelled)));
        kept.into_iter().for_each(Job::run);
        assert_eq!(gate.started.get(), 1, "a cancelled job ran");
    });
}

#[test]
fn a_worker_that_joins_a_kept_job_cancels_it() {
    assert_kept_jobs_end_the_wait(|executor, gate| {
        let child = executor.submit(gate.task()).unwrap();
        gate.pass();
        child.join().err()
    });
}

#[test]
fn a_worker_that_waits_for_a_kept_job_with_no_time_out_cancels_it() {
    assert_kept_jobs_end_the_wait(|executor, gate| {
        let child = executor.submit(gate.task()).unwrap();
        gate.pass();
        assert!(child.wait_timeout(FOR_EVER));
        child.join().err()
    });
}

#[test]
fn a_worker_inside_map_cancels_the_kept_jobs() {
    assert_kept_jobs_end_the_wait(|executor, gate| {
        let mut results = executor.map(0..4, 4, move |_| gate.pass());
        results.find_map(Result::err)
    });
}

#[test]
fn a_worker_inside_map_unordered_cancels_the_kept_jobs() {
    assert_kept_jobs_end_the_wait(|executor, gate| {
        let mut results = executor.map_unordered(0..4, 4, move |_| gate.pass());
        results.find_map(Result::err)
    });
}

#[test]
fn a_worker_inside_a_completion_service_cancels_the_kept_jobs() {
    assert_kept_jobs_end_the_wait(|executor, gate| {
        let service = CompletionService::new(executor);
        (0..3).for_each(|_| service.submit(gate.task()).unwrap());
        service.filter_map(Result::err).last()
    });
}

#[test]
fn a_worker_inside_invoke_any_cancels_the_kept_jobs() {
    assert_kept_jobs_end_the_wait(|executor, gate| {
        let attempt = move || {
            gate.pass();
            Err::<(), ()>(())
        };
        let failed = executor.invoke_any(vec![attempt; 3]).unwrap_err();
        let mut failures = failed.into_failures().into_iter();
        failures.find_map(|failure| match failure {
            workcrew::Failure::Task(error) => Some(error),
            _ => None,
        })
    });
}

#[test]
fn a_worker_that_is_waiting_for_a_timer_already_is_freed_by_shutdown_now() {
    with_rig(threads(1), |rig| {
        let (timer, started) = (rig.schedule(HOUR, || ()).unwrap(), Latch::new());
        let waiter = rig.submit(with!(started => move || {
            started.open();
            timer.join()
        }));
        started.wait();
        linger();
        let _kept = rig.shutdown_now();
        assert!(rig.await_termination(PATIENCE / 4), "the worker is stuck");
        assert_matches!(waiter.unwrap().join(), Ok(Err(TaskError::Cancelled)));
    });
}

#[test]
fn a_worker_gets_the_result_of_a_returned_job_that_was_resubmitted() {
    on_each_executor(1, |pool| {
        let (gate, rescue) = (Gate::default(), Executors::single());
        let waiter = pool.submit(with!(pool, gate => move || {
            let child = pool.submit(|| 7).unwrap();
            gate.pass();
            child.join()
        }));
        gate.started.wait_for(1);
        let busy = occupy(&rescue);
        for job in pool.shutdown_now() {
            rescue.execute_job(job).unwrap();
        }
        gate.open();
        linger();
        drop(busy);
        assert_matches!(waiter.unwrap().join(), Ok(Ok(7)));
    });
}

#[test]
fn a_wait_by_anyone_else_leaves_a_kept_job_alone() {
    on_each_executor(1, |pool| {
        let (busy, other) = (occupy(&pool), Executors::single());
        let task = pool.submit(|| 7).unwrap();
        let kept = pool.shutdown_now();
        assert!(!task.wait_timeout(MOMENT));
        let waiter = other.submit(move || task.join()).unwrap();
        drop(busy);
        assert!(pool.await_termination(FOR_EVER));
        linger();
        kept.into_iter().for_each(Job::run);
        assert_matches!(waiter.join(), Ok(Ok(7)));
    });
}

/// Closes its pool from code that the pool waits for, and records that no wait succeeded.
#[derive(Clone, Default)]
struct Closer {
    pool: Arc<OnceLock<Weak<dyn Pool>>>,
    terminated: Log<bool>,
}

impl Closer {
    fn close(&self) {
        let pool = self.pool.get().and_then(Weak::upgrade).unwrap();
        pool.close();
        self.terminated.push(pool.await_termination(FOR_EVER));
    }

    #[track_caller]
    fn assert_terminates(&self, pool: Arc<dyn Pool>) {
        self.pool.set(Arc::downgrade(&pool)).unwrap();
        let task = pool.submit(|| 7);
        close_and_audit(&*pool);
        assert_eq!(self.terminated.events(), [false]);
        assert_eq!(task.unwrap().join().unwrap(), 7);
    }
}

#[test]
fn a_factorys_thread_can_close_the_pool_before_its_work() {
    on_every_executor!(|| {
        let closer = Closer::default();
        let builder = builder!(1).thread_factory(with!(closer => move |thread, work| {
            thread.spawn(with!(closer => move || {
                closer.close();
                work();
            }))
        }));
        closer.assert_terminates(Arc::<Pool>::new(builder.build().unwrap()));
    });
}

#[test]
fn a_factorys_thread_can_close_the_pool_after_its_work() {
    on_every_executor!(|| {
        let closer = Closer::default();
        let builder = builder!(1).thread_factory(with!(closer => move |thread, work| {
            thread.spawn(with!(closer => move || {
                work();
                closer.close();
            }))
        }));
        closer.assert_terminates(Arc::<Pool>::new(builder.build().unwrap()));
    });
}

#[test]
fn a_factory_can_close_the_pool_on_the_submitting_thread() {
    on_every_executor!(|| {
        let closer = Closer::default();
        let builder = builder!(1).thread_factory(with!(closer => move |thread, work| {
            closer.close();
            thread.spawn(work)
        }));
        closer.assert_terminates(Arc::<Pool>::new(builder.build().unwrap()));
    });
}

#[test]
fn a_cancelled_timers_destructor_can_close_while_a_worker_joins_a_later_timer() {
    watchdog(|| {
        let scheduler = threads(1).run_timers_after_shutdown(false);
        let (scheduler, started) = (Arc::new(scheduler.build().unwrap()), Latch::new());
        let closing = Defer::new(with!(scheduler => move || scheduler.close()));
        scheduler.schedule(HOUR, owning(closing)).unwrap();
        let later = scheduler.schedule(2 * HOUR, || ()).unwrap();
        let waiter = scheduler.submit(with!(started => move || {
            started.open();
            later.join()
        }));
        started.wait();
        linger();
        scheduler.shutdown();
        assert_matches!(waiter.unwrap().join(), Ok(Err(TaskError::Cancelled)));
        close_and_audit(&*scheduler);
    });
}
