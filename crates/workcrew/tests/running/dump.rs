//! What `dump` shows.

use std::sync::{OnceLock, Weak};

use workcrew::{Dump, Lane, ManagedExecutor, RunningTask};
use workcrew_testkit::prelude::*;

fn names(dump: &Dump) -> Vec<&str> {
    dump.running.iter().map(|task| task.name()).collect()
}

/// Starts a task called `name`, and waits until it is at the gate.
fn hold(pool: &impl workcrew::Executor, name: &'static str, gate: &Gate) {
    let before = gate.started.get();
    pool.task().name(name).execute(gate.task()).unwrap();
    gate.started.wait_for(before + 1);
}

#[test]
fn it_lists_stuck_tasks_with_their_threads_names_and_tags_but_no_queued_one() {
    on_each_executor(2, |pool| {
        let (gate, threads) = (Gate::default(), Log::new());
        for tag in 1..=3 {
            let task = pool.task().name(format!("GET /{tag}")).tag(tag);
            task.execute(with!(gate, threads => move || {
                threads.push((tag, thread_name()));
                gate.pass();
            }))
            .unwrap();
            gate.started.wait_for(tag.min(2) as usize);
        }
        let dump = pool.dump();
        assert_eq!((dump.stats.active, dump.stats.queued), (2, 1));
        assert_eq!(dump.running.len(), 2);
        for (tag, thread) in threads.events() {
            let task = dump.running.iter().find(|it| it.tag() == tag).unwrap();
            assert_eq!(task.name(), format!("GET /{tag}"));
            assert_eq!(task.thread(), thread);
            assert!(dump.to_string().contains(&format!("/{tag} (tag {tag})")));
        }
        gate.open();
    });
}

#[test]
fn an_idle_or_terminated_executor_shows_its_statistics_alone() {
    on_each_executor(1, |pool| {
        let task = pool.task().name("over").submit(|| ()).unwrap();
        task.join().unwrap();
        assert!(pool.dump().running.is_empty());
        pool.close();
        let dump = pool.dump();
        assert_eq!(dump.to_string(), format!("{}: {}", dump.name, pool.stats()));
    });
}

#[test]
fn an_unnamed_task_shows_its_closure_however_it_was_submitted() {
    fn upload(pool: &Arc<dyn Pool>, seen: &Log<Dump>) -> impl Fn() + Clone + Send + Sync + use<> {
        let too_big_to_inline = [0_u64; 8];
        with!(pool, seen => move || {
            std::hint::black_box(too_big_to_inline);
            seen.push(pool.dump());
        })
    }
    on_each_executor(1, |pool| {
        let seen = Log::new();
        let task = upload(&pool, &seen);
        // The worker's last task leaves nothing behind for the next.
        pool.task().name("named").tag(9).execute(|| ()).unwrap();
        pool.execute(task.clone()).unwrap();
        pool.submit(task.clone()).unwrap();
        pool.task().priority(1).execute(task.clone()).unwrap();
        let wrapped = Job::new(task.clone()).around(|body| body.run());
        pool.execute_job(wrapped).unwrap();
        pool.scope(|scope| scope.execute(task.clone())).unwrap();
        pool.invoke_all_timeout([task], HOUR);
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(seen.events().len(), 6);
        for dump in seen.events() {
            assert!(names(&dump)[0].ends_with("::upload::{{closure}}"), "{dump}");
            assert_eq!((dump.running.len(), dump.running[0].tag()), (1, 0));
        }
    });
}

#[test]
fn a_task_that_runs_in_place_is_listed_under_the_one_that_joins_it() {
    on_each_executor(1, |pool| {
        let outer = with!(pool => move || {
            let inner = pool.task().name("inner").submit(with!(pool => move || pool.dump()));
            [inner.unwrap().join().unwrap(), pool.dump()]
        });
        let outer = pool.task().name("outer").submit(outer).unwrap();
        let [during, after] = outer.join().unwrap();
        assert_eq!(names(&during), ["outer", "inner"]);
        assert_eq!(during.running[0].thread(), during.running[1].thread());
        let joined = format!("task \"inner\" on {}", during.name);
        assert_eq!(during.running[0].waiting_for(), Some(&*joined));
        assert_eq!(during.running[1].waiting_for(), None);
        assert_eq!(names(&after), ["outer"]);
        assert_eq!(after.running[0].waiting_for(), None);
    });
}

#[test]
fn a_deep_stack_shows_its_outermost_tasks_and_unwinds_cleanly() {
    fn descend(pool: Arc<dyn Pool>, depth: u64) -> Dump {
        if depth == 40 {
            return pool.dump();
        }
        let inner = with!(pool => move || descend(pool, depth + 1));
        let task = pool.task().tag(depth + 1).submit(inner);
        task.unwrap().join().unwrap()
    }
    on_each_executor(1, |pool| {
        let deepest = descend(pool.clone(), 0);
        assert!(deepest.running.iter().map(|it| it.tag()).eq(1..=16));
        assert!(pool.dump().running.is_empty());
    });
}

#[test]
fn a_task_that_panicked_is_gone() {
    on_each_executor(1, |pool| {
        pool.submit(boom).unwrap().join().unwrap_err();
        assert!(pool.dump().running.is_empty());
    });
}

#[test]
fn a_name_cannot_forge_a_line() {
    const NAME: &str = "GET /\ndb-9  1s  \u{1b}[2Jforged";
    on_each_executor(1, |pool| {
        let gate = Gate::default();
        hold(&pool, NAME, &gate);
        let dump = pool.dump();
        gate.open();
        assert_eq!(names(&dump), [NAME]);
        let table = dump.to_string();
        assert_eq!(table.lines().count(), 3, "{table}");
        assert!(table.ends_with(r"GET /\ndb-9  1s  \u{1b}[2Jforged"));
    });
}

/// Checks the first dump of a task that has been stuck for a while, beside a newer one.
fn assert_true_ages(executor: &impl workcrew::Executor, dump: impl Fn() -> Dump) {
    const TOLERANCE: Duration = Duration::from_millis(100);
    let (gate, submitted) = (Gate::default(), Instant::now());
    hold(executor, "older", &gate);
    let started = Instant::now();
    thread::sleep(2 * TOLERANCE);
    hold(executor, "newer", &gate);
    let (at_least, dump, at_most) = (started.elapsed(), dump(), submitted.elapsed());
    gate.open();
    assert_eq!(names(&dump), ["older", "newer"]);
    let allowed = at_least - TOLERANCE..at_most + TOLERANCE;
    assert!(allowed.contains(&dump.running[0].running_for()), "{dump}");
}

#[test]
fn the_first_dump_has_true_ages_and_the_longest_is_first() {
    on_each_executor(2, |pool| assert_true_ages(&pool, || pool.dump()));
}

#[test]
fn a_lane_has_true_ages_on_our_pools_and_on_others() {
    watchdog(|| {
        let pool = Executors::fixed(2).unwrap();
        for lane in [
            Lane::new(pool.spawner()),
            Lane::new(forwarding(pool.spawner())),
        ] {
            assert_true_ages(&lane, || lane.dump());
        }
    });
}

fn named(name: &str, threads: usize) -> ThreadPoolExecutor {
    sized(threads, threads).name(name).build().unwrap()
}

fn find(dump: Dump, name: &str) -> Option<RunningTask> {
    dump.running.into_iter().find(|task| task.name() == name)
}

/// Waits until the dump says that the task called `name` is waiting for `what`.
fn await_wait(dump: impl Fn() -> Dump, name: &str, what: &str) {
    let is_shown = || find(dump(), name).is_some_and(|task| task.waiting_for() == Some(what));
    wait_until(&format!("{name} waits for {what}"), is_shown);
}

#[test]
fn all_has_each_pool_until_it_terminates() {
    watchdog(|| {
        let ours = || {
            let all = Dump::all().into_iter();
            Vec::from_iter(all.filter(|dump| dump.name.starts_with("all-")))
        };
        let (first, gate) = (named("all-first", 1), Gate::default());
        let second = workcrew::ScheduledExecutor::builder().name("all-second");
        let second = second.build().unwrap();
        hold(&second, "stuck", &gate);
        let dumps = ours();
        gate.open();
        assert!(
            dumps
                .iter()
                .map(|it| &it.name)
                .eq(["all-first", "all-second"])
        );
        assert_eq!(names(&dumps[1]), ["stuck"]);
        first.close();
        assert_eq!(ours().len(), 1);
        drop(second);
        assert!(ours().is_empty());
    });
}

#[test]
fn a_task_shows_its_innermost_named_lane_in_every_dump() {
    on_each_executor(1, |pool| {
        let outer = Lane::builder()
            .name("db")
            .build(pool.dyn_spawner())
            .unwrap();
        let inner = Lane::builder()
            .name("writers")
            .build(outer.clone())
            .unwrap();
        let unnamed = Lane::new(inner.clone());
        let look =
            with!(pool, outer, unnamed => move || [pool.dump(), outer.dump(), unnamed.dump()]);
        for dump in unnamed.submit(look.clone()).unwrap().join().unwrap() {
            assert_eq!(dump.running[0].lane(), Some("writers"));
        }
        let [dump, ..] = outer.submit(look.clone()).unwrap().join().unwrap();
        assert_eq!(dump.running[0].lane(), Some("db"));
        let [dump, ..] = pool.submit(look).unwrap().join().unwrap();
        assert_eq!(dump.running[0].lane(), None);
    });
}

#[test]
fn a_stuck_process_reads_as_who_waits_for_whom() {
    watchdog(|| {
        let (web, db, gate) = (named("web", 3), named("db", 1), Gate::default());
        let writers = Lane::builder().name("writers").limit(1).capacity(1);
        let writers = writers.build(db.spawner()).unwrap();
        let reports = Lane::builder()
            .name("reports")
            .build(web.spawner())
            .unwrap();
        let slow = writers
            .task()
            .name("slow query")
            .submit(gate.task())
            .unwrap();
        gate.started.wait_for(1);
        let next = writers.task().name("next").submit(|| ()).unwrap();
        let writers = Arc::new(writers);
        reports
            .task()
            .name("report")
            .execute(|| _ = slow.join())
            .unwrap();
        web.task().name("save").execute(|| _ = next.join()).unwrap();
        let flush = with!(writers => move || _ = writers.wait_idle(HOUR));
        web.task().name("flush").execute(flush).unwrap();

        await_wait(|| web.dump(), "report", r#"task "slow query" on db"#);
        await_wait(|| reports.dump(), "report", r#"task "slow query" on db"#);
        await_wait(|| web.dump(), "save", r#"task "next" in lane writers"#);
        await_wait(|| web.dump(), "flush", "the tasks of writers");
        assert_eq!(db.dump().running[0].waiting_for(), None);
        wait_until("the table says so", || {
            let table = web.dump().to_string();
            table.contains("RUNNING  TASK    LANE     WAITING FOR\n")
                && table.contains(r#"  report  reports  task "slow query" on db"#)
        });
        gate.open();
    });
}

#[test]
fn a_worker_that_waits_for_room_is_listed_even_if_its_task_has_returned() {
    watchdog(|| {
        let (readers, gate, first) = (named("readers", 2), Gate::default(), Gate::default());
        let writers = sized(1, 1)
            .name("writers")
            .queue(workcrew::queue::ArrayBlockingQueue::new(1).unwrap())
            .policy(workcrew::policy::Block::forever());
        let writers = writers.build().unwrap();
        hold(&writers, "write", &gate);
        writers.execute(|| ()).unwrap();
        let (spawner, read) = (
            writers.spawner(),
            readers.task().name("read").submit(first.task()),
        );
        let _stage = read.unwrap().then_on(writers.spawner(), |()| ());
        first.open();
        readers
            .task()
            .name("feed")
            .execute(move || spawner.execute(|| ()).unwrap())
            .unwrap();
        await_wait(|| readers.dump(), "read", "room in writers");
        await_wait(|| readers.dump(), "feed", "room in writers");
        gate.open();
    });
}

#[test]
fn a_lane_counts_a_worker_once_when_its_tasks_nest() {
    on_each_executor(1, |pool| {
        let lanes = Lane::builder()
            .build_keyed::<u32>(pool.dyn_spawner())
            .unwrap();
        let outer = with!(lanes => move || {
            let key = lanes.key(2);
            key.task().name("inner").submit(move || lanes.dump()).unwrap().join().unwrap()
        });
        let dump = lanes
            .key(1)
            .task()
            .name("outer")
            .submit(outer)
            .unwrap()
            .join()
            .unwrap();
        assert_eq!((dump.stats.active, dump.running.len()), (1, 2));
        let joined = format!("task \"inner\" on {}", pool.dump().name);
        assert_eq!(find(dump, "outer").unwrap().waiting_for(), Some(&*joined));
    });
}

#[test]
fn a_table_shortens_the_path_of_a_closure_but_no_given_name() {
    struct Upload<T>(T);
    impl<T> From<&Arc<dyn Pool>> for Upload<Result<Dump, T>> {
        fn from(pool: &Arc<dyn Pool>) -> Self {
            let submit = || pool.submit(with!(pool => move || pool.dump()));
            Self(Ok(submit().unwrap().join().unwrap()))
        }
    }
    on_each_executor(1, |pool| {
        let dump = Upload::<Result<Dump, fn() -> u8>>::from(&pool).0.unwrap();
        assert!(
            dump.to_string().ends_with("s  Upload::from::{{closure}}"),
            "{dump}"
        );
        let (path, look) = (
            names(&dump)[0].to_owned(),
            with!(pool => move || pool.dump()),
        );
        let dump = pool
            .task()
            .name(path.clone())
            .submit(look)
            .unwrap()
            .join()
            .unwrap();
        assert!(path.len() > 100 && dump.to_string().ends_with(&path));
    });
}

#[test]
fn every_hook_may_take_a_dump() {
    on_every_executor!(|| {
        let (this, dumps) = (Arc::new(OnceLock::<Weak<Pool>>::new()), Log::new());
        let look = with!(this, dumps => move || {
            dumps.push(this.get().unwrap().upgrade().unwrap().dump());
        });
        let builder = builder!(1)
            .on_thread_start(look.clone())
            .before_execute(with!(look => move |_| look()))
            .after_execute(with!(look => move |_, _| look()))
            .on_panic(with!(look => move |_| look()))
            .on_thread_stop(look.clone())
            .on_terminated(look);
        let pool = Arc::new(builder.build().unwrap());
        this.set(Arc::downgrade(&pool)).unwrap();
        pool.execute(boom).unwrap();
        pool.close();
        assert_eq!(dumps.events().len(), 6);
    });
}

#[test]
fn under_load_a_name_is_never_shown_with_the_tag_of_another_task() {
    on_each_executor(2, |pool| {
        let done = Latch::new();
        race(2, |racer| {
            while racer == 0 && !done.is_open() {
                for task in pool.dump().running {
                    match task.tag() {
                        0 => assert!(task.name().ends_with("{{closure}}"), "{task:?}"),
                        tag => assert_eq!(task.name(), tag.to_string()),
                    }
                }
            }
            for tag in (1..5_000_u64).filter(|_| racer == 1) {
                let named = pool.task().name(tag.to_string()).tag(tag);
                named.execute(thread::yield_now).unwrap();
                pool.execute(|| ()).unwrap();
            }
            pool.wait_idle(FOR_EVER);
            done.open();
        });
    });
}
