//! Where a submission goes: a new thread, an idle one, the queue or the policy.

use workcrew::policy::{Discard, DiscardOldest};
use workcrew::queue::{BlockingQueue, CustomBlockingQueue, LinkedBlockingQueue, Storage};
use workcrew::{Executors, Growth, Job, RejectReason};
use workcrew_testkit::prelude::*;

const GROWTH_ORDERS: [Growth; 2] = [Growth::QueueFirst, Growth::ThreadsFirst];

#[test]
fn below_core_every_task_starts_a_thread_even_if_others_are_idle() {
    watchdog(|| {
        let pool = sized(3, 3).name("core").build().unwrap();
        assert_eq!(pool.stats().threads, 0);
        for number in 1..=3 {
            let ran_on = pool.submit(thread_name).unwrap().join().unwrap();
            assert_eq!(ran_on, format!("core-{number}"));
            assert_eq!(pool.stats().threads, number);
        }
        pool.submit(|| ()).unwrap().join().unwrap();
        assert_eq!(pool.stats().threads, 3);
    });
}

#[test]
fn a_task_that_starts_a_thread_overtakes_the_queue() {
    on_every_queue(|queue| {
        let pool = queue.pool(1, 2, 2).build().unwrap();
        let (gate, log) = (Gate::holding(&pool, 1), Log::new());
        (1..=3).for_each(|n| pool.execute(log.recorder(n)).unwrap());
        workcrew_testkit::wait_until("all three run", || log.events().len() == 3);
        assert_eq!(log.events(), [3, 1, 2]);
        gate.open();
    });
}

#[test]
fn a_refused_task_comes_back_unrun_with_its_settings() {
    watchdog(|| {
        let pool = tiny().build().unwrap();
        let (gate, runs) = (Gate::saturating(&pool), Counter::new());
        let refused = pool.task().priority(7).tag(9).execute(counting(&runs));
        let job = refused.unwrap_err().into_task();
        gate.open();
        pool.close();
        assert_eq!((runs.get(), job.priority(), job.tag()), (0, 7, 9));
        job.run();
        assert_eq!(runs.get(), 1);
    });
}

#[test]
fn try_execute_and_try_submit_never_ask_the_policy() {
    watchdog(|| {
        let pool = tiny().policy(Discard).build().unwrap();
        assert_eq!(pool.try_submit(|| 1).unwrap().join().unwrap(), 1);
        let gate = Gate::saturating(&pool);
        assert_eq!(refusal(pool.try_execute(|| ())), RejectReason::Saturated);
        assert_eq!(refusal(pool.try_submit(|| ())), RejectReason::Saturated);
        gate.open();
    });
}

#[test]
fn threads_first_grows_to_max_then_queues_then_refuses() {
    on_every_queue(|queue| {
        let builder = queue.pool(1, 3, 2).growth(Growth::ThreadsFirst);
        let (pool, gate) = (builder.build().unwrap(), Gate::default());
        for threads in [1, 2, 3, 3, 3] {
            pool.execute(gate.task()).unwrap();
            assert_eq!(pool.stats().threads, threads);
        }
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
        gate.open();
    });
}

#[test]
fn threads_first_prefers_an_idle_worker_even_below_core() {
    watchdog(|| {
        let pool = sized(4, 8).growth(Growth::ThreadsFirst).build().unwrap();
        (0..100).for_each(|_| pool.submit(|| ()).unwrap().join().unwrap());
        assert_eq!(pool.stats().largest_threads, 1);
    });
}

#[test]
fn two_submissions_never_count_on_the_same_idle_worker() {
    watchdog(|| {
        for _ in 0..10 {
            let pool = sized(1, 8).growth(Growth::ThreadsFirst).build().unwrap();
            pool.submit(|| ()).unwrap().join().unwrap();
            let gate = Gate::default();
            race(4, |_| pool.execute(gate.task()).unwrap());
            gate.started.wait_for(4);
            assert_eq!(pool.stats().threads, 4);
            gate.open();
        }
    });
}

#[test]
fn racing_submitters_get_exactly_the_threads_and_places_there_are() {
    on_every_queue(|queue| {
        for growth in GROWTH_ORDERS {
            let pool = queue.pool(0, 3, 5).growth(growth).build().unwrap();
            let gate = Gate::default();
            let accepted = race(6, |_| {
                let accepted = |_: &u8| pool.try_execute(gate.task()).is_ok();
                (0..4).filter(accepted).count()
            });
            assert_eq!(accepted.iter().sum::<usize>(), 8, "{growth:?}");
            gate.started.wait_for(3);
            assert_eq!((pool.stats().largest_threads, pool.stats().queued), (3, 5));
            gate.open();
        }
    });
}

#[test]
fn contention_never_reads_as_full() {
    on_every_queue(|queue| {
        // Each submitter has one task outstanding, so there is always exactly enough room.
        let pool = queue.pool(2, 2, 2).build().unwrap();
        race(4, |_| {
            (0..100)
                .for_each(|n| assert_eq!(pool.try_submit(move || n).unwrap().join().unwrap(), n));
        });
    });
}

#[test]
fn try_execute_does_not_wait_for_another_submitters_policy_or_destructor() {
    on_every_queue(|queue| {
        let pool = queue.pool(1, 1, 1).policy(DiscardOldest).build().unwrap();
        let (gate, evicting) = (Gate::holding(&pool, 1), Gate::default());
        pool.execute(owning(Defer::new(evicting.task()))).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| pool.execute(|| ()).unwrap());
            evicting.started.wait_for(1);
            assert_eq!(refusal(pool.try_execute(|| ())), RejectReason::Saturated);
            pool.execute(|| ()).unwrap();
            evicting.open();
        });
        assert_eq!(pool.stats().discarded, 2);
        gate.open();
    });
}

#[test]
fn eight_idle_workers_and_a_queue_of_one_take_a_burst_of_nine() {
    on_every_queue(|queue| {
        let pool = queue.pool(8, 8, 1).build().unwrap();
        pool.prestart_core_threads();
        for _ in 0..3 {
            let gate = Gate::default();
            (0..9).for_each(|_| pool.execute(gate.task()).unwrap());
            assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
            gate.started.wait_for(8);
            gate.open();
            assert!(pool.wait_idle(FOR_EVER));
        }
    });
}

#[test]
fn a_worker_is_free_for_a_hand_off_as_soon_as_its_handle_settles() {
    watchdog(|| {
        let pool = hand_off(1, 1).build().unwrap();
        for round in 0..300 {
            let task = move || (round % 3 == 0).then(boom);
            let outcome = pool.submit(task).unwrap().join();
            assert_eq!(outcome.is_err(), round % 3 == 0);
        }
    });
}

#[test]
fn a_cached_pool_used_one_task_at_a_time_keeps_one_thread() {
    watchdog(|| {
        let pool = Executors::cached();
        (0..200).for_each(|_| pool.submit(|| ()).unwrap().join().unwrap());
        for _ in 0..100 {
            futures::executor::block_on(pool.submit(|| ()).unwrap()).unwrap();
        }
        assert_eq!(pool.stats().largest_threads, 1);
    });
}

#[test]
fn a_hand_off_pool_stores_nothing() {
    watchdog(|| {
        let pool = hand_off(0, 2).build().unwrap();
        let gate = Gate::holding(&pool, 2);
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
        gate.open();
    });
}

#[test]
fn with_core_zero_queued_work_gets_one_worker() {
    on_every_queue(|queue| {
        let pool = queue.pool(0, 4, 10).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        (0..10).for_each(|_| pool.execute(gate.task()).unwrap());
        assert_eq!(pool.stats().threads, 1);
        gate.open();
        gate.started.wait_for(11);
    });
}

#[test]
fn a_task_that_arrives_as_the_last_worker_retires_is_run() {
    watchdog(|| {
        for builder in [sized(0, 1), hand_off(0, 1), Queue::Array.pool(0, 1, 1)] {
            let pool = builder.keep_alive(Duration::ZERO).build().unwrap();
            for round in 0..60 {
                assert_eq!(pool.submit(move || round).unwrap().join().unwrap(), round);
                (0..round % 4).for_each(|_| thread::yield_now());
            }
            assert_eq!(pool.stats().largest_threads, 1);
        }
    });
}

#[test]
fn tasks_that_need_each_other_finish_on_as_many_threads() {
    on_every_executor!(|| {
        let pool = builder!(6).build().unwrap();
        (0..20).for_each(|_| run_together(&pool, 6));
        assert_eq!(pool.stats().completed, 120);
    });
}

#[test]
fn tasks_that_need_each_other_finish_while_workers_are_timing_out() {
    watchdog(|| {
        for growth in GROWTH_ORDERS {
            let builder = sized(3, 3).growth(growth).allow_core_timeout(true);
            let pool = builder.keep_alive(Duration::from_nanos(1)).build().unwrap();
            (0..25).for_each(|_| run_together(&pool, 3));
            assert_eq!(pool.stats().largest_threads, 3);
        }
    });
}

#[test]
fn a_priority_queue_runs_the_most_urgent_first_and_equals_in_order() {
    watchdog(|| {
        let pool = Queue::Priority.pool(1, 1, 10).build().unwrap();
        let (gate, log) = (Gate::holding(&pool, 1), Log::new());
        let priorities = [0, i32::MIN, 5, 0, i32::MAX, 5];
        for (priority, name) in priorities.into_iter().zip('a'..) {
            let task = pool.task().priority(priority);
            task.execute(log.recorder(name)).unwrap();
        }
        gate.open();
        pool.close();
        assert_eq!(String::from_iter(log.events()), "ecfadb");
    });
}

#[test]
fn a_users_storage_decides_the_order() {
    struct Stack(Vec<Job>);

    impl Storage<Job> for Stack {
        fn push(&mut self, job: Job) {
            self.0.push(job);
        }

        fn pop(&mut self) -> Option<Job> {
            self.0.pop()
        }

        fn retain(&mut self, keep: &mut dyn FnMut(&Job) -> bool) {
            self.0.retain(keep);
        }
    }

    watchdog(|| {
        let queue = CustomBlockingQueue::unbounded(Stack(Vec::new()));
        let pool = sized(1, 1).queue(queue).build().unwrap();
        let (gate, log) = (Gate::holding(&pool, 1), Log::new());
        (1..=3).for_each(|n| pool.execute(log.recorder(n)).unwrap());
        gate.open();
        pool.close();
        assert_eq!(log.events(), [3, 2, 1]);
    });
}

#[test]
fn jobs_already_in_the_queue_given_to_the_builder_are_not_lost() {
    watchdog(|| {
        let (queue, runs) = (LinkedBlockingQueue::unbounded(), Counter::new());
        (0..3).for_each(|_| queue.offer(Job::new(counting(&runs))).unwrap());
        let pool = sized(1, 1).queue(queue).build().unwrap();
        pool.execute(counting(&runs)).unwrap();
        pool.close();
        assert_eq!(runs.get(), 4);
        assert_balanced(&pool.stats());
    });
}
