//! A blocked worker sleeps, as the kernel sees it.

use std::sync::mpsc;

use workcrew::{CompletionService, TaskHandle};
use workcrew_testkit::prelude::*;

const TASKS: usize = 1000;

fn times_asleep(thread: &OsThread) -> u64 {
    let activity = thread.activity();
    let (_, count) = activity.split_once("voluntary_ctxt_switches:").unwrap();
    let digits = count
        .trim_start()
        .split(|it: char| !it.is_ascii_digit())
        .next();
    digits.unwrap().parse().unwrap()
}

#[test]
fn a_worker_that_waits_for_another_pool_hardly_wakes() {
    let waits: [fn(&ThreadPoolExecutor); 5] = [
        |full| (0..=TASKS).for_each(|_| full.execute(|| ()).unwrap()),
        |pool| pool.scope(|scope| (0..TASKS).for_each(|_| scope.execute(|| ()).unwrap())),
        |pool| _ = TaskHandle::all((0..TASKS).map(|_| pool.submit(|| ()).unwrap())).join(),
        |pool| {
            let service = CompletionService::new(pool);
            (0..TASKS).for_each(|_| service.submit(|| ()).unwrap());
            assert_eq!(service.count(), TASKS);
        },
        |pool| {
            (0..TASKS).for_each(|_| pool.execute(|| ()).unwrap());
            assert!(pool.wait_idle(FOR_EVER));
        },
    ];
    watchdog(move || {
        let waiters = Executors::fixed(waits.len()).unwrap();
        let blocked = waits.map(|wait| {
            let pool = Arc::new(Executors::bounded(1, TASKS).unwrap());
            let (busy, (tell, told)) = (occupy(&pool), mpsc::channel());
            let waiter = with!(pool => move || {
                tell.send(OsThread::current()).unwrap();
                wait(&pool);
            });
            waiters.execute(waiter).unwrap();
            wait_until("all are queued", || pool.stats().queued == TASKS);
            (told.recv().unwrap(), busy)
        });
        let start = Instant::now();
        let before = blocked.each_ref().map(|(thread, _)| times_asleep(thread));
        thread::sleep(Duration::from_millis(600));
        for (index, (thread, _)) in blocked.iter().enumerate() {
            let wake_ups = times_asleep(thread) - before[index];
            // The first few looks at the graph come sooner, and each may wait for a lock.
            assert!(
                wake_ups <= 25 + 4 * start.elapsed().as_secs(),
                "wait {index}: {wake_ups}"
            );
        }
    });
}
