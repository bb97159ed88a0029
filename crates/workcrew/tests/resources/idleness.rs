//! An idle executor's threads sleep, as the kernel sees it.

use std::thread;
use std::time::Duration;

use workcrew::queue::{ArrayBlockingQueue, SynchronousQueue};
use workcrew::{ExecutorService, ThreadPoolExecutor, prelude::*};
use workcrew_testkit::{Counter, OsThread, wait_until};

const THREADS: usize = 3;

/// The state and context-switch counts of each thread whose name starts with `idle`.
fn idle_threads() -> Vec<String> {
    Vec::from_iter(OsThread::named("idle-").iter().map(OsThread::activity))
}

#[cfg(feature = "scheduled")]
fn scheduler_with_far_timers() -> workcrew::ScheduledExecutor {
    let settings = workcrew::ScheduledExecutor::builder().name("idle");
    let scheduler = settings.threads(THREADS).build().unwrap();
    let hour = Duration::from_secs(3600);
    scheduler.schedule(hour, || ()).unwrap();
    scheduler.schedule(Duration::MAX, || ()).unwrap();
    scheduler.schedule_at_fixed_rate(hour, hour, || ()).unwrap();
    scheduler
}

#[test]
fn an_idle_executor_makes_no_wake_ups() {
    crate::alone(|| {
        let builder = || {
            ThreadPoolExecutor::builder()
                .name("idle")
                .max_threads(THREADS)
        };
        let timing_out = builder()
            .keep_alive(Duration::from_secs(3600))
            .core_threads(0);
        #[cfg(feature = "steal")]
        let stealing = || {
            workcrew::WorkStealingExecutor::builder()
                .name("idle")
                .threads(THREADS)
        };
        let executors: Vec<Box<dyn ExecutorService>> = vec![
            Box::new(builder().build().unwrap()),
            // Core threads that may not time out have no use for the keep-alive.
            Box::new(
                builder()
                    .keep_alive(Duration::from_millis(1))
                    .queue(ArrayBlockingQueue::new(8).unwrap())
                    .build()
                    .unwrap(),
            ),
            Box::new(timing_out.queue(SynchronousQueue::new()).build().unwrap()),
            #[cfg(feature = "steal")]
            Box::new(stealing().build().unwrap()),
            #[cfg(feature = "scheduled")]
            Box::new(scheduler_with_far_timers()),
        ];
        for executor in &executors {
            let arrived = Counter::new();
            let meet = || {
                arrived.add();
                arrived.wait_for(THREADS);
            };
            assert!(
                executor
                    .invoke_all([meet; THREADS])
                    .iter()
                    .all(Result::is_ok)
            );
        }
        // Threads take a moment to settle; one that spins or polls never has a quiet stretch.
        wait_until("every thread sleeps through 120 ms", || {
            let before = idle_threads();
            assert_eq!(before.len(), executors.len() * THREADS);
            before.iter().all(|thread| thread.contains("sleeping")) && {
                thread::sleep(Duration::from_millis(120));
                idle_threads() == before
            }
        });
    });
}
