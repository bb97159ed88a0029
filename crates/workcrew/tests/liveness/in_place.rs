//! Tasks that a full pool runs on their submitter nest only so deep.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use workcrew::Spawner;
use workcrew::policy::{Block, CallerRuns, RejectionPolicy};
use workcrew_testkit::prelude::*;

const STEPS: usize = 10_000;
/// How many tasks that a policy ran may be on one stack.
const NESTING: usize = 64;

/// Tasks that each fill a pool, submit their successor to it, and return.
struct Relay {
    pools: Vec<Spawner>,
    done: Counter,
    deepest: AtomicUsize,
}

impl Relay {
    fn over(pools: &[&ThreadPoolExecutor]) -> Arc<Self> {
        Arc::new(Self {
            pools: pools.iter().map(|pool| pool.spawner()).collect(),
            done: Counter::new(),
            deepest: AtomicUsize::new(0),
        })
    }

    fn submit(self: &Arc<Self>, step: usize) {
        thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });
        let relay = self.clone();
        let task = move || {
            DEPTH.set(DEPTH.get() + 1);
            relay.deepest.fetch_max(DEPTH.get(), SeqCst);
            if step < STEPS {
                // Bounded, because other workers may empty the queue as fast as it fills.
                let pool = relay.pool_of(step + 1);
                (0..128).all(|_| pool.try_execute(|| ()).is_ok());
                relay.submit(step + 1);
            }
            DEPTH.set(DEPTH.get() - 1);
            relay.done.add();
        };
        self.pool_of(step).execute(task).unwrap();
    }

    fn pool_of(&self, step: usize) -> &Spawner {
        &self.pools[step % self.pools.len()]
    }

    /// One more than the limit is allowed, for the task that a worker took from its queue.
    #[track_caller]
    fn assert_finishes(&self) {
        self.done.wait_for(STEPS);
        let deepest = self.deepest.load(SeqCst);
        assert!(deepest <= NESTING + 1, "{deepest} tasks were on one stack");
    }
}

fn policies() -> [Box<dyn RejectionPolicy<Job>>; 3] {
    [
        Box::new(Block::forever()),
        Box::new(Block::timeout(HOUR)),
        Box::new(CallerRuns),
    ]
}

fn assert_relay_finishes_on(pool: &ThreadPoolExecutor) {
    let relay = Relay::over(&[pool]);
    relay.submit(1);
    relay.assert_finishes();
    close_and_audit(pool);
    assert_eq!(relay.done.get(), STEPS);
}

#[test]
fn a_task_can_submit_its_next_step_to_a_full_pool_for_ever() {
    on_every_queue(|queue| {
        for policy in policies() {
            assert_relay_finishes_on(&queue.pool(1, 1, 1).policy(policy).build().unwrap());
        }
    });
}

#[test]
fn a_pool_with_no_queue_takes_the_step_that_would_nest_too_deep() {
    watchdog(|| {
        for policy in policies() {
            assert_relay_finishes_on(&hand_off(1, 1).policy(policy).build().unwrap());
        }
    });
}

#[test]
fn steps_finish_while_a_producer_keeps_the_pool_full() {
    watchdog(|| {
        let pool = Executors::bounded(4, 100).unwrap();
        let relay = Relay::over(&[&pool]);
        relay.submit(1);
        while relay.done.get() < STEPS {
            pool.execute(|| ()).unwrap();
        }
        relay.assert_finishes();
        close_and_audit(&pool);
    });
}

#[test]
fn an_outsider_runs_so_many_steps_and_queues_the_next_over_capacity() {
    watchdog(|| {
        let pool = tiny_pool_with(CallerRuns);
        let (full, relay) = (saturate(&pool), Relay::over(&[&pool]));
        relay.submit(1);
        assert_eq!((relay.done.get(), pool.stats().queued), (NESTING, 2));
        assert_eq!(refusal(pool.try_execute(|| ())), RejectReason::Saturated);
        drop(full);
        relay.assert_finishes();
        close_and_audit(&pool);
    });
}

#[test]
fn the_limit_counts_the_tasks_of_every_pool_on_the_stack() {
    watchdog(|| {
        let pools = [(); 3].map(|()| tiny_pool_with(CallerRuns));
        let (full, relay) = (
            pools.each_ref().map(saturate),
            Relay::over(&pools.each_ref()),
        );
        relay.submit(1);
        assert_eq!(relay.done.get(), NESTING);
        drop(full);
        relay.assert_finishes();
    });
}

#[test]
fn a_panic_on_the_caller_does_not_use_up_the_limit() {
    watchdog(|| {
        let pool = tiny_pool_with(CallerRuns);
        let _full = saturate(&pool);
        for _ in 0..2 * NESTING {
            assert_eq!(failure_of(|| pool.execute(boom)), "boom");
        }
        assert_eq!(pool.stats().queued, 1);
    });
}

#[test]
fn a_step_that_went_over_capacity_can_be_joined() {
    fn descend(pool: Spawner, levels: usize) -> usize {
        if levels == 0 {
            return 0;
        }
        let below = pool.submit(with!(pool => move || descend(pool, levels - 1)));
        below.unwrap().join().unwrap() + 1
    }
    watchdog(|| {
        for policy in policies() {
            let pool = Arc::new(hand_off(1, 1).policy(policy).build().unwrap());
            let levels = on_worker(&pool, |pool| descend(pool.spawner(), 3 * NESTING));
            assert_eq!(levels, 3 * NESTING);
            close_and_audit(&*pool);
        }
    });
}

#[test]
fn a_series_goes_on_when_a_decorator_runs_it_on_another_thread() {
    watchdog(|| {
        let (elsewhere, runs) = (Executors::single(), Counter::new());
        let spawner = elsewhere.spawner();
        let scheduler = threads(1).decorate(move |job| {
            let spawner = spawner.clone();
            Job::new(move || spawner.execute_job(job).unwrap())
        });
        let scheduler = scheduler.build().unwrap();
        let run = with!(runs => move || {
            // The scheduler's worker has time to fall asleep before the next run is set.
            linger();
            runs.add();
        });
        let series = scheduler.schedule_with_fixed_delay(NOW, MOMENT, run);
        runs.wait_for(10);
        series.unwrap().cancel();
    });
}
