//! An `on_cancel` callback that outlasts its task still holds the task's worker.

use std::pin::Pin;
use std::sync::Mutex;

use workcrew::policy::Block;
use workcrew::{CancelToken, RejectReason, TaskHandle};
use workcrew_testkit::prelude::*;

/// Cancels a running task, and runs `callback` from its token once that task has settled.
fn cancel_with(pool: &impl workcrew::Executor, callback: impl FnOnce() + Send + 'static) {
    let (share, shared) = std::sync::mpsc::channel::<Arc<TaskHandle<()>>>();
    let (registered, outcome) = (Latch::new(), Log::new());
    let (announce, passed) = (registered.clone(), outcome.recorder("passed"));
    let task = pool.submit(move || {
        let token = CancelToken::current();
        token.on_cancel(move || {
            assert!(shared.recv().unwrap().wait_timeout(FOR_EVER));
            callback();
            passed();
        });
        announce.open();
        token.sleep(FOR_EVER).unwrap_err();
    });
    let task = Arc::new(task.unwrap());
    share.send(task.clone()).unwrap();
    registered.wait();
    task.cancel();
    assert_eq!(outcome.events(), ["passed"], "the callback panicked");
}

#[test]
fn a_task_that_arrives_meanwhile_gets_another_thread() {
    watchdog(|| {
        let pool = hand_off(0, 2).build().unwrap();
        let spawner = pool.spawner();
        cancel_with(&pool, move || {
            spawner.submit(|| ()).unwrap().join().unwrap()
        });
    });
}

#[test]
fn the_seat_is_taken_during_the_callback_and_free_when_cancel_returns() {
    watchdog(|| {
        let pool = hand_off(1, 1).build().unwrap();
        for _ in 0..100 {
            let spawner = pool.spawner();
            cancel_with(&pool, move || {
                assert_eq!(refusal(spawner.execute(|| ())), RejectReason::Saturated);
            });
        }
    });
}

#[test]
fn a_callback_does_not_block_on_the_full_pool_that_it_holds_up() {
    watchdog(|| {
        let pool = hand_off(1, 1).policy(Block::forever()).build().unwrap();
        let spawner = pool.spawner();
        cancel_with(&pool, move || {
            spawner.submit(|| ()).unwrap().join().unwrap()
        });
    });
}

#[test]
fn a_callback_does_not_wait_for_the_pool_that_it_holds_up() {
    on_every_executor!(|| {
        let pool = Arc::new(builder!(1).build().unwrap());
        let same = pool.clone();
        cancel_with(&*pool, move || {
            assert!(!same.wait_idle(FOR_EVER));
            same.close();
            assert!(!same.await_termination(FOR_EVER));
        });
        assert!(pool.await_termination(FOR_EVER));
    });
}

#[test]
fn a_callback_on_the_token_of_an_ended_task_holds_up_nothing() {
    watchdog(|| {
        let pool = Arc::new(sized(1, 1).build().unwrap());
        let token = pool.submit(CancelToken::current).unwrap().join().unwrap();
        let (same, waited) = (pool.clone(), Log::new());
        let log = waited.clone();
        token.on_cancel(move || log.push(same.wait_idle(FOR_EVER)));
        token.cancel();
        assert_eq!(waited.events(), [true]);
    });
}

#[test]
fn a_worker_that_becomes_excess_during_the_callback_leaves_no_seat_behind() {
    watchdog(|| {
        for _ in 0..20 {
            let pool = Arc::new(hand_off(2, 2).build().unwrap());
            let (gate, same) = (Gate::holding(&*pool, 1), pool.clone());
            cancel_with(&*pool, move || same.resize(1, 1).unwrap());
            assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
            assert_eq!(pool.stats().threads, 1);
            gate.open();
        }
    });
}

#[test]
fn a_callback_registered_as_the_seat_is_freed_holds_up_no_worker() {
    watchdog(|| {
        let pool = hand_off(1, 1).build().unwrap();
        let (gate, tokens) = (Gate::default(), Log::new());
        let task = pool.submit(with!(gate, tokens => move || {
            tokens.push(CancelToken::current());
            gate.pass();
        }));
        gate.started.wait_for(1);
        let (task, token) = (task.unwrap(), tokens.events().remove(0));
        token.on_cancel(move || {
            gate.open();
            task.join().unwrap();
        });

        // The seat is freed when that callback ends, which wakes this submission. Its waker has
        // another thread register a second callback, which fires at once and then blocks.
        let (late, registrars) = (Gate::default(), Arc::new(Mutex::new(Vec::new())));
        let register = with!(token, late, registrars => move || {
            let registrar = thread::spawn(with!(token, late => move || token.on_cancel(late.task())));
            registrars.lock().unwrap().push(registrar);
            late.started.wait_for(1);
        });
        let mut waiter = pool.submit_async(|| 7);
        assert!(poll_with(Pin::new(&mut waiter), register).is_pending());
        token.cancel();
        late.started.wait_for(1);

        let next = futures::executor::block_on(waiter).unwrap();
        assert!(next.wait_timeout(PATIENCE / 4), "the worker is held up");
        late.open();
        for registrar in registrars.lock().unwrap().drain(..) {
            registrar.join().unwrap();
        }
    });
}
