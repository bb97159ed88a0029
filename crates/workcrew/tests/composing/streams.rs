//! `stream`, and awaiting a token.

use std::task::Poll;

use futures::StreamExt;
use futures::executor::{block_on, block_on_stream};
use workcrew::ManualExecutor;
use workcrew_testkit::prelude::*;

use crate::routes::{MOMENT, on_each_scheduler};

fn counted(pulled: &Counter) -> impl Iterator<Item = usize> + Send + use<> {
    let count = counting(pulled);
    (0..).inspect(move |_| count())
}

#[test]
fn every_item_arrives_in_order() {
    on_each_scheduler(|route, _| {
        for buffer in [0, 1, 7, usize::MAX] {
            let items = block_on_stream(route.clone().stream(0..300, buffer));
            assert!(items.map(Result::unwrap).eq(0..300));
        }
    });
}

#[test]
fn a_full_buffer_stops_the_pulling_and_holds_no_thread() {
    on_each_scheduler(|route, pool| {
        let pulled = Counter::new();
        let items = block_on_stream(route.clone().stream(counted(&pulled), 8));
        for taken in items.take(30) {
            assert!(pool.wait_idle(FOR_EVER));
            assert!(pulled.get() <= taken.unwrap() + 1 + 8);
        }
    });
}

#[test]
fn an_item_is_yielded_while_the_next_blocks_and_a_drop_signals_the_pull() {
    on_each_scheduler(|route, pool| {
        let pulled = Counter::new();
        let slow = counted(&pulled).inspect(|&n| _ = (n > 0).then(wait_for_cancel));
        let mut stream = route.clone().stream(slow, 8);
        assert_matches!(block_on(stream.next()), Some(Ok(0)));
        pulled.wait_for(2);
        drop(stream);
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(pulled.get(), 2);
    });
}

#[test]
fn a_panic_is_the_last_item() {
    on_each_scheduler(|route, _| {
        let items = (0..).map(|n| if n < 2 { n } else { fail("boom") });
        let items: Vec<_> = block_on_stream(route.clone().stream(items, 8)).collect();
        assert_matches!(items[..], [Ok(0), Ok(1), Err(TaskError::Panicked(_))]);
    });
}

#[test]
fn a_shutdown_ends_the_stream_with_an_error() {
    on_each_scheduler(|route, pool| {
        let mut items = block_on_stream(route.clone().stream(0.., 4));
        assert_matches!(items.next(), Some(Ok(0)));
        pool.close();
        assert_matches!(
            items.last(),
            Some(Err(TaskError::Rejected(RejectReason::Shutdown)))
        );
    });
}

#[test]
fn a_full_pool_is_awaited() {
    watchdog(|| {
        let pool = tiny_pool();
        let busy = saturate(&pool);
        let mut stream = pool.spawner().stream([7], 4);
        let first = Polled::pending(stream.next());
        drop(busy);
        assert_matches!(first.finish(), Some(Ok(7)));
    });
}

#[test]
fn a_manual_executor_pulls_only_when_it_is_stepped() {
    let (manual, pulled, poller) = (ManualExecutor::new(), Counter::new(), Poller::new());
    let mut stream = manual.clone().stream(counted(&pulled), 4);
    assert!(poller.poll(&mut stream.next()).is_pending());
    assert_eq!(
        (pulled.get(), manual.run_until_idle(), pulled.get()),
        (0, 1, 4)
    );
    assert_matches!(poller.poll(&mut stream.next()), Poll::Ready(Some(Ok(0))));
}

#[test]
fn cancelled_is_woken_by_a_parent_and_keeps_no_waker_once_dropped() {
    let (parent, poller) = (CancelToken::new(), Poller::new());
    let token = parent.child();
    assert!(poller.poll(&mut token.cancelled()).is_pending());
    assert_eq!(poller.wakers_held(), 0);
    let waiting = Polled::pending(token.cancelled());
    parent.cancel();
    waiting.finish();
    assert!(poller.poll(&mut token.cancelled()).is_ready());
}

#[test]
fn cancelled_outlives_the_task_whose_token_it_awaits() {
    on_each_scheduler(|route, _| {
        let wait = |token: CancelToken| (Polled::pending(token.cancelled()), token);
        let (waiting, token) = on_worker(route, move |_| wait(CancelToken::current()));
        token.cancel();
        waiting.finish();
    });
}

#[test]
fn a_waker_that_blocks_holds_up_no_time_limit() {
    watchdog(|| {
        let (pool, gate) = (Executors::single(), Gate::default());
        let first = with!(gate => move || {
            let mut cancelled = std::pin::pin!(CancelToken::current().cancelled());
            if poll_with(cancelled.as_mut(), gate.task()).is_pending() {
                gate.started.wait_for(1);
            }
        });
        pool.task().run_within(MOMENT * 20).execute(first).unwrap();
        let second = pool.task().run_within(MOMENT).submit(wait_for_cancel);
        promptly(|| second.unwrap().join().unwrap());
        gate.open();
    });
}
