//! What `dump` shows.

use std::sync::{OnceLock, Weak};

use workcrew::{Dump, ManagedExecutor};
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
        assert_eq!(pool.dump().to_string(), pool.stats().to_string());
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
        assert_eq!(names(&after), ["outer"]);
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

#[test]
fn without_hooks_time_counts_from_the_first_dump_and_the_longest_is_first() {
    on_each_executor(2, |pool| {
        let gate = Gate::default();
        hold(&pool, "older", &gate);
        linger();
        let before_first_dump = Instant::now();
        assert_eq!(pool.dump().running[0].running_for(), NOW);
        thread::sleep(MOMENT);
        hold(&pool, "newer", &gate);
        let dump = pool.dump();
        assert_eq!(names(&dump), ["older", "newer"]);
        let shown = dump.running[0].running_for();
        assert!((MOMENT..=before_first_dump.elapsed()).contains(&shown));
        gate.open();
    });
}

#[test]
fn with_a_hook_time_counts_from_the_start_of_the_task() {
    on_every_executor!(|| {
        let pool: Pool = builder!(1).before_execute(|_| ()).build().unwrap();
        let (gate, before_submission) = (Gate::default(), Instant::now());
        hold(&pool, "timed", &gate);
        thread::sleep(MOMENT);
        let shown = pool.dump().running[0].running_for();
        assert!((MOMENT..=before_submission.elapsed()).contains(&shown));
        gate.open();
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
