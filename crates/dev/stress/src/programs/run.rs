//! Running one program.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::Duration;

use workcrew::prelude::*;
use workcrew::{CompletionService, Executor, Failure, Lane, TaskError, TaskHandle};

use super::books::{Books, Phase, Record, TaskId};
use super::executors::{Homes, LaneKey};
use super::plan::{Family, Node, Program, Wait};

/// What a program that kept every promise did.
pub struct Report {
    pub tasks: usize,
    pub had_deadlock: bool,
}

struct World {
    family: Family,
    pools: usize,
    homes: Homes,
    books: Mutex<Books>,
    ended: Condvar,
}

/// A task's captures. Its record says whether they were dropped unrun.
struct Task {
    world: Arc<World>,
    id: TaskId,
    node: Arc<Node>,
    home: usize,
    /// The permits of the nearest task that has any, from this one up the tree.
    held: Vec<LaneKey>,
}

/// Runs the program, and gives an account of its faults if it has any or outlasts `patience`.
pub fn run(family: Family, program: &Program, patience: Duration) -> Result<Report, String> {
    let world = Arc::new(World {
        family,
        pools: program.pools.len(),
        books: Mutex::new(Books::new(program)),
        homes: Homes::build(program),
        ended: Condvar::new(),
    });
    let (root, (done, is_done)) = (Task::new(&world, 0, &program.root, 0, &[]), mpsc::channel());
    let main = thread::spawn(move || {
        let world = root.world.clone();
        root.run();
        drop(world.ended.wait_while(world.books(), |it| !it.is_over()));
        world.homes.close();
        _ = done.send(());
    });
    let has_hung = is_done.recv_timeout(patience).is_err();
    if !has_hung {
        main.join().unwrap();
    }
    let (stats, mut books) = (world.homes.stats(), world.books());
    books.faults.extend(has_hung.then(|| "it hung".into()));
    books.expect_none_lost();
    for (index, it) in stats.iter().enumerate().filter(|_| !has_hung) {
        let ended = it.completed + it.cancelled + it.discarded;
        let threads = program.pools.get(index).map_or(0, |pool| pool.threads);
        if it.accepted != ended || it.queued + it.active > 0 || it.largest_threads > threads {
            books
                .faults
                .push(format!("executor {index} does not add up"));
        }
    }
    if books.deadlocks > 0 && family == Family::Pools && !program.has_single() {
        books.faults.push("pools alone gave `Deadlock`".into());
    }
    if books.faults.is_empty() {
        return Ok(Report {
            tasks: books.tasks.len(),
            had_deadlock: books.deadlocks > 0,
        });
    }
    let mut account = books.faults.join("\n");
    for (id, task) in books.tasks.iter().enumerate() {
        _ = write!(account, "\ntask {id} {task}");
    }
    stats.iter().for_each(|it| _ = write!(account, "\n{it}"));
    Err(account)
}

impl World {
    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }
}

impl Task {
    fn new(
        world: &Arc<World>,
        parent: TaskId,
        node: &Arc<Node>,
        home: usize,
        held: &[LaneKey],
    ) -> Self {
        let (permits, mut books) = (&world.homes.all[home].permits, world.books());
        books.tasks.push(Record {
            parent,
            home,
            permits: permits.clone(),
            wait: node.wait,
            phase: Phase::Unstarted,
            thread: String::new(),
            took_its_turn: false,
        });
        Self {
            world: world.clone(),
            id: books.tasks.len() - 1,
            node: node.clone(),
            home,
            held: if permits.is_empty() { held } else { permits }.to_vec(),
        }
    }

    /// Where `child` goes: to a pool, if its own choice would take permits against their order.
    fn home_of(&self, child: &Node) -> usize {
        let homes = &self.world.homes.all;
        let home = child.home % homes.len();
        let wanted = &homes[home].permits;
        let is_in_order =
            *wanted == self.held || self.held.last().is_none_or(|it| wanted.first() <= Some(it));
        match self.world.family != Family::OneWay || is_in_order {
            true => home,
            false => home % self.world.pools,
        }
    }

    fn executor(&self) -> Arc<dyn Executor> {
        self.world.homes.all[self.home].executor.clone()
    }

    fn body(self) -> impl FnOnce() -> TaskId + Send + 'static {
        || self.run()
    }

    fn run(self) -> TaskId {
        self.world.books().start(self.id);
        if self.node.home.is_multiple_of(7) {
            thread::yield_now();
        }
        if let Some(first) = self.node.children.first() {
            let is_batch = self.node.wait >= Wait::Scope;
            let children = Vec::from_iter(self.node.children.iter().map(|node| {
                let home = self.home_of(if is_batch { first } else { node });
                Self::new(&self.world, self.id, node, home, &self.held)
            }));
            match is_batch {
                true => self.waiting(|| self.run_batch(children)),
                false => self.run_with_handles(children),
            }
        }
        self.world.books().tasks[self.id].phase = Phase::Returned;
        self.id
    }

    fn waiting<R>(&self, wait: impl FnOnce() -> R) -> R {
        self.world.books().tasks[self.id].phase = Phase::Waiting;
        let result = wait();
        self.world.books().work(self.id);
        result
    }

    fn judge(&self, result: Result<TaskId, TaskError>) {
        self.world.books().judge(self.id, result);
    }

    fn accepted<T>(&self, submission: Result<T, impl Into<TaskError>>) -> Option<T> {
        submission
            .map_err(|error| self.judge(Err(error.into())))
            .ok()
    }

    fn run_with_handles(&self, children: Vec<Self>) {
        let submit = |child: Self| self.accepted(child.executor().submit(child.body()));
        let join = |handle: TaskHandle<TaskId>| self.judge(self.waiting(|| handle.join()));
        let mut children = children.into_iter();
        match self.node.wait {
            Wait::Execute => {
                for child in children {
                    self.accepted(child.executor().execute(|| _ = child.run()));
                }
            }
            Wait::JoinEachAtOnce => children.filter_map(submit).for_each(join),
            Wait::Stages | Wait::UnjoinedStages => {
                let then = |before: TaskHandle<TaskId>, child: Self| {
                    before.then_on(child.executor(), |_| child.run())
                };
                let last = children.find_map(submit).map(|it| children.fold(it, then));
                last.filter(|_| self.node.wait == Wait::Stages).map(join);
            }
            wait => {
                let mut handles = Vec::from_iter(children.filter_map(submit));
                match wait {
                    Wait::JoinBackwards => handles.reverse(),
                    Wait::CancelFirst => _ = handles.first().map(TaskHandle::cancel),
                    Wait::All => {
                        let all = self.waiting(|| TaskHandle::all(handles).join());
                        let ids = self.accepted(all).into_iter().flatten();
                        return ids.for_each(|id| self.judge(Ok(id)));
                    }
                    _ => {}
                }
                handles.into_iter().for_each(join);
            }
        }
    }

    fn run_batch(&self, children: Vec<Self>) {
        let (executor, children) = (children[0].executor(), children.into_iter());
        let judge = |result| self.judge(result);
        match self.node.wait {
            Wait::Scope => {
                let scope = || {
                    executor.scope(|scope| {
                        children.for_each(|it| _ = self.accepted(scope.execute(|| _ = it.run())));
                    })
                };
                if catch_unwind(AssertUnwindSafe(scope)).is_err() {
                    judge(Err(TaskError::Deadlock));
                }
            }
            Wait::InvokeAll => {
                (executor.invoke_all(children.map(Self::body)).into_iter()).for_each(judge)
            }
            Wait::InvokeAny => {
                let first = executor.invoke_any(children.map(|it| || Ok::<_, ()>(it.run())));
                return match first {
                    Ok(id) => judge(Ok(id)),
                    Err(all) => all.into_failures().into_iter().for_each(|failure| {
                        if let Failure::Task(error) = failure {
                            judge(Err(error));
                        }
                    }),
                };
            }
            // A join that gives `Deadlock` leaves its task running.
            Wait::Map => return executor.map(children, 2, Self::run).for_each(judge),
            Wait::MapUnordered => executor
                .map_unordered(children, 2, Self::run)
                .for_each(judge),
            Wait::CompletionService => {
                let service = CompletionService::new(&executor);
                children.for_each(|it| _ = self.accepted(service.submit(it.body())));
                service.for_each(judge);
            }
            wait => {
                let group = Lane::new(executor);
                let submit = |it: Self| self.accepted(group.submit(it.body()));
                let handles = Vec::from_iter(children.filter_map(submit));
                let has_ended = if wait == Wait::GroupIdle {
                    group.wait_idle(Duration::MAX)
                } else {
                    group.close();
                    group.is_terminated()
                };
                if !has_ended {
                    return judge(Err(TaskError::Deadlock));
                }
                self.world.books().expect_children_ended(self.id);
                handles.into_iter().map(TaskHandle::join).for_each(judge);
            }
        }
        self.world.books().expect_children_ended(self.id);
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let mut books = self.world.books();
        if books.tasks[self.id].phase == Phase::Unstarted {
            books.tasks[self.id].phase = Phase::Dropped;
        }
        if books.is_over() {
            self.world.ended.notify_all();
        }
    }
}
