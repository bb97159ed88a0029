//! Priorities and tags.

use std::sync::mpsc;

use workcrew::TaskInfo;
use workcrew::policy::DiscardOldest;
use workcrew::queue::PriorityBlockingQueue;
use workcrew_testkit::prelude::*;

fn priority_pool(capacity: usize) -> ThreadPoolExecutor {
    let queue = PriorityBlockingQueue::bounded(capacity, Job::priority).unwrap();
    let builder = ThreadPoolExecutor::builder().core_threads(1);
    builder.queue(queue).policy(DiscardOldest).build().unwrap()
}

/// Queues a task of each priority behind a busy worker, and gives their positions as they ran.
fn run_order(pool: &ThreadPoolExecutor, priorities: &[i32]) -> Vec<i32> {
    let busy = occupy(pool);
    let order = Log::new();
    for (id, &priority) in (0..).zip(priorities) {
        pool.task()
            .priority(priority)
            .execute(order.recorder(id))
            .unwrap();
    }
    drop(busy);
    pool.close();
    order.events()
}

#[test]
fn the_highest_priority_runs_first_and_equals_keep_their_order() {
    watchdog(|| {
        let priorities = [0, 5, i32::MIN, 5, i32::MAX, 0, -1, 5];
        assert_eq!(
            run_order(&priority_pool(8), &priorities),
            [4, 1, 3, 7, 0, 5, 6, 2]
        );
    });
}

#[test]
fn a_fifo_queue_ignores_priorities() {
    watchdog(|| {
        assert_eq!(
            run_order(&Executors::fixed(1).unwrap(), &[1, 3, 2]),
            [0, 1, 2]
        )
    });
}

#[test]
fn eviction_takes_the_oldest_of_the_least_urgent() {
    watchdog(|| assert_eq!(run_order(&priority_pool(3), &[9, 1, 1, 5]), [0, 3, 2]));
}

#[test]
fn a_plain_task_ranks_at_zero() {
    watchdog(|| {
        let pool = priority_pool(4);
        let (busy, order) = (occupy(&pool), Log::new());
        pool.task().priority(-1).submit(order.recorder(3)).unwrap();
        pool.execute(order.recorder(1)).unwrap();
        pool.submit(order.recorder(2)).unwrap();
        pool.task().priority(1).submit(order.recorder(0)).unwrap();
        drop(busy);
        pool.close();
        assert_eq!(order.events(), [0, 1, 2, 3]);
    });
}

#[test]
fn cancelling_keeps_the_rest_in_priority_order() {
    watchdog(|| {
        let pool = priority_pool(11);
        let (busy, order) = (occupy(&pool), Log::new());
        for id in 0..500 {
            let handle = pool
                .task()
                .priority(id / 100)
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
fn shutdown_now_returns_jobs_most_urgent_first() {
    watchdog(|| {
        let pool = priority_pool(3);
        let _busy = occupy(&pool);
        for priority in [1, 3, 2] {
            pool.task().priority(priority).execute(|| ()).unwrap();
        }
        assert_eq!(
            Vec::from_iter(pool.shutdown_now().iter().map(Job::priority)),
            [3, 2, 1]
        );
    });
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
