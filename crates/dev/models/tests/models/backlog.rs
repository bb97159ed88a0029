//! Taking jobs out of the middle of a pool's queue, while a worker takes from its front.

use std::sync::{Arc, Mutex};

use workcrew::policy::DiscardOldest;
use workcrew::prelude::*;
use workcrew::queue::ArrayBlockingQueue;
use workcrew::{CancelOutcome, TaskError};

use crate::harness::{Latch, Preemptions, arrange, check, cold, finish, fixed, warm};

/// The order in which tasks ran. Loom does not see it.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    fn task(&self, number: u8) -> impl FnOnce() + Send + use<> {
        let log = self.clone();
        move || log.0.lock().unwrap().push(number)
    }

    fn order(&self) -> Vec<u8> {
        self.0.lock().unwrap().clone()
    }
}

/// Cancelling the third of five sweeps the queue. The live tasks keep their order and their worker.
#[test]
fn compaction_against_pop() {
    check(Preemptions(2), || {
        let (pool, busy, log) = (cold(fixed(1)), Latch::new(1), Log::default());
        let (last, doomed) = arrange(|| {
            pool.execute(busy.waiter()).unwrap();
            pool.execute(log.task(1)).unwrap();
            let last = pool.submit(log.task(2)).unwrap();
            let doomed = [(); 3].map(|()| pool.submit(|| ()).unwrap());
            doomed[0].cancel();
            doomed[1].cancel();
            (last, doomed)
        });
        busy.arrive();
        doomed[2].cancel();
        last.join().unwrap();
        finish(&pool);
        assert_eq!(log.order(), [1, 2]);
    });
}

/// A cancelled task frees its place exactly once, whether the worker or the sweep meets its husk.
#[test]
fn cancel_against_dequeue() {
    check(Preemptions(2), || {
        let pool = warm(fixed(1).queue(ArrayBlockingQueue::new(1).unwrap()));
        let task = pool.submit(|| ()).unwrap();
        let prevented = task.cancel() == CancelOutcome::Prevented;
        assert_eq!(task.join().is_err(), prevented);
        loom::skip_branch();
        let busy = Latch::new(1);
        let admitted = [(); 3].map(|()| pool.execute(busy.waiter()).is_ok());
        assert_eq!(admitted, [true, true, false]);
        busy.arrive();
        finish(&pool);
        assert_eq!(pool.stats().cancelled, u64::from(prevented));
    });
}

/// The oldest queued task is run or evicted, and the newcomer runs after it.
#[test]
fn eviction_against_pop() {
    check(Preemptions(2), || {
        let settings = fixed(1).queue(ArrayBlockingQueue::new(1).unwrap());
        let pool = cold(settings.policy(DiscardOldest));
        let (busy, log) = (Latch::new(1), Log::default());
        let oldest = arrange(|| {
            pool.execute(busy.waiter()).unwrap();
            pool.submit(log.task(1)).unwrap()
        });
        busy.arrive();
        pool.submit(log.task(2)).unwrap().join().unwrap();
        finish(&pool);
        match oldest.join() {
            Ok(()) => assert_eq!(log.order(), [1, 2]),
            Err(TaskError::Discarded) => assert_eq!(log.order(), [2]),
            Err(other) => panic!("{other:?}"),
        }
    });
}

/// A sweep moves the only live job out of the store, after the worker has looked there in vain.
#[test]
fn compaction_against_falling_asleep() {
    check(Preemptions(2), || {
        let (pool, busy, done) = (cold(fixed(1)), Latch::new(1), Latch::new(1));
        arrange(|| pool.execute(busy.waiter()).unwrap());
        busy.arrive();
        pool.execute(done.arriver()).unwrap();
        for doomed in [(); 2].map(|()| pool.submit(|| ()).unwrap()) {
            doomed.cancel();
        }
        done.wait();
        finish(&pool);
    });
}
