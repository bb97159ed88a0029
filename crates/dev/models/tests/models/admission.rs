//! Submitters against each other, and against the tasks whose places they want.

use std::pin::pin;
use std::task::{Context, Waker};

use workcrew::policy::Block;
use workcrew::prelude::*;
use workcrew::queue::{LinkedBlockingQueue, SynchronousQueue};
use workcrew::{Growth, RejectReason};

use crate::harness::{
    Latch, Preemptions, Probe, arrange, block_on, check, cold, finish, fixed, race, saturated, warm,
};

/// Two submitters must not count on the same idle worker.
#[test]
fn wake_or_spawn() {
    check(Preemptions(1), || {
        let pool = warm(fixed(1).max_threads(2).growth(Growth::ThreadsFirst));
        let both = Latch::new(2);
        let party = both.party();
        let rival = race(&pool, |pool| pool.execute(party).unwrap());
        pool.execute(both.party()).unwrap();
        both.wait();
        rival.join().unwrap();
        finish(&pool);
    });
}

/// One submitter gets the last thread; the other neither a thread nor the first one's seat.
#[test]
fn two_submitters_for_the_last_thread() {
    check(Preemptions(2), || {
        let busy = Latch::new(1);
        let pool = cold(fixed(1).max_threads(2).queue(SynchronousQueue::new()));
        arrange(|| pool.execute(busy.waiter()).unwrap());
        let waiter = busy.waiter();
        let rival = race(&pool, |pool| pool.execute(waiter).is_ok());
        let won = pool.execute(busy.waiter()).is_ok();
        assert_ne!(won, rival.join().unwrap());
        loom::skip_branch();
        busy.arrive();
        finish(&pool);
    });
}

#[test]
fn joined_worker_is_free_for_the_next_submit() {
    check(Preemptions(2), || {
        let pool = warm(fixed(1).queue(SynchronousQueue::new()));
        pool.submit(|| ()).unwrap().join().unwrap();
        assert_eq!(pool.stats().completed, 1);
        pool.submit(|| ()).unwrap().join().unwrap();
        finish(&pool);
    });
}

#[test]
fn blocked_submit_against_finish() {
    check(Preemptions(3), || {
        let (busy, done) = (Latch::new(1), Latch::new(1));
        let pool = saturated(&busy);
        busy.arrive();
        pool.execute(done.arriver()).unwrap();
        done.wait();
        finish(&pool);
    });
}

#[test]
fn blocked_submit_against_shutdown() {
    check(Preemptions(3), || {
        let busy = Latch::new(1);
        let pool = saturated(&busy);
        let submitter = race(&pool, |pool| pool.execute(|| ()).unwrap_err().reason());
        pool.shutdown();
        assert_eq!(submitter.join().unwrap(), RejectReason::Shutdown);
        loom::skip_branch();
        busy.arrive();
        finish(&pool);
    });
}

/// The future may be dropped just as it is given its turn, which must then go to the next in line.
#[test]
fn dropped_submit_async_against_finish() {
    check(Preemptions(3), || {
        let busy = Latch::new(1);
        let pool = saturated(&busy);
        let mut unheeded = Context::from_waker(Waker::noop());
        let mut first = Box::pin(pool.submit_async(|| 1));
        let mut second = pin!(pool.submit_async(|| 2));
        arrange(|| {
            assert!(first.as_mut().poll(&mut unheeded).is_pending());
            assert!(second.as_mut().poll(&mut unheeded).is_pending());
        });
        busy.arrive();
        drop(first);
        let task = block_on(second).unwrap();
        loom::skip_branch();
        assert_eq!(task.join().unwrap(), 2);
        finish(&pool);
    });
}

/// Room that comes free belongs to whoever waits in line, not to a newcomer.
#[test]
fn newcomer_against_the_line() {
    check(Preemptions(3), || {
        let busy = Latch::new(1);
        let pool = saturated(&busy);
        let mut waiting = pin!(pool.submit_async(|| ()));
        let mut unheeded = Context::from_waker(Waker::noop());
        arrange(|| assert!(waiting.as_mut().poll(&mut unheeded).is_pending()));
        busy.arrive();
        assert!(pool.try_execute(|| ()).is_err());
        block_on(waiting).unwrap();
        finish(&pool);
    });
}

/// A place taken away is not given to a submitter that saw it just before.
#[test]
fn shrinking_the_queue_against_submits() {
    check(Preemptions(3), || {
        let busy = Latch::new(1);
        let pool = cold(fixed(1).queue(LinkedBlockingQueue::bounded(2).unwrap()));
        arrange(|| {
            pool.execute(busy.waiter()).unwrap();
            pool.execute(|| ()).unwrap();
        });
        let submitter = race(&pool, |pool| pool.execute(|| ()).is_ok());
        pool.set_queue_capacity(1).unwrap();
        let accepted_by_then = pool.stats().accepted;
        assert!(pool.execute(|| ()).is_err());
        assert_eq!(accepted_by_then, 2 + u64::from(submitter.join().unwrap()));
        loom::skip_branch();
        busy.arrive();
        finish(&pool);
    });
}

/// The worker or the canceller frees the seat, once, and before both are done.
#[test]
fn cancel_callback_against_the_seat() {
    check(Preemptions(3), || {
        let pool = cold(fixed(1).queue(SynchronousQueue::new()));
        let task = || {
            let token = workcrew::CancelToken::current();
            token.on_cancel(|| ());
            token.sleep(std::time::Duration::MAX)
        };
        let task = arrange(|| pool.submit(task).unwrap());
        task.cancel();
        task.join().unwrap().unwrap_err();
        let busy = Latch::new(1);
        let admitted = [(); 2].map(|()| pool.execute(busy.waiter()).is_ok());
        assert_eq!(admitted, [true, false]);
        loom::skip_branch();
        busy.arrive();
        finish(&pool);
    });
}

/// The worker goes straight on to a task that blocks, so it takes the lock only if it is told to.
#[test]
fn blocked_submit_against_the_next_task() {
    check(Preemptions(2), || {
        let (first, second) = (Latch::new(1), Latch::new(1));
        let queue = LinkedBlockingQueue::bounded(1).unwrap();
        let pool = cold(fixed(1).queue(queue).policy(Block::forever()));
        arrange(|| [&first, &second].map(|busy| pool.execute(busy.waiter()).unwrap()));
        first.arrive();
        pool.execute(|| ()).unwrap();
        loom::skip_branch();
        second.arrive();
        finish(&pool);
    });
}

/// A waiter that is woken finds its room, even if it was only just joining the line.
#[test]
fn newcomer_against_the_first_in_line() {
    check(Preemptions(2), || {
        let (busy, later, woken) = (Latch::new(1), Latch::new(1), Probe::default());
        let pool = saturated(&busy);
        let waker = woken.waker();
        let mut context = Context::from_waker(&waker);
        let rival = later.waiter();
        let newcomer = race(&pool, move |pool| drop(pool.try_execute(rival)));
        busy.arrive();
        let mut waiting = Box::pin(pool.submit_async(|| ()));
        let had_to_wait = waiting.as_mut().poll(&mut context).is_pending();
        newcomer.join().unwrap();
        loom::skip_branch();
        if had_to_wait && woken.hits() > 0 {
            assert!(waiting.as_mut().poll(&mut context).is_ready());
        }
        drop(waiting);
        later.arrive();
        finish(&pool);
    });
}
