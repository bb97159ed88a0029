//! A value for each thread, such as a connection for each worker.

use std::rc::Rc;
use std::thread::ThreadId;

use workcrew::WorkerLocal;
use workcrew_testkit::prelude::*;

/// Counts what becomes of connections.
#[derive(Clone, Default)]
struct Database {
    opened: Counter,
    /// For each connection that has closed, whether that was on the thread that opened it.
    closed: Log<bool>,
}

/// It is not `Send`.
struct Connection {
    uses: Rc<usize>,
    home: ThreadId,
    database: Database,
}

impl Connection {
    /// Gives how often it has been used.
    fn query(&mut self) -> usize {
        self.uses = Rc::new(*self.uses + 1);
        *self.uses
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        linger();
        self.database
            .closed
            .push(self.home == thread::current().id());
    }
}

impl Database {
    fn open(&self) -> Connection {
        self.opened.add();
        Connection {
            uses: Rc::new(0),
            home: thread::current().id(),
            database: self.clone(),
        }
    }
}

/// A macro, so that no test depends on the parameters of the type.
macro_rules! connections {
    ($database:ident) => {
        WorkerLocal::new(with!($database => move || Ok::<_, ()>($database.open())))
    };
}

#[test]
fn each_worker_makes_one_value_on_first_use_and_keeps_it() {
    on_each_executor(3, |pool| {
        let database = Database::default();
        let local = connections!(database);
        run_together(&pool, 3);
        assert_eq!(database.opened.get(), 0);
        for round in 1..=3 {
            let arrived = Counter::new();
            let task = || {
                arrived.add();
                arrived.wait_for(3);
                local.clone().with(Connection::query)
            };
            assert_eq!(pool.try_invoke_all([task; 3]).unwrap(), [round; 3]);
        }
        assert_eq!(database.opened.get(), 3);
    });
}

#[test]
fn an_error_is_reported_and_the_next_use_tries_again() {
    let attempts = Counter::new();
    let local = WorkerLocal::new(move || {
        attempts.add();
        if attempts.get() < 3 {
            Err(attempts.get())
        } else {
            Ok(attempts.get())
        }
    });
    assert_eq!(
        [(); 4].map(|()| local.with(|value| *value)),
        [Err(1), Err(2), Ok(3), Ok(3)]
    );
}

#[test]
fn a_task_run_in_place_inside_with_gets_a_second_value() {
    on_each_route(1, |executor, pool| {
        let database = Database::default();
        let local = connections!(database);
        on_worker(executor, move |executor| {
            let nested = local.with(|outer| {
                outer.query();
                let inner = executor.submit(with!(local => move || local.with(Connection::query)));
                (inner.unwrap().join().unwrap(), outer.query())
            });
            assert_eq!(nested, Ok((Ok(1), 2)));
        });
        pool.close();
        assert_eq!(
            (database.opened.get(), database.closed.events()),
            (2, vec![true; 2])
        );
    });
}

#[test]
fn a_panic_inside_with_drops_the_value() {
    watchdog(|| {
        let database = Database::default();
        let local = connections!(database);
        assert_eq!(local.with(Connection::query), Ok(1));
        assert_eq!(failure_of(|| local.with(|_| boom())), "boom");
        assert_eq!(database.closed.events(), [true]);
        assert_eq!(local.with(Connection::query), Ok(1));
    });
}

#[test]
fn values_are_dropped_on_their_workers_before_the_pool_counts_as_terminated() {
    on_every_executor!(|| {
        let (database, at_termination) = (Database::default(), Log::new());
        let hook = with!(database, at_termination => move || at_termination.push(database.closed.events()));
        let pool: Pool = builder!(2).on_terminated(hook).build().unwrap();
        let (local, arrived) = (connections!(database), Counter::new());
        let task = || local.with(|_| (arrived.add(), arrived.wait_for(2)));
        pool.try_invoke_all([task; 2]).unwrap();
        pool.shutdown();
        futures::executor::block_on(pool.terminated());
        assert_eq!(database.closed.events(), [true; 2]);
        pool.close();
        assert_eq!(at_termination.events(), [[true; 2]]);
    });
}

#[test]
fn a_worker_that_retires_drops_its_value() {
    watchdog(|| {
        let (pool, database) = (
            sized(0, 1).keep_alive(MOMENT).build().unwrap(),
            Database::default(),
        );
        let local = connections!(database);
        pool.try_invoke_all([|| local.with(Connection::query)])
            .unwrap();
        wait_until("the connection closes", || {
            database.closed.events() == [true]
        });
    });
}

#[test]
fn the_values_of_a_dropped_local_go_when_their_thread_next_uses_any() {
    on_each_executor(1, |pool| {
        let database = Database::default();
        let (first, other) = (connections!(database), WorkerLocal::new(|| Ok::<_, ()>(0)));
        let use_other = || pool.try_invoke_all([|| other.with(|_| ())]).unwrap();
        use_other();
        pool.try_invoke_all([|| first.with(Connection::query)])
            .unwrap();

        let clone = first.clone();
        drop(first);
        use_other();
        assert!(database.closed.events().is_empty());
        drop(clone);
        use_other();
        assert_eq!(database.closed.events(), [true]);
    });
}

#[test]
fn a_thread_outside_any_pool_drops_its_value_as_it_exits() {
    watchdog(|| {
        let database = Database::default();
        let local = connections!(database);
        let outsider = thread::spawn(with!(local => move || local.with(Connection::query)));
        assert_eq!(outsider.join().unwrap(), Ok(1));
        assert_eq!(database.closed.events(), [true]);
    });
}

#[test]
fn making_and_dropping_a_value_may_use_another_local_and_may_panic() {
    on_each_executor(1, |pool| {
        let database = Database::default();
        let inner = connections!(database);
        let outer = WorkerLocal::new(move || {
            inner.with(Connection::query)?;
            Ok::<_, ()>(Defer::new(with!(inner => move || {
                inner.with(Connection::query).unwrap();
                boom();
            })))
        });
        pool.try_invoke_all([|| outer.with(|_| ())]).unwrap();
        pool.shutdown();
        futures::executor::block_on(pool.terminated());
        assert_eq!(database.closed.events(), vec![true; database.opened.get()]);
    });
}

#[test]
fn it_works_among_a_threads_last_destructors() {
    watchdog(|| {
        let (local, seen) = (WorkerLocal::new(|| Ok::<_, ()>(7)), Log::new());
        let read = with!(seen => move || seen.push(local.with(|value| *value)));
        let outsider = thread::spawn(move || {
            at_thread_exit(read.clone());
            read();
        });
        outsider.join().unwrap();
        assert_eq!(seen.events(), [Ok(7); 2]);
    });
}

#[test]
fn a_panic_in_a_values_destructor_is_contained_outside_a_pool_too() {
    watchdog(|| {
        let drops = Counter::new();
        let count = counting(&drops);
        let local = WorkerLocal::new(move || {
            Ok::<_, ()>(Defer::new(with!(count => move || (count(), boom()).1)))
        });
        let outsider = thread::spawn(move || {
            assert_eq!(failure_of(|| local.with(|_| fail::<()>("first"))), "first");
            at_thread_exit(with!(local => move || local.with(|_| ()).unwrap()));
            local.with(|_| ()).unwrap();
        });
        outsider.join().unwrap();
        assert!(drops.get() >= 2);
    });
}
