//! Priorities and tags.

use std::sync::mpsc;

use workcrew::policy::DiscardOldest;
use workcrew::queue::{CustomBlockingQueue, Storage};
use workcrew::{Executor, ExecutorService, ManagedExecutor, ManualExecutor, TaskInfo};
use workcrew_testkit::prelude::*;

/// Runs `test` on a pool of one thread that evicts, for each queue that goes by priority.
fn on_each_queue(capacity: usize, test: fn(&ThreadPoolExecutor)) {
    for queue in [Queue::Array, Queue::Linked, Queue::Priority] {
        let builder = queue.pool(1, 1, capacity).policy(DiscardOldest);
        watchdog(move || test(&builder.build().unwrap()));
    }
}

/// Queues a task of each priority behind a busy worker, and gives their positions as they ran.
fn run_order(pool: &(impl Executor + ManagedExecutor), priorities: &[i32]) -> Vec<i32> {
    let (busy, order) = (occupy(pool), Log::new());
    for (id, &priority) in (0..).zip(priorities) {
        pool.task()
            .priority(priority)
            .execute(order.recorder(id))
            .unwrap();
    }
    drop(busy);
    assert!(pool.wait_idle(FOR_EVER));
    order.events()
}

const MIXED: [i32; 8] = [0, 5, i32::MIN, 5, i32::MAX, 0, -1, 5];
const MIXED_ORDER: [i32; 8] = [4, 1, 3, 7, 0, 5, 6, 2];

#[test]
fn the_highest_priority_runs_first_and_equals_keep_their_order() {
    on_each_queue(8, |pool| assert_eq!(run_order(pool, &MIXED), MIXED_ORDER));
    watchdog(|| {
        assert_eq!(
            run_order(&Executors::fixed(1).unwrap(), &MIXED),
            MIXED_ORDER
        );
        assert_eq!(
            run_order(&Executors::work_stealing(1).unwrap(), &MIXED),
            MIXED_ORDER
        );
        assert_eq!(
            run_order(&Executors::scheduled(1).unwrap(), &MIXED),
            MIXED_ORDER
        );
    });
}

#[test]
fn a_stealing_worker_starts_its_own_tasks_by_priority() {
    watchdog(|| {
        let (pool, order) = (Arc::new(Executors::work_stealing(1).unwrap()), Log::new());
        on_worker(
            &pool,
            with!(order => move |pool| for id in [1, 0, -1] {
                pool.task().priority(id).execute(order.recorder(id)).unwrap();
            }),
        );
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(order.events(), [1, 0, -1]);
    });
}

#[test]
fn timers_go_by_priority_once_they_are_due() {
    watchdog(|| {
        let (pool, order) = (Executors::scheduled(1).unwrap(), Log::new());
        let busy = occupy(&pool);
        let job = |id: i32| {
            Job::builder()
                .priority(MIXED[id as usize])
                .build(order.recorder(id))
        };
        (0..7).for_each(|id| pool.schedule_job(MOMENT, job(id)).unwrap());
        pool.schedule_job(HOUR, job(4)).unwrap();
        thread::sleep(MOMENT);
        pool.execute_job(job(7)).unwrap();
        drop(busy);
        wait_until("all that are due have run", || order.events().len() == 8);
        assert_eq!(order.events(), MIXED_ORDER);
        assert_eq!(pool.shutdown_now().len(), 1);
    });
}

#[test]
fn a_manual_executor_goes_by_priority() {
    let (manual, order) = (ManualExecutor::new(), Log::new());
    for (id, priority) in (0..).zip(MIXED) {
        manual
            .task()
            .priority(priority)
            .execute(order.recorder(id))
            .unwrap();
    }
    manual.run_until_idle();
    assert_eq!(order.events(), MIXED_ORDER);
}

#[test]
fn a_single_thread_executor_and_a_custom_queue_keep_their_order() {
    watchdog(|| {
        assert_eq!(run_order(&Executors::single(), &[1, 3, 2]), [0, 1, 2]);
        let custom = Queue::Custom.pool(1, 1, 3).build().unwrap();
        assert_eq!(run_order(&custom, &[1, 3, 2]), [0, 1, 2]);
    });
}

#[test]
fn eviction_takes_the_oldest_of_the_least_urgent() {
    on_each_queue(3, |pool| {
        assert_eq!(run_order(pool, &[9, 1, 1, 5]), [0, 3, 2]);
        assert_eq!(run_order(pool, &[9, 0, 0, 5]), [0, 3, 2]);
        assert_eq!(run_order(pool, &[0, -1, -2, 5]), [3, 0, 1]);
    });
}

#[test]
fn cancelling_keeps_the_rest_in_priority_order() {
    on_each_queue(11, |pool| {
        let (busy, order) = (occupy(pool), Log::new());
        for id in 0..500 {
            let handle = pool
                .task()
                .priority(id / 100 - 2)
                .submit(order.recorder(id))
                .unwrap();
            if id % 50 != 0 {
                handle.cancel();
            }
        }
        drop(busy);
        pool.close();
        assert_eq!(
            order.events(),
            [400, 450, 300, 350, 200, 250, 100, 150, 0, 50]
        );
    });
}

#[test]
fn a_task_with_a_priority_expires_on_time_in_a_bounded_queue() {
    on_each_queue(1, |pool| {
        let _busy = occupy(pool);
        pool.task()
            .priority(-1)
            .start_within(MOMENT)
            .execute(|| ())
            .unwrap();
        wait_until("it expires", || pool.stats().expired == 1);
    });
}

#[test]
fn shutdown_now_returns_jobs_most_urgent_first() {
    fn check(pool: &impl ExecutorService) {
        let _busy = occupy(pool);
        for priority in [-2, 1, 0, 3, -1] {
            pool.task().priority(priority).execute(|| ()).unwrap();
        }
        assert_eq!(
            Vec::from_iter(pool.shutdown_now().iter().map(Job::priority)),
            [3, 1, 0, -1, -2]
        );
    }
    on_each_queue(5, check);
    watchdog(|| {
        check(&Executors::work_stealing(1).unwrap());
        check(&Executors::scheduled(1).unwrap());
    });
}

/// Serves the tags 0 and 1 in turn.
#[derive(Default)]
struct InTurn([Fifo; 2], usize);

impl Storage<Job> for InTurn {
    fn push(&mut self, job: Job) {
        self.0[job.tag() as usize].push(job);
    }

    fn pop(&mut self) -> Option<Job> {
        self.1 ^= 1;
        self.0[self.1].pop().or_else(|| self.0[self.1 ^ 1].pop())
    }

    fn retain(&mut self, keep: &mut dyn FnMut(&Job) -> bool) {
        self.0.iter_mut().for_each(|jobs| jobs.retain(keep));
    }
}

#[test]
fn cancelled_and_expired_tasks_use_up_no_turn_in_a_custom_queue() {
    for expires in [false, true] {
        watchdog(move || {
            let queue = CustomBlockingQueue::unbounded(InTurn::default());
            let (pool, order) = (sized(1, 1).queue(queue).build().unwrap(), Log::new());
            let busy = occupy(&pool);
            for tag in [0, 1, 0, 1, 0, 1] {
                match expires {
                    true => pool.task().start_within(MOMENT).execute(|| ()).unwrap(),
                    false => _ = pool.submit(|| ()).unwrap().cancel(),
                }
                pool.task().tag(tag).execute(order.recorder(tag)).unwrap();
            }
            thread::sleep(MOMENT);
            drop(busy);
            pool.close();
            assert_eq!(order.events(), [0, 1, 0, 1, 0, 1]);
            assert_eq!(pool.stats().cancelled + pool.stats().expired, 6);
        });
    }
}

#[test]
fn a_refused_job_keeps_its_priority_and_tag() {
    on_each_executor(1, |pool| {
        pool.shutdown();
        let refused = pool
            .task()
            .priority(-4)
            .tag(u64::MAX)
            .submit(|| ())
            .unwrap_err();
        let job = refused.into_task();
        assert_eq!(job.priority(), -4);
        assert_eq!(job.tag(), u64::MAX);
    });
}

#[test]
fn hooks_see_the_priority_and_the_tag() {
    watchdog(|| {
        let (report, reports) = mpsc::channel();
        let hook = move |task: &TaskInfo| report.send((task.priority(), task.tag())).unwrap();
        let pool = ThreadPoolExecutor::builder()
            .before_execute(hook)
            .build()
            .unwrap();
        pool.task().priority(5).tag(9).execute(|| ()).unwrap();
        assert_eq!(reports.recv().unwrap(), (5, 9));
        pool.execute(|| ()).unwrap();
        assert_eq!(reports.recv().unwrap(), (0, 0));
    });
}

#[test]
fn a_closure_keeps_a_priority_that_is_its_only_option_wherever_it_goes() {
    let probe = Probe::new();
    let job = || Job::builder().priority(-4).build(probe.task());
    assert_eq!(job().around(|body| body.run()).priority(), -4);
    drop(job());
    probe.assert_dropped_unrun(2);
    let three_words = [1usize, 2, 3];
    let job = Job::builder()
        .priority(i32::MIN)
        .build(move || assert_eq!(three_words, [1, 2, 3]));
    assert_eq!(job.priority(), i32::MIN);
    job.run();

    on_every_executor!(|| {
        let (report, reports) = mpsc::channel();
        let hook = move |task: &TaskInfo| report.send(task.priority()).unwrap();
        let pool = builder!(1).before_execute(hook).build().unwrap();
        pool.task().priority(5).execute(|| ()).unwrap();
        assert_eq!(reports.recv().unwrap(), 5);
    });
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        let lane = workcrew::Lane::new(pool.spawner());
        let (busy, order) = (occupy(&pool), Log::new());
        for priority in [0, 7, -7] {
            lane.task()
                .priority(priority)
                .execute(order.recorder(priority))
                .unwrap();
        }
        drop(busy);
        lane.close();
        assert_eq!(order.events(), [7, 0, -7]);
    });
}
