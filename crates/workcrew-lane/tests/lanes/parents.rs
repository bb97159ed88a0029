//! What the pool beneath does with a lane's tasks.

use std::io;

use workcrew::policy::{Admission, DiscardOldest, RejectionPolicy};
use workcrew::{Executor, Job, Lane, Rejected, TaskHandle};
use workcrew_testkit::prelude::*;

/// A pool whose threads leave when idle, and that can start none while `is_broken` is open.
fn breakable_pool(is_broken: &Latch) -> ThreadPoolExecutor {
    let is_broken = is_broken.clone();
    let builder = sized(0, 1).keep_alive(MOMENT);
    let builder = builder.thread_factory(move |thread, work| match is_broken.is_open() {
        true => Err(io::ErrorKind::OutOfMemory.into()),
        false => thread.spawn(work),
    });
    builder.build().unwrap()
}

#[test]
fn a_pool_that_can_start_no_thread_refuses_the_submitter_and_frees_the_turn() {
    watchdog(|| {
        let is_broken = Latch::new();
        let pool = breakable_pool(&is_broken);
        let lane = Lane::serial(pool.spawner());
        is_broken.open();
        for _ in 0..2 {
            assert_eq!(refusal(lane.execute(boom)), RejectReason::SpawnFailed);
        }
        assert!(lane.wait_idle(NOW));
        assert_eq!((lane.stats().accepted, lane.stats().rejected), (0, 2));
    });
}

#[test]
fn accepted_tasks_say_so_if_the_pool_can_start_no_thread_for_them() {
    watchdog(|| {
        let is_broken = Latch::new();
        let pool = breakable_pool(&is_broken);
        let lane = Lane::serial(Lane::serial(pool.spawner()));
        is_broken.open();
        let submit = |_| lane.submit_after(MOMENT, boom).unwrap();
        for handle in (0..5000).map(submit).collect::<Vec<_>>() {
            assert_matches!(
                handle.join(),
                Err(TaskError::Rejected(RejectReason::SpawnFailed))
            );
        }
        pool.close();
        assert!(lane.await_termination(FOR_EVER));
        assert_eq!(lane.stats().discarded, 5000);
    });
}

#[test]
fn rates_and_delays_follow_a_schedulers_manual_clock() {
    with_rig(threads(2), |rig| {
        let outer = Lane::new(rig.spawner());
        let lane = Lane::builder().rate(2, seconds(10)).build(outer).unwrap();
        lane.submit_after(seconds(35), rig.diary.task()).unwrap();
        lane.execute_all((0..5).map(|_| rig.diary.task())).unwrap();
        wait_until("the first two start", || rig.diary.starts().len() == 2);
        rig.tick_until(40);
        assert_eq!(rig.diary.starts(), [0, 0, 10, 10, 20, 35]);
        assert_eq!(lane.now(), rig.diary.clock.now());
    });
}

#[test]
fn the_pools_hooks_see_each_task_as_itself_also_on_a_lent_turn() {
    watchdog(|| {
        let log = Log::new();
        let pool = sized(1, 1)
            .before_execute(with!(log => move |task| log.push(format!("+{}", task.name()))))
            .after_execute(with!(log => move |task, _| log.push(format!("-{}", task.name()))))
            .on_panic(with!(log => move |_| log.push("panic".to_owned())));
        let pool = pool.build().unwrap();
        let (lane, gate) = (Lane::serial(pool.spawner()), Gate::default());
        let lender = with!(lane, gate => move || {
            gate.pass();
            lane.task().name("lent").submit(|| ()).unwrap().join().unwrap();
        });
        lane.task().name("a").execute(lender).unwrap();
        lane.task().name("b").execute(boom).unwrap();
        gate.open();
        assert!(pool.wait_idle(FOR_EVER));
        let (panics, hooks): (Vec<_>, _) = log.events().into_iter().partition(|it| it == "panic");
        assert_eq!(hooks, ["+a", "+lent", "-lent", "-a", "+b", "-b"]);
        assert_eq!((panics.len(), pool.stats().panicked), (1, 1));
    });
}

#[test]
fn priority_counts_in_the_pool_and_never_reorders_a_lane() {
    watchdog(|| {
        let (pool, log) = (Queue::Priority.pool(1, 1, 8).build().unwrap(), Log::new());
        let (lane, busy) = (Lane::serial(pool.spawner()), occupy(&pool));
        for priority in [5, 9, 1] {
            let task = lane.task().priority(priority);
            task.execute(log.recorder(priority)).unwrap();
        }
        for priority in [3, 7] {
            let task = pool.task().priority(priority);
            task.execute(log.recorder(priority)).unwrap();
        }
        drop(busy);
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(log.events(), [7, 5, 9, 3, 1]);
    });
}

#[test]
fn the_pools_eviction_ends_one_task_and_passes_the_turn_on() {
    on_every_queue(|queue| {
        let pool = queue.pool(1, 1, 1).policy(DiscardOldest).build().unwrap();
        let lane = Lane::builder()
            .limit(1)
            .capacity(usize::MAX)
            .build(pool.spawner());
        let (lane, busy) = (lane.unwrap(), occupy(&pool));
        let [evicted, second, third] = [1, 2, 3].map(|n| lane.submit(move || n).unwrap());
        let newcomer = pool.submit(|| 4).unwrap();
        assert_matches!(evicted.join(), Err(TaskError::Discarded));
        drop(busy);
        let rest = TaskHandle::all([second, third, newcomer]);
        assert_eq!(rest.join().unwrap(), [2, 3, 4]);
        assert_eq!((lane.stats().discarded, pool.stats().discarded), (1, 1));
        close_and_audit(&pool);
    });
}

/// A policy that gives another executor what the pool has no room for.
struct Spill<E>(E);

impl<E: Executor> RejectionPolicy<Job> for Spill<E> {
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
fn a_task_that_spills_to_another_pool_does_not_take_the_lane_with_it() {
    watchdog(|| {
        let (spare, gate) = (sized(1, 1).build().unwrap(), Gate::default());
        let pool = tiny_pool_with(Spill(spare.spawner()));
        let (lane, busy) = (Lane::serial(pool.spawner()), saturate(&pool));
        lane.execute(gate.task()).unwrap();
        let next = lane.submit(|| ()).unwrap();
        gate.open();
        drop(busy);
        next.join().unwrap();
        assert_eq!((spare.stats().completed, pool.stats().completed), (1, 3));
        close_and_audit(&pool);
    });
}

#[test]
fn a_task_that_spills_to_another_lane_passes_on_the_permits_of_both() {
    watchdog(|| {
        let pool = tiny_pool();
        let [lane, spare] = [(); 2].map(|()| Lane::serial(pool.spawner()));
        pool.set_policy(Spill(spare.clone()));
        let busy = occupy(&spare);
        pool.execute(|| ()).unwrap();
        let tasks = [1, 2].map(|n| lane.submit(move || n).unwrap());
        drop(busy);
        assert_eq!(TaskHandle::all(tasks).join().unwrap(), [1, 2]);
        pool.set_policy(workcrew::policy::Abort);
        close_and_audit(&pool);
    });
}
