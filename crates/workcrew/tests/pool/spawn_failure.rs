//! What happens when a thread cannot be started.

use std::error::Error;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use workcrew::policy::{Block, CallerRuns, Discard, DiscardOldest};
use workcrew::{Growth, RejectReason, TaskError, ThreadPoolBuilder, ThreadPoolExecutor};
use workcrew_testkit::prelude::*;

#[derive(Clone, Copy, Debug)]
enum Factory {
    Works,
    Errs,
    Panics,
}

/// A pool whose thread factory can be broken and mended.
struct Rig {
    pool: ThreadPoolExecutor,
    factory: Arc<Mutex<Factory>>,
}

impl Rig {
    fn new(builder: ThreadPoolBuilder, factory: Factory) -> Self {
        let factory = Arc::new(Mutex::new(factory));
        let shared = factory.clone();
        let builder = builder.thread_factory(move |thread, work| {
            let factory = *shared.lock().unwrap();
            match factory {
                Factory::Works => return thread.spawn(work),
                Factory::Errs => {}
                Factory::Panics => boom(),
            }
            Err(io::ErrorKind::OutOfMemory.into())
        });
        let pool = builder.build().unwrap();
        Self { pool, factory }
    }

    fn set(&self, factory: Factory) {
        *self.factory.lock().unwrap() = factory;
    }
}

fn on_every_failure(test: fn(Factory)) {
    for failure in [Factory::Errs, Factory::Panics] {
        println!("when the factory {failure:?}");
        watchdog(move || test(failure));
    }
}

#[test]
fn with_no_worker_the_task_comes_back_and_never_runs_later() {
    on_every_failure(|failure| {
        let threads_first = sized(1, 2).growth(Growth::ThreadsFirst);
        for builder in [sized(2, 2), sized(0, 1), hand_off(0, 2), threads_first] {
            let (rig, runs) = (Rig::new(builder, failure), Counter::new());
            let refused = rig.pool.execute(counting(&runs)).unwrap_err();
            assert_eq!(refused.reason(), RejectReason::SpawnFailed);
            let stats = rig.pool.stats();
            assert_eq!((stats.threads, stats.queued), (0, 0));
            assert_eq!((stats.accepted, stats.rejected), (0, 1));

            rig.set(Factory::Works);
            assert_eq!(rig.pool.submit(|| 1).unwrap().join().unwrap(), 1);
            rig.pool.close();
            assert_eq!(runs.get(), 0);
            refused.into_task().run();
            assert_eq!(runs.get(), 1);
        }
    });
}

#[test]
fn the_refusal_carries_the_error_as_its_source() {
    watchdog(|| {
        let rig = Rig::new(sized(1, 1), Factory::Errs);
        let refused = rig.pool.execute(|| ()).unwrap_err();
        let source = refused.source().unwrap().downcast_ref::<io::Error>();
        assert_eq!(source.unwrap().kind(), io::ErrorKind::OutOfMemory);
    });
}

#[test]
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn a_stack_that_the_system_cannot_map_is_a_failed_spawn() {
    watchdog(|| {
        let pool = sized(1, 1).stack_size(1 << 60).build().unwrap();
        let refused = pool.execute(|| ()).unwrap_err();
        assert_eq!(refused.reason(), RejectReason::SpawnFailed);
        assert!(refused.source().is_some());
    });
}

#[test]
fn existing_workers_carry_on_until_the_queue_is_full_and_then_the_pool_grows_again() {
    on_every_failure(|failure| {
        for growth in [Growth::QueueFirst, Growth::ThreadsFirst] {
            let rig = Rig::new(Queue::Array.pool(3, 4, 2).growth(growth), Factory::Works);
            let (gate, log) = (Gate::holding(&rig.pool, 1), Log::new());
            rig.set(failure);
            rig.pool.execute(log.recorder("queued")).unwrap();
            rig.pool.execute(log.recorder("queued")).unwrap();
            let overflow = rig.pool.execute(log.recorder("refused"));
            assert_eq!(refusal(overflow), RejectReason::SpawnFailed);
            assert_eq!(rig.pool.stats().threads, 1);
            gate.open();
            assert!(rig.pool.wait_idle(FOR_EVER));
            assert_eq!(log.events(), ["queued"; 2]);

            rig.set(Factory::Works);
            run_together(&rig.pool, 3);
            assert_eq!(rig.pool.stats().threads, 3);
        }
    });
}

#[test]
fn an_idle_worker_takes_the_task_whose_thread_could_not_start() {
    on_every_failure(|failure| {
        let rig = Rig::new(hand_off(2, 2), Factory::Works);
        let first = rig.pool.submit(thread_name).unwrap().join().unwrap();
        rig.set(failure);
        assert_eq!(rig.pool.submit(thread_name).unwrap().join().unwrap(), first);
    });
}

#[test]
fn nothing_is_left_queued_behind_a_first_spawn_that_then_fails() {
    watchdog(|| {
        for core in [0, 1] {
            let gate = Gate::default();
            let factory_gate = gate.clone();
            let builder = sized(core, 1).thread_factory(move |_, _| {
                factory_gate.pass();
                Err(io::ErrorKind::OutOfMemory.into())
            });
            let pool = builder.build().unwrap();
            race(4, |racer| {
                if racer > 0 {
                    assert_eq!(refusal(pool.submit(|| ())), RejectReason::SpawnFailed);
                } else {
                    gate.started.wait_for(1);
                    linger();
                    gate.open();
                }
            });
            assert_eq!((pool.stats().queued, pool.stats().rejected), (0, 3));
        }
    });
}

#[test]
fn a_shutdown_during_a_spawn_that_fails_still_terminates() {
    watchdog(|| {
        let gate = Gate::default();
        let factory_gate = gate.clone();
        let builder = sized(1, 1).thread_factory(move |_, _| {
            factory_gate.pass();
            Err(io::ErrorKind::OutOfMemory.into())
        });
        let pool = builder.build().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| assert!(pool.execute(|| ()).is_err()));
            gate.started.wait_for(1);
            pool.shutdown();
            gate.open();
            assert!(pool.await_termination(FOR_EVER));
        });
    });
}

#[test]
fn under_intermittent_failures_exactly_the_accepted_tasks_run() {
    watchdog(|| {
        let attempts = AtomicUsize::new(0);
        let builder = Queue::Linked
            .pool(0, 3, 2)
            .keep_alive(std::time::Duration::ZERO);
        let builder =
            builder.thread_factory(
                move |thread, work| match attempts.fetch_add(1, SeqCst) % 3 {
                    0 => thread.spawn(work),
                    _ => Err(io::ErrorKind::WouldBlock.into()),
                },
            );
        let (pool, runs) = (builder.build().unwrap(), Counter::new());
        let accepted = race(4, |_| {
            let handles = (0..50).filter_map(|_| pool.submit(counting(&runs)).ok());
            handles.map(|handle| handle.join().unwrap()).count()
        });
        pool.close();
        assert_eq!(runs.get(), accepted.iter().sum());
        assert_balanced(&pool.stats());
    });
}

#[test]
fn a_failed_spawn_costs_no_task_that_a_later_spawn_let_in() {
    watchdog(|| {
        for _ in 0..20 {
            // Several submitters are still clearing up after their failure when one succeeds.
            let attempts = AtomicUsize::new(0);
            let builder = sized(0, 1).thread_factory(move |thread, work| {
                if attempts.fetch_add(1, SeqCst) < 30 {
                    std::thread::yield_now();
                    return Err(io::ErrorKind::WouldBlock.into());
                }
                thread.spawn(work)
            });
            let (pool, gate) = (builder.build().unwrap(), Gate::default());
            race(6, |_| while pool.execute(gate.task()).is_err() {});
            gate.open();
            pool.close();
            assert_eq!(gate.started.get(), 6);
        }
    });
}

#[test]
fn a_factory_that_drops_its_work_and_reports_success_has_failed() {
    watchdog(|| {
        let builder = sized(1, 1).thread_factory(|thread, _work| thread.spawn(|| ()));
        let pool = builder.build().unwrap();
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::SpawnFailed);
        assert_eq!((pool.stats().threads, pool.stats().accepted), (0, 0));
    });
}

/// Each thread after the first `sound` waits at `gate`, and then panics instead of working.
fn dying_threads(builder: ThreadPoolBuilder, sound: usize, gate: &Gate) -> ThreadPoolExecutor {
    let (gate, attempts) = (gate.clone(), AtomicUsize::new(0));
    let builder = builder.thread_factory(move |thread, work| {
        let (dies, set_up) = (attempts.fetch_add(1, SeqCst) >= sound, gate.task());
        thread.spawn(move || {
            if dies {
                set_up();
                boom();
            }
            work();
        })
    });
    builder.build().unwrap()
}

#[test]
fn handles_say_so_when_the_only_thread_dies_before_its_work_begins() {
    watchdog(|| {
        let gate = Gate::default();
        let pool = dying_threads(sized(1, 1), 0, &gate);
        let handles = [(); 3].map(|()| pool.submit(|| ()).unwrap());
        gate.open();
        for handle in handles {
            let error = handle.join().unwrap_err();
            assert!(matches!(
                error,
                TaskError::Rejected(RejectReason::SpawnFailed)
            ));
        }
        pool.close();
        assert_eq!((pool.stats().threads, pool.stats().queued), (0, 0));
        assert_balanced(&pool.stats());
    });
}

#[test]
fn another_worker_takes_the_task_of_a_thread_that_dies_before_its_work_begins() {
    watchdog(|| {
        let gate = Gate::default();
        let pool = dying_threads(sized(2, 2), 1, &gate);
        let survivor = pool.submit(thread_name).unwrap().join().unwrap();
        let orphan = pool.submit(thread_name).unwrap();
        linger();
        gate.open();
        assert_eq!(orphan.join().unwrap(), survivor);
    });
}

#[test]
fn the_built_in_policies_pass_the_failure_on() {
    watchdog(|| {
        let builders = [
            tiny().policy(CallerRuns),
            tiny().policy(Discard),
            tiny().policy(DiscardOldest),
            tiny().policy(Block::forever()),
        ];
        for builder in builders {
            let rig = Rig::new(builder, Factory::Errs);
            assert_eq!(refusal(rig.pool.execute(boom)), RejectReason::SpawnFailed);
        }
    });
}

#[test]
fn submit_async_reports_the_failure_instead_of_waiting() {
    watchdog(|| {
        let rig = Rig::new(tiny(), Factory::Errs);
        let submission = futures::executor::block_on(rig.pool.submit_async(|| ()));
        assert_eq!(refusal(submission), RejectReason::SpawnFailed);
    });
}

#[test]
fn prestart_and_resize_survive_a_failure() {
    on_every_failure(|failure| {
        let rig = Rig::new(sized(1, 1), failure);
        assert_eq!(rig.pool.prestart_core_threads(), 0);
        rig.set(Factory::Works);
        let gate = Gate::holding(&rig.pool, 1);
        (0..3).for_each(|_| rig.pool.execute(gate.task()).unwrap());
        rig.set(failure);
        rig.pool.resize(4, 4).unwrap();
        assert_eq!(rig.pool.stats().threads, 1);
        gate.open();
        rig.pool.close();
        assert_eq!(gate.started.get(), 4);
    });
}

#[test]
fn a_dead_threads_task_is_written_off_if_the_queue_panics_with_it() {
    watchdog(|| {
        let queue = workcrew::queue::PriorityBlockingQueue::unbounded(|_: &workcrew::Job| boom());
        let set_up = Gate::default();
        let pool = dying_threads(sized(2, 2).queue(queue), 1, &set_up);
        pool.submit(|| ()).unwrap().join().unwrap();
        let orphan = pool.submit(|| ()).unwrap();
        set_up.open();
        assert!(matches!(orphan.join(), Err(TaskError::Discarded)));
        pool.close();
        assert_balanced(&pool.stats());
    });
}
