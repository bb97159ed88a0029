//! Bad settings are refused with their values and a cure; extreme ones work.

use std::num::NonZero;

use workcrew::queue::{ArrayBlockingQueue, MAX_CAPACITY, PriorityBlockingQueue};
use workcrew::{ConfigError, Executors, Growth, Job, MAX_THREADS, ThreadPoolExecutor};
use workcrew_testkit::prelude::*;

#[track_caller]
fn assert_refused<T>(result: Result<T, ConfigError>, mentions: &[&str]) {
    let message = result.err().expect("an error").to_string();
    for mention in mentions {
        assert!(message.contains(mention), "no {mention:?} in {message:?}");
    }
}

#[test]
fn max_zero_is_refused() {
    let mentions = ["0", "at least 1"];
    assert_refused(sized(0, 0).build(), &mentions);
    assert_refused(tiny().build().unwrap().resize(0, 0), &mentions);
    assert_refused(Executors::fixed(0), &mentions);
    assert_refused(Executors::bounded(0, 1), &mentions);
}

#[test]
fn core_above_max_is_refused() {
    let mentions = ["17", "13", "core_threads", "max_threads"];
    assert_refused(sized(17, 13).build(), &mentions);
    assert_refused(tiny().build().unwrap().resize(17, 13), &mentions);
}

#[test]
fn sizes_are_accepted_up_to_the_limit_and_no_further() {
    let pool = sized(MAX_THREADS, MAX_THREADS).build().unwrap();
    for size in [MAX_THREADS + 1, usize::MAX] {
        let mentions = [&*size.to_string(), &*MAX_THREADS.to_string()];
        assert_refused(sized(size, size).build(), &mentions);
        assert_refused(hand_off(1, size).build(), &mentions);
        assert_refused(pool.resize(size, size), &mentions);
    }
}

#[test]
fn the_largest_sizes_together_admit_a_task() {
    watchdog(|| {
        let builder = Queue::Linked.pool(1, MAX_THREADS, MAX_CAPACITY);
        let pool = builder.build().unwrap();
        (0..3).for_each(|n| assert_eq!(pool.submit(move || n).unwrap().join().unwrap(), n));
        assert_eq!(pool.stats().threads, 1);
    });
}

#[test]
fn a_bad_queue_capacity_is_refused() {
    let pool = tiny().build().unwrap();
    for capacity in [0, MAX_CAPACITY + 1, usize::MAX] {
        let mentions = [&*capacity.to_string()];
        assert_refused(Executors::bounded(1, capacity), &mentions);
        assert_refused(pool.set_queue_capacity(capacity), &mentions);
    }
    let build = || sized(1, 1).queue(ArrayBlockingQueue::new(0)?).build();
    assert_refused(build(), &["0"]);
}

#[test]
fn core_time_out_with_no_keep_alive_is_refused_in_either_order() {
    let mentions = ["keep_alive", "allow_core_timeout"];
    let no_keep_alive = || tiny().keep_alive(Duration::ZERO);
    assert_refused(no_keep_alive().allow_core_timeout(true).build(), &mentions);
    let pool = no_keep_alive().build().unwrap();
    assert_refused(pool.set_allow_core_timeout(true), &mentions);
    let pool = tiny().allow_core_timeout(true).build().unwrap();
    assert_refused(pool.set_keep_alive(Duration::ZERO), &mentions);
}

#[test]
fn a_name_with_a_nul_is_refused() {
    on_every_executor!(|| {
        assert_refused(builder!(1).name("sea\0rch").build(), &["sea", "NUL"]);
    });
}

#[test]
fn a_max_that_can_never_be_reached_is_refused() {
    let mentions = ["13", "17", "unbounded", "ThreadsFirst"];
    assert_refused(sized(13, 17).build(), &mentions);
    let by_priority = PriorityBlockingQueue::unbounded(Job::priority);
    assert_refused(sized(13, 17).queue(by_priority).build(), &mentions);
    assert_refused(sized(1, 1).build().unwrap().resize(13, 17), &mentions);
    assert_refused(sized(0, 2).build(), &["2", "unbounded"]);

    sized(0, 1).build().unwrap();
    sized(13, 17).growth(Growth::ThreadsFirst).build().unwrap();
    Queue::Linked.pool(13, 17, 1).build().unwrap();
}

#[test]
fn a_refused_change_changes_nothing() {
    let pool = sized(2, 2).build().unwrap();
    for (core, max) in [(3, 1), (0, 0), (1, 5)] {
        pool.resize(core, max).unwrap_err();
        assert_eq!(
            (pool.stats().core_threads, pool.stats().max_threads),
            (2, 2)
        );
    }
}

#[test]
fn each_size_defaults_to_the_other_or_to_the_parallelism() {
    let parallelism = thread::available_parallelism().map_or(1, NonZero::get);
    let builder = ThreadPoolExecutor::builder;
    for (builder, core, max) in [
        (builder(), parallelism, parallelism),
        (builder().max_threads(37), 37, 37),
        (builder().core_threads(37), 37, 37),
        (builder().core_threads(0), 0, 1),
    ] {
        let stats = builder.build().unwrap().stats();
        assert_eq!((stats.core_threads, stats.max_threads), (core, max));
    }
}

#[test]
fn the_longest_keep_alive_means_for_ever() {
    watchdog(|| {
        for keep_alive in [FOR_EVER, Duration::from_secs(u64::MAX / 2)] {
            let pool = hand_off(0, 1).keep_alive(keep_alive).build().unwrap();
            let first = pool.submit(thread_name).unwrap().join().unwrap();
            linger();
            assert_eq!(pool.submit(thread_name).unwrap().join().unwrap(), first);
        }
    });
}

#[test]
fn a_closed_queue_is_refused() {
    let queue = Queue::Linked.bounded(1);
    queue.close();
    assert_refused(sized(1, 1).queue(queue).build(), &["closed"]);
}
