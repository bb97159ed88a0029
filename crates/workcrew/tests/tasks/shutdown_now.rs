//! What `shutdown_now` does to tasks, and jobs that move from one pool to another.

use workcrew::policy::{Admission, RejectionPolicy};
use workcrew::{Rejected, Spawner};
use workcrew_testkit::prelude::*;

#[test]
fn only_live_jobs_are_returned_and_in_queue_order() {
    on_each_bounded_queue(5, |pool| {
        let _busy = occupy(pool);
        let order = Log::new();
        let handles = [0, 1, 2, 3].map(|id| pool.submit(order.recorder(id)).unwrap());
        pool.execute(order.recorder(4)).unwrap();
        handles[0].cancel();
        handles[2].cancel();

        let returned = pool.shutdown_now();
        assert_eq!(returned.len(), 3);
        assert!(pool.shutdown_now().is_empty());
        returned.into_iter().for_each(Job::run);
        assert_eq!(order.events(), [1, 3, 4]);
    });
}

#[test]
fn every_running_task_is_signalled_with_or_without_a_handle() {
    on_each_executor(2, |pool| {
        let (started, fired) = (Counter::new(), Counter::new());
        let task = with!(started, fired => move || {
            CancelToken::current().on_cancel(with!(fired => move || fired.add()));
            started.add();
            wait_for_cancel();
            fired.wait_for(2);
        });
        pool.execute(task.clone()).unwrap();
        let handle = pool.submit(task).unwrap();
        started.wait_for(2);
        assert!(pool.shutdown_now().is_empty());
        handle.join().unwrap();
        pool.close();
        assert_eq!(pool.stats().completed, 2);
    });
}

#[test]
fn a_task_that_asks_for_its_token_only_afterwards_finds_it_signalled() {
    on_each_executor(1, |pool| {
        on_worker(&pool, |pool| {
            pool.shutdown_now();
            assert!(is_cancelled());
        });
    });
}

#[test]
fn a_task_running_in_place_and_the_one_that_joins_it_are_both_signalled() {
    on_each_executor(1, |pool| {
        let started = Latch::new();
        let inner = with!(started => move || {
            started.open();
            wait_for_cancel();
        });
        let outer = pool.submit(with!(pool => move || {
            let token = CancelToken::current();
            pool.submit(inner).unwrap().join().unwrap();
            token.sleep(FOR_EVER)
        }));
        started.wait();
        assert!(pool.shutdown_now().is_empty());
        assert_matches!(outer.unwrap().join(), Ok(Err(TaskError::Cancelled)));
    });
}

#[test]
fn a_plain_shutdown_signals_nothing() {
    on_each_executor(1, |pool| {
        on_worker(&pool, |pool| {
            pool.shutdown();
            assert!(!is_cancelled());
        });
    });
}

#[test]
fn a_task_racing_shutdown_now_is_returned_or_signalled() {
    for _ in 0..10 {
        on_each_executor(2, |pool| {
            let handles = [(); 4].map(|()| pool.submit(wait_for_cancel).unwrap());
            let returned = pool.shutdown_now().len();
            let ran = handles
                .into_iter()
                .filter_map(|handle| handle.join().ok())
                .count();
            assert_eq!(ran + returned, 4);
        });
    }
}

#[test]
fn a_returned_job_settles_its_handle_by_what_is_done_with_it() {
    on_each_executor(1, |pool| {
        let _busy = occupy(&pool);
        let handles = [(); 3].map(|()| pool.submit(is_cancelled).unwrap());
        let [run, resubmitted, dropped] = pool.shutdown_now().try_into().unwrap();
        assert!(handles.iter().all(|handle| !handle.is_finished()));
        assert_eq!(pool.stats().discarded, 3);

        run.run();
        Executors::single().execute_job(resubmitted).unwrap();
        drop(dropped);
        // The work-stealing executor promises no order.
        let mut results = handles.map(|handle| handle.join());
        results.sort_by_key(Result::is_err);
        assert_matches!(results, [Ok(false), Ok(false), Err(TaskError::Discarded)]);
        assert_eq!(pool.stats().completed, 0);
    });
}

#[test]
fn a_returned_job_can_still_be_cancelled_and_is_not_counted_twice() {
    on_each_executor(1, |pool| {
        let _busy = occupy(&pool);
        let probe = Probe::new();
        let handle = pool.submit(probe.task()).unwrap();
        let [job] = pool.shutdown_now().try_into().unwrap();
        assert_eq!(handle.cancel(), CancelOutcome::Prevented);
        job.run();
        probe.assert_dropped_unrun(1);
        assert_eq!(pool.stats().cancelled, 0);
    });
}

#[test]
fn cancelling_a_resubmitted_job_frees_a_slot_in_its_new_pool() {
    on_each_executor(1, |first| {
        let second = tiny_pool();
        let _busy = [occupy(&first), occupy(&second)];
        let handle = first.submit(|| ()).unwrap();
        let [job] = first.shutdown_now().try_into().unwrap();
        second.execute_job(job).unwrap();
        second.execute(|| ()).unwrap_err();

        assert_eq!(handle.cancel(), CancelOutcome::Prevented);
        second.execute(|| ()).unwrap();
        assert_eq!(second.stats().cancelled, 1);
        assert_eq!(first.stats().cancelled, 0);
    });
}

struct Forward(Spawner);

impl RejectionPolicy<Job> for Forward {
    fn reject(
        &self,
        job: Job,
        _: RejectReason,
        _: &dyn Admission<Job>,
    ) -> Result<(), Rejected<Job>> {
        self.0.execute_job(job)
    }
}

#[test]
fn a_forwarded_job_answers_only_to_the_shutdown_of_its_new_pool() {
    watchdog(|| {
        let second = tiny_pool();
        let first = tiny_pool_with(Forward(second.spawner()));
        let _busy = saturate(&first);
        let (share, shared) = std::sync::mpsc::channel();
        let running = first.submit(move || {
            share.send(CancelToken::current()).unwrap();
            wait_for_cancel();
        });
        let token = shared.recv().unwrap();
        first.task().tag(7).execute(|| ()).unwrap();

        assert_eq!(
            Vec::from_iter(first.shutdown_now().iter().map(Job::tag)),
            [0]
        );
        assert!(!token.is_cancelled());
        assert_eq!(
            Vec::from_iter(second.shutdown_now().iter().map(Job::tag)),
            [7]
        );
        running.unwrap().join().unwrap();
        assert_eq!(second.stats().completed, 1);
        assert_eq!(first.stats().completed, 0);
    });
}

#[test]
fn a_forwarded_job_is_joined_in_place_by_workers_of_its_new_pool() {
    watchdog(|| {
        let second = tiny_pool();
        let first = tiny_pool_with(Forward(second.spawner()));
        let _busy = saturate(&first);
        let first = first.spawner();
        let outer = second.submit(move || first.submit(|| 7).unwrap().join());
        assert_matches!(outer.unwrap().join(), Ok(Ok(7)));
    });
}
