//! A task that runs inside others still has its whole stack.

use std::hint::black_box;

use workcrew::ThreadPoolBuilder;
use workcrew_testkit::prelude::*;

/// Uses `BYTES` of stack while it joins the next of `depth` such tasks. Returns the last's thread.
fn nest<const BYTES: usize>(pool: &Arc<ThreadPoolExecutor>, depth: usize) -> thread::Thread {
    let mut buffer = [0u8; BYTES];
    black_box(&mut buffer);
    let last = match depth {
        0 => thread::current(),
        _ => on_worker(pool, move |pool| nest::<BYTES>(pool, depth - 1)),
    };
    black_box(&mut buffer);
    last
}

fn nest_on<const BYTES: usize>(builder: ThreadPoolBuilder, depth: usize) -> thread::Thread {
    let pool = Arc::new(builder.build().unwrap());
    let last = on_worker(&pool, move |pool| nest::<BYTES>(pool, depth));
    pool.close();
    assert_eq!(pool.stats().largest_threads, 1);
    last
}

#[test]
fn nested_joins_of_tasks_with_large_frames_finish() {
    watchdog(|| {
        nest_on::<{ 512 << 10 }>(sized(1, 1), 100);
        nest_on::<{ 3 << 20 }>(sized(1, 1).stack_size(8 << 20), 20);
    });
}

#[test]
fn a_thread_that_takes_over_is_named_and_set_up_as_the_pools() {
    watchdog(|| {
        let (started, stopped) = (Log::new(), Counter::new());
        let builder = (sized(1, 1).name("deep"))
            .on_thread_start(with!(started => move || started.push(thread::current().id())))
            .on_thread_stop(counting(&stopped));
        let last = nest_on::<{ 512 << 10 }>(builder, 10);
        let started = started.events();
        assert!(last.name().unwrap().starts_with("deep"), "{last:?}");
        assert!(started[1..].contains(&last.id()));
        assert_eq!(stopped.get(), started.len());
    });
}

#[test]
fn a_thread_that_takes_over_comes_from_the_factory_even_if_that_sets_its_own_size() {
    watchdog(|| {
        let made = Counter::new();
        let builder = sized(1, 1).thread_factory(with!(made => move |builder, main| {
            made.add();
            builder.name("factory".into()).stack_size(2 << 20).spawn(main)
        }));
        let last = nest_on::<{ 512 << 10 }>(builder, 20);
        assert_eq!(last.name(), Some("factory"));
        assert!(made.get() > 1);
    });
}

#[test]
fn a_task_that_can_get_no_stack_fails_and_the_chain_unwinds() {
    fn until_refused(pool: &Arc<ThreadPoolExecutor>) -> Result<(), TaskError> {
        let mut buffer = [0u8; 256 << 10];
        black_box(&mut buffer);
        let result = pool
            .submit(with!(pool => move || until_refused(&pool)))?
            .join();
        black_box(&mut buffer);
        result?
    }
    watchdog(|| {
        let has_one = Latch::new();
        let builder = sized(1, 1).thread_factory(move |builder, main| {
            if has_one.is_open() {
                return Err(std::io::ErrorKind::WouldBlock.into());
            }
            has_one.open();
            builder.spawn(main)
        });
        let result = on_worker(&Arc::new(builder.build().unwrap()), until_refused);
        assert_matches!(result, Err(TaskError::Rejected(RejectReason::SpawnFailed)));
    });
}
