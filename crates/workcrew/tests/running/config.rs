//! Reading a pool's configuration, and applying one to a builder or a running pool.

use workcrew::policy::{Admission, CallerRuns, RejectionPolicy};
use workcrew::{ConfigError, Growth, PolicyConfig, PoolConfig, Rejected};
use workcrew_testkit::prelude::*;

use crate::only;

const POLICIES: [PolicyConfig; 6] = [
    PolicyConfig::Abort,
    PolicyConfig::CallerRuns,
    PolicyConfig::Discard,
    PolicyConfig::DiscardOldest,
    PolicyConfig::Block,
    PolicyConfig::BlockFor(MOMENT),
];

/// A value for every key, none of which is a [`tiny`] pool's.
fn everything() -> PoolConfig {
    only(|it| {
        (it.core_threads, it.max_threads) = (Some(3), Some(5));
        (it.keep_alive, it.allow_core_timeout) = (Some(HOUR), Some(true));
        it.queue_capacity = Some(7);
        it.growth = Some(Growth::ThreadsFirst);
        it.policy = Some(PolicyConfig::Discard);
    })
}

/// Asserts that `config` is refused with `words` in the message, and changes nothing.
#[track_caller]
fn assert_refused(pool: &ThreadPoolExecutor, config: &PoolConfig, words: &[&str]) {
    let before = pool.config();
    let message = pool.reconfigure(config).unwrap_err().to_string();
    assert!(words.iter().all(|it| message.contains(it)), "{message}");
    assert_eq!(pool.config(), before);
}

#[test]
fn every_growth_and_policy_reads_back_from_a_builder_and_from_a_running_pool() {
    let running = tiny_pool();
    for growth in [Growth::QueueFirst, Growth::ThreadsFirst, Growth::Adaptive] {
        for policy in POLICIES {
            let mut config = everything();
            (config.growth, config.policy) = (Some(growth), Some(policy));
            let built = ThreadPoolExecutor::builder().config(&config).build();
            assert_eq!(built.unwrap().config(), config);
            running.reconfigure(&config).unwrap();
            assert_eq!(running.config(), config);
        }
    }
}

#[test]
fn every_pool_accepts_its_own_configuration_and_can_be_built_again_from_it() {
    let presets = [Executors::fixed(2), Executors::adaptive(9)];
    let bounded = Queue::ALL.map(|queue| queue.pool(1, 2, 3).build());
    let pools = presets.into_iter().chain(bounded).map(Result::unwrap);
    for pool in pools.chain([Executors::cached()]) {
        let config = pool.config();
        pool.reconfigure(&config).unwrap();
        pool.reconfigure(&PoolConfig::default()).unwrap();
        assert_eq!(pool.config(), config);
        let copy = ThreadPoolExecutor::builder().config(&config).build();
        assert_eq!(copy.unwrap().config(), config);
    }
}

#[test]
fn the_setters_show_in_the_configuration() {
    let (pool, mut expected) = (tiny_pool(), everything());
    pool.resize(3, 5).unwrap();
    pool.set_keep_alive(HOUR).unwrap();
    pool.set_allow_core_timeout(true).unwrap();
    pool.set_queue_capacity(7).unwrap();
    pool.set_policy(CallerRuns);
    expected.growth = Some(Growth::QueueFirst);
    expected.policy = Some(PolicyConfig::CallerRuns);
    assert_eq!(pool.config(), expected);
}

#[test]
fn on_a_builder_absent_keys_stay_and_the_later_call_wins() {
    let builder = tiny().policy(CallerRuns).keep_alive(MOMENT);
    let builder = builder.config(&only(|it| {
        (it.max_threads, it.keep_alive) = (Some(4), Some(HOUR));
    }));
    let config = builder.max_threads(6).build().unwrap().config();
    assert_eq!(
        (config.core_threads, config.max_threads),
        (Some(1), Some(6))
    );
    assert_eq!(config.keep_alive, Some(HOUR));
    assert_eq!(config.queue_capacity, Some(1));
    assert_eq!(config.policy, Some(PolicyConfig::CallerRuns));
}

#[test]
fn a_configured_capacity_bounds_every_kind_of_queue() {
    on_every_queue(|queue| {
        let three = only(|it| it.queue_capacity = Some(3));
        let pool = queue.pool(1, 1, 1).config(&three).build().unwrap();
        let _busy = occupy(&pool);
        let taken = (0..9).filter(|_| pool.execute(|| ()).is_ok());
        assert_eq!(taken.count(), 3);
    });
}

#[test]
fn a_builder_checks_the_configuration_as_a_whole() {
    let built = tiny().config(&only(|it| it.core_threads = Some(2))).build();
    assert_matches!(built, Err(ConfigError::CoreAboveMax { core: 2, .. }));
}

#[test]
fn one_bad_value_keeps_all_the_others_out() {
    let pool = tiny_pool();
    let refuses = |spoil: fn(&mut PoolConfig), words: &[&str]| {
        let mut config = everything();
        spoil(&mut config);
        assert_refused(&pool, &config, words);
    };
    refuses(|it| it.max_threads = Some(0), &["0 threads"]);
    refuses(|it| it.max_threads = Some(1 << 21), &["2097152"]);
    refuses(|it| it.core_threads = Some(6), &["core_threads (6)", "(5)"]);
    refuses(|it| it.keep_alive = Some(NOW), &["keep_alive"]);
    refuses(|it| it.queue_capacity = Some(0), &["queue_capacity", "0"]);
    refuses(
        |it| it.queue_capacity = Some(PoolConfig::UNBOUNDED),
        &["queue_capacity", "from 1 to unbounded"],
    );
    refuses(|it| it.queue_capacity = Some(usize::MAX - 1), &["capacity"]);
}

#[test]
fn what_cannot_change_live_is_refused_by_name() {
    let (unbounded, cached) = (sized(2, 2).build().unwrap(), Executors::cached());
    let array = Queue::Array.pool(1, 1, 3).build().unwrap();
    let capacity = only(|it| it.queue_capacity = Some(8));
    for (pool, from) in [(&unbounded, "unbounded"), (&cached, "0"), (&array, "3")] {
        let change = format!("from {from} to 8");
        assert_refused(pool, &capacity, &["queue_capacity", &change]);
    }
    let growth = |growth| only(|it| it.growth = Some(growth));
    let words = ["growth", "queue-first", "threads-first"];
    assert_refused(&unbounded, &growth(Growth::ThreadsFirst), &words);
    assert_refused(&cached, &growth(Growth::Adaptive), &["Adaptive"]);
    let unreachable = only(|it| it.max_threads = Some(3));
    assert_refused(&unbounded, &unreachable, &["max_threads (3)"]);
}

#[test]
fn an_edited_file_gives_the_same_sizes_by_a_reload_as_by_a_restart() {
    let edits: [fn(&mut PoolConfig, usize); 3] = [
        |it, threads| it.max_threads = Some(threads),
        |it, threads| it.core_threads = Some(threads),
        |it, threads| (it.core_threads, it.growth) = (Some(threads), Some(Growth::Adaptive)),
    ];
    for edit in edits {
        for capacity in [None, Some(10)] {
            let mut file = only(|it| it.queue_capacity = capacity);
            let start = |file: &_| ThreadPoolExecutor::builder().config(file).build().unwrap();
            edit(&mut file, 4);
            let pool = start(&file);
            for threads in [16, 2, 600] {
                edit(&mut file, threads);
                pool.reconfigure(&file).unwrap();
                assert_eq!(pool.config(), start(&file).config());
            }
        }
    }
}

#[test]
fn a_size_that_was_once_set_is_not_derived_again() {
    let bounded = || only(|it| (it.max_threads, it.queue_capacity) = (Some(4), Some(10)));
    let setters: [fn(&ThreadPoolExecutor); 2] = [
        |pool| pool.resize(4, 4).unwrap(),
        |pool| {
            pool.reconfigure(&only(|it| it.core_threads = Some(4)))
                .unwrap()
        },
    ];
    for set_core in setters {
        let pool = ThreadPoolExecutor::builder()
            .config(&bounded())
            .build()
            .unwrap();
        set_core(&pool);
        pool.reconfigure(&only(|it| it.max_threads = Some(16)))
            .unwrap();
        assert_eq!(
            (pool.stats().core_threads, pool.stats().max_threads),
            (4, 16)
        );
    }
}

#[test]
fn adaptive_growth_alone_has_room_to_grow() {
    let adaptive = only(|it| it.growth = Some(Growth::Adaptive));
    let built = ThreadPoolExecutor::builder()
        .config(&adaptive)
        .build()
        .unwrap();
    let reloaded = ThreadPoolExecutor::builder().build().unwrap();
    reloaded.reconfigure(&adaptive).unwrap();
    for stats in [built.stats(), reloaded.stats()] {
        assert_eq!((stats.core_threads, stats.max_threads), (1, 512));
    }
}

#[test]
fn a_policy_of_ones_own_reads_as_absent_and_survives_a_round_trip() {
    struct Counting(Counter);
    impl RejectionPolicy<Job> for Counting {
        fn reject(
            &self,
            _: Job,
            _: RejectReason,
            _: &dyn Admission<Job>,
        ) -> Result<(), Rejected<Job>> {
            self.0.add();
            Ok(())
        }
    }
    watchdog(|| {
        let asked = Counter::new();
        let pool = tiny_pool_with(Counting(asked.clone()));
        assert_eq!(pool.config().policy, None);
        pool.reconfigure(&pool.config()).unwrap();
        let _full = saturate(&pool);
        pool.execute(|| ()).unwrap();
        pool.reconfigure(&only(|it| it.policy = Some(PolicyConfig::Abort)))
            .unwrap();
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
        assert_eq!(asked.get(), 1);
    });
}

#[test]
fn new_sizes_start_threads_for_the_backlog_and_make_room_for_a_waiter() {
    watchdog(|| {
        let pool = tiny_pool();
        let gate = Gate::saturating(&pool);
        let waiter = Polled::pending(pool.submit_async(|| ()));
        pool.reconfigure(&only(|it| it.queue_capacity = Some(2)))
            .unwrap();
        waiter.finish().unwrap();
        let two = only(|it| (it.core_threads, it.max_threads) = (Some(2), Some(2)));
        pool.reconfigure(&two).unwrap();
        gate.started.wait_for(2);
        gate.open();
    });
}

#[test]
fn a_reader_never_sees_half_of_a_change() {
    watchdog(|| {
        let pool = tiny_pool();
        let configs = [pool.config(), everything()];
        race(3, |racer| {
            for _ in 0..3_000 {
                match configs.get(racer) {
                    Some(config) => pool.reconfigure(config).unwrap(),
                    None => assert!(configs.contains(&pool.config())),
                }
            }
        });
    });
}
