//! A panic, wherever it is raised, costs no thread and no ordering.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::Mutex;
use std::thread::{self, ThreadId};

use workcrew::policy::DiscardOldest;
use workcrew::queue::PriorityBlockingQueue;
use workcrew::{CancelOutcome, Executor, Job, RejectReason, TaskError};

use crate::policies::Policy;
use workcrew_testkit::prelude::*;

fn worker_of(executor: &impl Executor) -> ThreadId {
    let handle = executor.submit(|| thread::current().id());
    handle.unwrap().join().unwrap()
}

fn panic_with_a_payload_that_panics_when_dropped() {
    let nested = Defer::new(|| resume_unwind(Box::new(Defer::new(boom))));
    resume_unwind(Box::new(nested));
}

#[test]
fn a_tasks_panic_reaches_its_handle_with_its_payload() {
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        let panic_of = |task: fn()| match pool.submit(task).unwrap().join() {
            Err(TaskError::Panicked(panic)) => panic,
            other => panic!("{other:?}"),
        };
        assert_eq!(panic_of(boom).message(), Some("boom"));
        let formatted = panic_of(|| resume_unwind(Box::new(String::from("text"))));
        assert_eq!(formatted.message(), Some("text"));
        let number = panic_of(|| resume_unwind(Box::new(7_u8)));
        assert_eq!(number.message(), None);
        assert_eq!(number.into_payload().downcast_ref(), Some(&7_u8));
    });
}

#[test]
fn panicking_tasks_keep_the_thread_and_the_order() {
    on_every_queue(|queue| {
        let pool = queue.pool(1, 1, 32).build().unwrap();
        let (worker, log) = (worker_of(&pool), Log::new());
        for number in 0..10 {
            pool.execute(boom).unwrap();
            pool.execute(log.recorder(number)).unwrap();
        }
        assert_eq!(worker_of(&pool), worker);
        assert_eq!(log.events(), Vec::from_iter(0..10));
        assert_eq!(pool.stats().panicked, 10);
    });
}

#[test]
fn on_panic_hears_of_a_panic_that_no_handle_will() {
    on_every_executor!(|| {
        let messages = Log::new();
        let log = messages.clone();
        let builder = builder!(1).on_panic(move |panic| log.push(panic.message() == Some("boom")));
        let pool = builder.build().unwrap();
        pool.execute(boom).unwrap();
        pool.execute(|| ()).unwrap();
        pool.close();
        assert_eq!(messages.events(), [true]);
    });
}

#[test]
fn panicking_hooks_cost_no_thread_no_result_and_no_termination() {
    for raise in [boom, panic_with_a_payload_that_panics_when_dropped] {
        on_every_executor!(move || {
            let builder = builder!(1)
                .before_execute(move |_| raise())
                .after_execute(move |_, _| raise())
                .on_panic(move |_| raise())
                .on_thread_stop(raise)
                .on_terminated(raise);
            let pool = builder.build().unwrap();
            let worker = worker_of(&pool);
            let outcome = pool.submit(boom).unwrap().join();
            assert!(matches!(outcome, Err(TaskError::Panicked(_))));
            assert_eq!(worker_of(&pool), worker);
            pool.close();
            assert!(pool.is_terminated());
            assert_balanced(&pool.stats());
        });
    }
}

#[test]
fn the_panic_of_every_hook_reaches_on_panic() {
    on_every_executor!(|| {
        let (heard, gate) = (Log::new(), Gate::default());
        let log = heard.clone();
        let raise = |hook: &'static str| resume_unwind(Box::new(hook));
        let builder = builder!(1)
            .before_execute(move |_| raise("before"))
            .on_stall(std::time::Duration::from_millis(1), move |_| raise("stall"))
            .after_execute(move |_, _| raise("after"))
            .on_thread_stop(move || raise("stop"))
            .on_terminated(move || raise("terminated"))
            .on_panic(move |panic| log.push(panic.message().unwrap().to_owned()));
        let (pool, held) = (builder.build().unwrap(), gate.clone());
        pool.execute(move || held.pass()).unwrap();
        wait_until("the stall is reported", || heard.events().len() == 2);
        gate.open();
        pool.close();
        let mut heard = heard.events();
        heard.sort();
        assert_eq!(heard, ["after", "before", "stall", "stop", "terminated"]);
    });
}

#[test]
fn a_thread_whose_set_up_panicked_runs_no_task_and_the_next_one_does() {
    on_every_executor!(|| {
        let (heard, stops, gate) = (Counter::new(), Counter::new(), Gate::default());
        let (hear, starting, is_first) = (counting(&heard), gate.clone(), Mutex::new(true));
        let set_up = move || {
            if std::mem::take(&mut *is_first.lock().unwrap()) {
                starting.pass();
                boom();
            }
        };
        let builder = builder!(1).on_thread_start(set_up);
        let builder = builder.on_thread_stop(counting(&stops));
        let pool = builder.on_panic(move |_| hear()).build().unwrap();
        let handles = [(); 3].map(|()| pool.submit(|| ()).unwrap());
        gate.open();
        for handle in handles {
            let error = handle.join().unwrap_err();
            assert!(matches!(
                error,
                TaskError::Rejected(RejectReason::SpawnFailed)
            ));
        }
        assert_eq!((heard.get(), pool.stats().threads), (1, 0));
        assert_eq!(pool.submit(|| 7).unwrap().join().unwrap(), 7);
        pool.close();
        assert_eq!(stops.get(), 1);
        assert_balanced(&pool.stats());
    });
}

#[test]
fn another_worker_stays_for_the_task_of_a_thread_whose_set_up_panics() {
    on_every_executor!(|| {
        let (gate, is_first) = (Gate::default(), Mutex::new(true));
        let starting = gate.clone();
        let set_up = move || {
            if !std::mem::take(&mut *is_first.lock().unwrap()) {
                starting.pass();
                boom();
            }
        };
        let pool = builder!(2).on_thread_start(set_up).build().unwrap();
        let only_worker = worker_of(&pool);
        let task = pool.submit(|| thread::current().id()).unwrap();
        gate.started.wait_for(1);
        pool.shutdown();
        assert!(!pool.await_termination(std::time::Duration::from_millis(20)));
        gate.open();
        assert_eq!(task.join().unwrap(), only_worker);
        pool.close();
        assert_balanced(&pool.stats());
    });
}

#[test]
fn a_set_up_that_submits_and_shuts_down_before_it_panics_strands_nothing() {
    on_every_executor!(|| {
        let (hand_over, handed) = std::sync::mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let handed = Mutex::new(handed);
        let set_up = move || handed.lock().unwrap().recv().unwrap()();
        let pool = std::sync::Arc::new(builder!(1).on_thread_start(set_up).build().unwrap());
        let first = pool.submit(|| ()).unwrap();
        let ((job, second), same) = (Job::with_handle(|| ()), pool.clone());
        let misbehave = move || {
            same.execute_job(job).unwrap();
            same.shutdown();
            boom();
        };
        hand_over.send(Box::new(misbehave)).unwrap();
        for error in [first, second].map(|handle| handle.join().unwrap_err()) {
            assert!(matches!(
                error,
                TaskError::Rejected(RejectReason::SpawnFailed)
            ));
        }
        pool.close();
        assert_balanced(&pool.stats());
    });
}

#[test]
fn a_panicking_policy_leaves_the_pool_as_it_was() {
    watchdog(|| {
        let policy = Policy::new(|_job, _, _| resume_unwind(Box::new("boom")));
        let pool = tiny().policy(policy).build().unwrap();
        let gate = Gate::saturating(&pool);
        let (job, handle) = Job::with_handle(|| ());
        catch_unwind(AssertUnwindSafe(|| pool.execute_job(job))).unwrap_err();
        assert!(matches!(handle.join(), Err(TaskError::Discarded)));
        assert_eq!(refusal(pool.try_execute(|| ())), RejectReason::Saturated);
        gate.open();
        pool.close();
        assert_eq!((pool.stats().completed, pool.stats().rejected), (2, 2));
    });
}

#[test]
fn a_panicking_priority_key_costs_no_place() {
    watchdog(|| {
        let key = |job: &Job| (job.tag() == 1).then(boom);
        let queue = PriorityBlockingQueue::bounded(1, key).unwrap();
        let pool = sized(1, 1).queue(queue).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        let submission = AssertUnwindSafe(|| pool.task().tag(1).execute(|| ()));
        catch_unwind(submission).unwrap_err();
        let next = pool.submit(|| 1).unwrap();
        gate.open();
        assert_eq!(next.join().unwrap(), 1);
        pool.close();
        assert_balanced(&pool.stats());
    });
}

#[test]
fn a_cancelled_job_that_the_queue_panics_with_is_written_off_once() {
    watchdog(|| {
        let queue = PriorityBlockingQueue::unbounded(|_: &Job| boom());
        let pool = sized(1, 1).queue(queue).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        let (job, handle) = Job::with_handle(|| ());
        handle.cancel();
        catch_unwind(AssertUnwindSafe(|| pool.execute_job(job))).unwrap_err();
        assert!(!pool.wait_idle(MOMENT));
        gate.open();
        pool.close();
        assert_eq!((pool.stats().cancelled, pool.stats().discarded), (1, 0));
    });
}

#[test]
fn a_panicking_waker_costs_no_thread_and_no_result() {
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        let (worker, gate) = (worker_of(&pool), Gate::holding(&pool, 1));
        let mut handle = pool.submit(|| 1).unwrap();
        assert!(poll_with(std::pin::Pin::new(&mut handle), boom).is_pending());
        gate.open();
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(handle.join().unwrap(), 1);
        assert_eq!(worker_of(&pool), worker);
    });
}

#[test]
fn a_submitters_panicking_waker_costs_no_other_submitter_its_turn() {
    watchdog(|| {
        let pool = tiny().build().unwrap();
        let (worker, gate) = (worker_of(&pool), Gate::saturating(&pool));
        let mut hostile = pin!(pool.submit_async(|| ()));
        assert!(poll_with(hostile.as_mut(), boom).is_pending());
        let next = Polled::pending(pool.submit_async(|| thread::current().id()));
        gate.open();
        assert_eq!(next.finish().unwrap().join().unwrap(), worker);
    });
}

#[test]
fn a_panicking_waker_hides_termination_from_nobody() {
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        let mut hostile = pin!(pool.terminated());
        assert!(poll_with(hostile.as_mut(), boom).is_pending());
        let next = Polled::pending(pool.terminated());
        pool.shutdown();
        gate.open();
        next.finish();
        assert!(pool.await_termination(FOR_EVER));
    });
}

#[test]
fn panicking_destructors_of_closures_results_and_payloads_cost_no_thread() {
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        let (worker, gate) = (worker_of(&pool), Gate::holding(&pool, 1));
        pool.execute(owning(Defer::new(boom))).unwrap();
        let closure = pool.submit(owning(Defer::new(boom))).unwrap();
        drop(pool.submit(|| Defer::new(boom)).unwrap());
        let payload = panic_with_a_payload_that_panics_when_dropped;
        pool.execute(payload).unwrap();
        drop(pool.submit(payload).unwrap());
        gate.open();
        assert!(matches!(closure.join(), Err(TaskError::Panicked(_))));
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(worker_of(&pool), worker);
        assert_balanced(&pool.stats());
    });
}

#[test]
fn a_closure_that_panics_when_dropped_unrun_still_settles_its_handle() {
    watchdog(|| {
        let pool = tiny().policy(DiscardOldest).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        let submit = || pool.submit(owning(Defer::new(boom))).unwrap();

        let cancelled = submit();
        assert!(matches!(cancelled.cancel(), CancelOutcome::Prevented));
        assert!(matches!(cancelled.join(), Err(TaskError::Cancelled)));
        let (evicted, returned) = (submit(), submit());
        assert!(matches!(evicted.join(), Err(TaskError::Discarded)));
        drop(pool.shutdown_now());
        assert!(matches!(returned.join(), Err(TaskError::Discarded)));
        gate.open();
        pool.close();
        assert_balanced(&pool.stats());
    });
}

#[test]
fn an_expired_closure_that_panics_when_dropped_costs_no_thread() {
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        let (worker, gate) = (worker_of(&pool), Gate::holding(&pool, 1));
        let (task, drops) = (pool.task().start_within(MOMENT / 2), Counter::new());
        let captures = (Defer::new(counting(&drops)), Defer::new(boom));
        task.execute(owning(captures)).unwrap();
        linger();
        gate.open();
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(worker_of(&pool), worker);
        assert_eq!((drops.get(), pool.stats().expired), (1, 1));
    });
}

#[test]
fn a_panic_in_the_destructor_of_an_evicted_closure_does_not_cost_the_newcomer_its_handle() {
    watchdog(|| {
        let pool = tiny().policy(DiscardOldest).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        pool.execute(owning(Defer::new(boom))).unwrap();
        let newcomer = pool.submit(|| 1).unwrap();
        gate.open();
        assert_eq!(newcomer.join().unwrap(), 1);
    });
}

#[test]
fn dropping_jobs_never_panics() {
    let drops = Counter::new();
    let fragile = || {
        let count = counting(&drops);
        owning(Defer::new(move || {
            count();
            boom();
        }))
    };
    drop([
        Job::new(fragile()),
        Job::new(fragile()),
        Job::with_handle(fragile()).0,
    ]);
    assert_eq!(drops.get(), 3);
}

#[test]
fn a_panic_in_the_destructor_of_a_replaced_policy_does_not_hide_its_verdict() {
    struct Resigning {
        pool: std::sync::Weak<workcrew::ThreadPoolExecutor>,
        _fragile: std::sync::Mutex<Defer>,
    }

    impl workcrew::policy::RejectionPolicy<Job> for Resigning {
        fn reject(
            &self,
            job: Job,
            reason: RejectReason,
            _: &dyn workcrew::policy::Admission<Job>,
        ) -> Result<(), workcrew::Rejected<Job>> {
            self.pool.upgrade().unwrap().set_policy(DiscardOldest);
            Err(workcrew::Rejected::new(job, reason))
        }
    }

    watchdog(|| {
        let pool = std::sync::Arc::new(tiny().build().unwrap());
        pool.set_policy(Resigning {
            pool: std::sync::Arc::downgrade(&pool),
            _fragile: Defer::new(boom).into(),
        });
        let gate = Gate::saturating(&pool);
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
        gate.open();
    });
}

#[test]
fn a_canceller_that_drops_the_last_reference_to_a_pool_survives_its_hooks_destructors() {
    watchdog(|| {
        let (pool, dropped) = (Arc::new(Mutex::new(None)), Counter::new());
        let fragile = Mutex::new(Defer::new(with!(dropped => move || {
            dropped.add();
            boom();
        })));
        let built = tiny().on_panic(move |_| _ = &fragile).build().unwrap();
        let gate = Gate::holding(&built, 1);
        let victim = built.submit(|| ()).unwrap();

        // Cancelling frees a place, which wakes this submission on the canceller's thread. Its
        // waker lets go of every other reference to the pool.
        let waiter = Arc::new(Mutex::new(Some(built.submit_async(|| ()))));
        *pool.lock().unwrap() = Some(built);
        let let_go = with!(waiter => move || {
            drop(waiter.lock().unwrap().take());
            gate.open();
            drop(pool.lock().unwrap().take());
        });
        let mut slot = waiter.lock().unwrap();
        assert!(poll_with(std::pin::Pin::new(slot.as_mut().unwrap()), let_go).is_pending());
        drop(slot);

        assert_eq!(victim.cancel(), CancelOutcome::Prevented);
        assert_matches!(victim.join(), Err(TaskError::Cancelled));
        dropped.wait_for(1);
    });
}
