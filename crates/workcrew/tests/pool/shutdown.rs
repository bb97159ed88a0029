//! What `shutdown` and `shutdown_now` do with the work a pool holds.

use workcrew::{CancelOutcome, CancelToken, Job, RejectReason, TaskError};
use workcrew_testkit::prelude::*;

#[test]
fn shutdown_returns_at_once_refuses_new_work_and_runs_the_accepted() {
    on_every_executor!(|| {
        let pool = builder!(2).build().unwrap();
        let gate = Gate::holding(&pool, 2);
        let signalled = || CancelToken::current().is_cancelled();
        let handles = [(); 10].map(|()| pool.submit(signalled).unwrap());
        assert!(!pool.is_shutdown());
        pool.shutdown();
        assert!(pool.is_shutdown() && !pool.is_terminated());
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::Shutdown);
        gate.open();
        assert_eq!(handles.map(|handle| handle.join().unwrap()), [false; 10]);
        assert!(pool.await_termination(FOR_EVER));
    });
}

#[test]
fn states_only_move_forward() {
    on_every_executor!(|| {
        let ended = Counter::new();
        let pool = builder!(1).on_terminated(counting(&ended)).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        pool.execute(boom).unwrap();
        pool.shutdown();
        assert_eq!(pool.shutdown_now().len(), 1);
        pool.shutdown();
        gate.open();
        for _ in 0..2 {
            pool.close();
            assert!(pool.shutdown_now().is_empty());
            assert!(pool.is_shutdown() && pool.is_terminated());
            assert_eq!(refusal(pool.execute(|| ())), RejectReason::Shutdown);
        }
        drop(pool);
        assert_eq!(ended.get(), 1);
    });
}

#[test]
fn accepted_tasks_that_need_each_other_still_finish_after_shutdown() {
    on_every_executor!(|| {
        for _ in 0..5 {
            let (pool, gate) = (builder!(4).build().unwrap(), Gate::default());
            run_together(&pool, 4);
            (0..4).for_each(|_| pool.execute(gate.task()).unwrap());
            pool.shutdown();
            gate.started.wait_for(4);
            gate.open();
        }
    });
}

/// Races submitters against `stop`, and checks that each task ran or came back, once.
fn assert_each_task_has_one_fate<E: workcrew::ExecutorService>(pool: &E, stop: fn(&E) -> Vec<Job>) {
    const TASKS: usize = 40;
    let (ran, submitted) = (Log::new(), Counter::new());
    let handed_back = race(3, |racer| {
        if racer == 2 {
            submitted.wait_for(5);
            return stop(pool);
        }
        let refused = (0..TASKS).filter_map(|number| {
            submitted.add();
            pool.execute(ran.recorder(racer * TASKS + number)).err()
        });
        refused.map(|refused| refused.into_task()).collect()
    });
    assert!(pool.await_termination(FOR_EVER));
    handed_back.into_iter().flatten().for_each(Job::run);
    assert_eq!(ran.sorted(), Vec::from_iter(0..2 * TASKS));
}

fn shut_down_gently(pool: &impl workcrew::ExecutorService) -> Vec<Job> {
    pool.shutdown();
    Vec::new()
}

#[test]
fn a_submission_racing_shutdown_is_refused_run_or_returned_exactly_once() {
    on_every_executor!(|| {
        for _ in 0..8 {
            for stop in [shut_down_gently, Pool::shutdown_now] {
                let pool = builder!(2).build().unwrap();
                assert_each_task_has_one_fate(&pool, stop);
                assert_balanced(&pool.stats());
            }
        }
    });
}

#[test]
fn the_same_holds_for_blocked_submitters_and_threads_that_come_and_go() {
    watchdog(|| {
        for stop in [shut_down_gently, workcrew::ThreadPoolExecutor::shutdown_now] {
            let buffered = Queue::ALL.map(|queue| queue.pool(0, 3, 2));
            for builder in buffered.into_iter().chain([hand_off(0, 3)]) {
                let builder = builder.policy(workcrew::policy::Block::forever());
                let pool = builder.keep_alive(Duration::ZERO).build().unwrap();
                assert_each_task_has_one_fate(&pool, stop);
                assert_balanced(&pool.stats());
            }
        }
    });
}

#[test]
fn shutdown_now_returns_the_live_jobs_in_queue_order() {
    on_every_queue(|queue| {
        let pool = queue.pool(1, 1, 6).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        let handles = [0, 1, 2, 3, 4, 5].map(|tag| pool.task().tag(tag).submit(boom).unwrap());
        handles[0].cancel();
        handles[3].cancel();
        let tags: Vec<_> = pool.shutdown_now().iter().map(Job::tag).collect();
        assert_eq!(tags, [1, 2, 4, 5]);
        gate.open();
    });
}

#[test]
fn queue_order_on_a_priority_queue_is_by_urgency() {
    watchdog(|| {
        let pool = Queue::Priority.pool(1, 1, 8).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        for priority in [3, 9, 1, 7, 5] {
            pool.task().priority(priority).execute(boom).unwrap();
        }
        let order: Vec<_> = pool.shutdown_now().iter().map(Job::priority).collect();
        assert_eq!(order, [9, 7, 5, 3, 1]);
        gate.open();
    });
}

#[test]
fn shutdown_now_signals_every_running_task_with_or_without_a_handle() {
    on_every_executor!(|| {
        let pool = builder!(3).build().unwrap();
        let (started, woken, gate) = (Counter::new(), Counter::new(), Gate::default());
        let (announce, note) = (counting(&started), counting(&woken));
        let sleeper = move || {
            let token = CancelToken::current();
            announce();
            token.sleep(FOR_EVER).unwrap_err();
            note();
        };
        pool.execute(sleeper.clone()).unwrap();
        let handle = pool.submit(sleeper).unwrap();
        let wait = gate.task();
        let asks_late = pool.submit(move || {
            wait();
            CancelToken::current().is_cancelled()
        });
        started.wait_for(2);
        gate.started.wait_for(1);
        pool.shutdown_now();
        woken.wait_for(2);
        gate.open();
        handle.join().unwrap();
        assert!(asks_late.unwrap().join().unwrap());
    });
}

#[test]
fn a_task_on_its_way_to_a_new_thread_is_returned_or_signalled() {
    on_every_executor!(|| {
        let gate = Gate::default();
        let starting = gate.clone();
        let builder = builder!(1).on_thread_start(move || starting.pass());
        let pool = builder.build().unwrap();
        let handle = pool.submit(|| CancelToken::current().sleep(FOR_EVER));
        drop(pool.shutdown_now());
        gate.open();
        let outcome = handle.unwrap().join();
        assert!(matches!(outcome, Ok(Err(_)) | Err(TaskError::Discarded)));
    });
}

#[test]
fn a_returned_job_can_be_run_resubmitted_cancelled_or_dropped() {
    on_every_executor!(|| {
        let (pool, other) = (builder!(1).build().unwrap(), builder!(1).build().unwrap());
        let gate = Gate::holding(&pool, 1);
        let signalled = || CancelToken::current().is_cancelled();
        let handles = [0, 1, 2, 3].map(|tag| pool.task().tag(tag).submit(signalled).unwrap());
        let mut jobs = pool.shutdown_now();
        jobs.sort_by_key(Job::tag);
        gate.open();
        pool.close();
        assert!(!handles.iter().any(|handle| handle.is_finished()));

        let [run, resubmitted, cancelled, dropped] = handles;
        assert!(matches!(cancelled.cancel(), CancelOutcome::Prevented));
        let mut jobs = jobs.into_iter();
        jobs.next().unwrap().run();
        other.execute_job(jobs.next().unwrap()).unwrap();
        other.execute_job(jobs.next().unwrap()).unwrap();
        drop(jobs);
        assert!(matches!(run.join(), Ok(false)));
        assert!(matches!(resubmitted.join(), Ok(false)));
        assert!(matches!(cancelled.join(), Err(TaskError::Cancelled)));
        assert!(matches!(dropped.join(), Err(TaskError::Discarded)));
        other.close();
        assert_eq!((pool.stats().discarded, pool.stats().cancelled), (4, 0));
        assert_balanced(&pool.stats());
        assert_balanced(&other.stats());
    });
}

#[test]
fn jobs_that_borrow_from_a_scope_are_dropped_and_not_returned() {
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        let (gate, drops) = (Gate::holding(&pool, 1), Counter::new());
        pool.execute(|| ()).unwrap();
        pool.scope(|scope| {
            let (guard, borrowed) = (Defer::new(counting(&drops)), &drops);
            let handle = scope.submit(move || drop((guard, borrowed))).unwrap();
            let returned = pool.shutdown_now();
            assert_eq!((returned.len(), drops.get()), (1, 1));
            assert!(matches!(handle.join(), Err(TaskError::Discarded)));
        });
        gate.open();
    });
}

#[test]
fn a_forwarded_job_belongs_to_the_pool_it_went_to() {
    watchdog(|| {
        let (first, second) = (tiny().build().unwrap(), Arc::new(tiny().build().unwrap()));
        let gates = [Gate::holding(&first, 1), Gate::holding(&second, 1)];
        let handle = first.submit(|| ()).unwrap();
        let job = first.shutdown_now().pop().unwrap();
        second.execute_job(job).unwrap();
        handle.cancel();
        assert_eq!((first.stats().cancelled, second.stats().cancelled), (0, 1));

        let running = Latch::new();
        let announce = running.clone();
        let (job, handle) = Job::with_handle(move || {
            announce.open();
            CancelToken::current().sleep(FOR_EVER)
        });
        let refused = first.execute_job(job).unwrap_err();
        second.execute_job(refused.into_task()).unwrap();
        gates.iter().for_each(Gate::open);
        running.wait();
        first.shutdown_now();
        wait_until("the first pool ends", || first.is_terminated());
        assert!(!handle.wait_timeout(MOMENT));
        second.shutdown_now();
        assert!(matches!(handle.join(), Ok(Err(_))));
    });
}
