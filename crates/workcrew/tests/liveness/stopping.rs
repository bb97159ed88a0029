//! What happens while an executor is being stopped neither hangs the call nor cuts work short.

use std::sync::mpsc;

use workcrew_testkit::prelude::*;

#[test]
fn a_job_that_shutdown_now_cancels_for_a_waiting_worker_can_close_as_it_is_dropped() {
    on_each_executor(1, |pool| {
        let polled = Latch::new();
        let running = pool.submit(with!(pool, polled => move || {
            let closing = Defer::new(with!(pool => move || pool.close()));
            let _awaited = Polled::pending(pool.submit(owning(closing)).unwrap());
            polled.open();
            wait_for_cancel();
        }));
        polled.wait();
        drop(pool.shutdown_now());
        running.unwrap().join().unwrap();
    });
}

/// A factory whose first call waits at the gate, and which then works or fails.
macro_rules! slow_factory {
    ($builder:expr, $gate:ident, $works:expr) => {
        $builder.thread_factory(with!($gate => move |thread, work| {
            $gate.pass();
            match $works {
                true => thread.spawn(work),
                false => Err(std::io::Error::other("no threads")),
            }
        }))
    };
}

#[test]
fn a_task_whose_thread_is_starting_as_a_drain_begins_can_still_submit() {
    on_every_executor!(|| {
        let (factory, (report, reports)) = (Gate::default(), mpsc::channel());
        let pool: Arc<Pool> = Arc::new(slow_factory!(builder!(1), factory, true).build().unwrap());
        let parent = with!(pool => move || report.send(pool.execute(|| ()).is_ok()).unwrap());
        let submitter = thread::spawn(with!(pool => move || pool.execute(parent).is_ok()));
        factory.started.wait_for(1);
        let draining = pool.drain_async(FOR_EVER);
        factory.open();
        assert!(submitter.join().unwrap());
        assert!(reports.recv().unwrap(), "the child was refused");
        assert!(futures::executor::block_on(draining).is_empty());
    });
}

#[test]
fn a_drain_ends_when_the_thread_start_that_it_waited_for_fails() {
    on_every_executor!(|| {
        let factory = Gate::default();
        let pool: Arc<Pool> = Arc::new(slow_factory!(builder!(1), factory, false).build().unwrap());
        let submitter = thread::spawn(with!(pool => move || pool.execute(|| ()).is_ok()));
        factory.started.wait_for(1);
        let draining = Polled::pending(pool.drain_async(FOR_EVER));
        factory.open();
        assert!(!submitter.join().unwrap());
        assert!(draining.finish().is_empty());
    });
}

#[test]
fn shutdown_wakes_a_submitter_that_waits_for_the_first_thread() {
    on_every_executor!(|| {
        let factory = Gate::default();
        let pool: Arc<Pool> = Arc::new(slow_factory!(builder!(1), factory, true).build().unwrap());
        let submit = || thread::spawn(with!(pool => move || pool.execute(|| ())));
        let first = submit();
        factory.started.wait_for(1);
        let second = submit();
        linger();
        pool.shutdown();
        let refused = promptly(|| second.join().unwrap());
        assert_eq!(refusal(refused), RejectReason::Shutdown);
        factory.open();
        first.join().unwrap().unwrap();
    });
}

fn worker_waits_for_returned_job(wait: fn(workcrew::TaskHandle<Vec<()>>)) {
    watchdog(move || {
        let (pool, submitted) = (Executors::single(), Latch::new());
        let spawner = pool.spawner();
        let waiter = with!(submitted => move || {
            let all = workcrew::TaskHandle::all([spawner.submit(|| ()).unwrap()]);
            submitted.open();
            wait(all);
        });
        pool.execute(waiter).unwrap();
        submitted.wait();
        let _kept = pool.shutdown_now();
        assert!(pool.await_termination(FOR_EVER));
    });
}

#[test]
fn a_worker_that_awaits_what_follows_a_returned_job_ends() {
    worker_waits_for_returned_job(|all| _ = futures::executor::block_on(all));
}

#[test]
fn a_worker_that_waits_for_ever_for_what_follows_a_returned_job_ends() {
    worker_waits_for_returned_job(|all| _ = all.wait_timeout(FOR_EVER));
}

#[test]
fn a_task_that_asks_for_its_token_during_shutdown_now_frees_no_worker_early() {
    watchdog(|| {
        let (pool, stopping) = (Executors::single(), Latch::new());
        let lane = workcrew::Lane::serial(pool.spawner());
        let (sender, answer) = std::sync::mpsc::channel();
        let ask = with!(stopping => move || {
            stopping.wait();
            sender.send(CancelToken::current().is_cancelled()).unwrap();
            wait_for_cancel();
        });
        pool.execute(ask).unwrap();
        let _queued = pool.submit(|| ()).unwrap();
        // The lane is stopped before the pool's queue is taken, and its waker runs then.
        let timer = lane.submit_after(HOUR, || ()).unwrap();
        let (saw_cancel, mut idle) = (Arc::new(std::sync::OnceLock::new()), Box::pin(lane.idle()));
        let answer = std::sync::Mutex::new(answer);
        let in_between = with!(saw_cancel => move || {
            stopping.open();
            saw_cancel.get_or_init(|| answer.lock().unwrap().recv().unwrap());
        });
        assert!(poll_with(idle.as_mut(), in_between).is_pending());
        assert_eq!(pool.shutdown_now().len(), 2);
        assert_eq!(saw_cancel.get(), Some(&false));
        drop(timer);
    });
}

#[test]
fn a_stage_that_only_another_pools_worker_awaits_is_returned_alive() {
    watchdog(|| {
        let (other, pool) = (Executors::single(), Executors::single());
        let _busy = occupy(&pool);
        let (promise, first) = workcrew::TaskHandle::promise();
        let mut stage = first.then_on(pool.spawner(), |number: u32| number + 1);
        let poll = move || {
            assert!(Poller::new().poll(&mut stage).is_pending());
            stage
        };
        let stage = other.submit(poll).unwrap().join().unwrap();
        promise.complete(Ok(1));
        pool.shutdown_now().into_iter().for_each(Job::run);
        assert_eq!(stage.join().unwrap(), 2);
    });
}

#[test]
fn a_worker_that_awaits_a_returned_job_of_a_lane_ends() {
    watchdog(|| {
        let (pool, polled) = (Executors::single(), Latch::new());
        let lane = workcrew::Lane::serial(pool.spawner());
        let waiter = with!(polled => move || {
            lane.execute(|| ()).unwrap();
            let waiting = Polled::pending(lane.submit(|| ()).unwrap());
            polled.open();
            waiting.finish()
        });
        let waiter = pool.submit(waiter).unwrap();
        polled.wait();
        let _kept = pool.shutdown_now();
        assert_matches!(waiter.join(), Ok(Err(TaskError::Cancelled)));
    });
}
