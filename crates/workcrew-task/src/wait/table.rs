//! The blocked threads of the process.
//!
//! A thread is *asleep* from when it enters until it takes the lock again, and it polls only after
//! that. So while one thread holds the lock, none of the sleepers changes anything. A sleeper may
//! have been woken already, but then its need is met, which a look at its blocker shows.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::task::Waker;

use workcrew_sync::{Deadline, Mutex, MutexGuard, drop_contained};

use super::need::{Blocker, Kept, Need};
use super::{deadlock, help};
use crate::harness::PoolId;
use crate::raw::Task;
use crate::raw::context::{self, Depth, Strand, ThreadId};

#[cfg(not(workcrew_loom))]
static TABLE: std::sync::LazyLock<Mutex<Table>> = std::sync::LazyLock::new(Mutex::default);
#[cfg(workcrew_loom)]
workcrew_sync::model_static!(static ref TABLE: Mutex<Table> = Mutex::default(););

#[derive(Default)]
pub(super) struct Table {
    /// The waits that are asleep, and those on top of which their thread is running something.
    waits: BTreeMap<Strand, Wait>,
    asleep: BTreeMap<ThreadId, Sleeper>,
    /// Each pool's workers that are asleep in an untimed wait.
    workers: BTreeMap<PoolId, BTreeSet<ThreadId>>,
    /// What threads have been woken to do.
    actions: BTreeMap<ThreadId, Action>,
    /// How many tasks the current look has met.
    pub(super) tasks_met: usize,
}

/// A thread that is asleep.
#[derive(Clone, Copy)]
pub(super) struct Sleeper {
    pub(super) strand: Strand,
    /// The pool that it could run a task for.
    pub(super) pool: Option<PoolId>,
    pub(super) holds_permit: bool,
}

/// One call of `block`.
pub(super) struct Wait {
    need: Need,
    is_timed: bool,
    waker: Waker,
    /// The stages that the needed task comes after, each the only source of the one before. Keeping
    /// them makes the wait for a long chain linear.
    sources: Vec<Task>,
    /// The unstarted tasks that a wait for very many was last found to need, in order.
    members: VecDeque<Task>,
    /// The tasks that have borrowed a permit from one in this wait's strand.
    borrowers: Vec<Task>,
    /// The one of several tasks that the wait is running in place, and so waits for even once
    /// another has ended.
    hosted: Option<Task>,
}

/// What a waiter must do, with no lock held.
pub(super) enum Action {
    Run(Task),
    /// Pass on a task that has been lent a permit.
    Pass(Box<dyn FnOnce() + Send>),
    Cancel(Task),
    /// Settle an unstarted task as deadlocked.
    Fail(Task),
    GiveUp,
}

/// What a wait comes down to now.
pub(super) struct Frontier {
    /// The task that is needed first, if the wait is for one task.
    pub(super) task: Option<Task>,
    pub(super) blocker: Blocker,
}

impl Wait {
    pub(super) fn new(need: Need, deadline: Deadline, waker: Waker) -> Self {
        Self {
            need,
            is_timed: deadline != Deadline::NEVER,
            waker,
            sources: Vec::new(),
            members: VecDeque::new(),
            borrowers: Vec::new(),
            hosted: None,
        }
    }

    pub(super) fn need(&self) -> &Need {
        &self.need
    }

    pub(super) fn waker(&self) -> &Waker {
        &self.waker
    }

    pub(super) fn add_borrower(&mut self, task: Task) {
        self.borrowers.retain(|it| !it.state().load().is_done());
        self.borrowers.push(task);
    }

    pub(super) fn hosted(&self) -> Option<&Task> {
        self.hosted.as_ref()
    }

    pub(super) fn borrowers(&self) -> &[Task] {
        &self.borrowers
    }

    pub(super) fn into_borrowers(self) -> Vec<Task> {
        self.borrowers
    }

    pub(super) fn set_members(&mut self, members: VecDeque<Task>) {
        self.members = members;
    }

    /// One of the members that have not started.
    pub(super) fn member(&mut self, index: usize) -> Option<Task> {
        while self.members.get(index)?.state().load().is_claimed() {
            self.members.remove(index);
        }
        self.members.get(index).cloned()
    }

    /// The stage that comes after the frontier's task.
    pub(super) fn next_stage(&self) -> Option<&Task> {
        self.sources.iter().rev().nth(1)
    }

    /// The wait's blocker, past any stages that only wait for one other.
    pub(super) fn frontier(&mut self, kept: &mut Kept) -> Frontier {
        let is_done = |task: &Task| task.state().load().is_done();
        // A cancel settles the later stages first, and leaves the earlier ones of no interest.
        if self
            .need
            .task()
            .is_some_and(|it| it.state().load().is_claimed())
        {
            self.sources.clear();
        }
        while self.sources.pop_if(|task| is_done(task)).is_some() {}
        loop {
            let task = self.sources.last().or(self.need.task());
            let blocker = match task {
                Some(task) => task.blocker(kept),
                None => self.need.blocker(kept),
            };
            match &blocker {
                // A handle that is flattened into itself makes a loop, which the middle meets.
                Blocker::After(only)
                    if task.is_some()
                        && only.len() == 1
                        && !is_done(&only[0])
                        && self.sources.get(self.sources.len() / 2) != only.first() =>
                {
                    self.sources.extend_from_slice(only);
                }
                _ => {
                    let task = task.cloned();
                    return Frontier { task, blocker };
                }
            }
        }
    }
}

/// This thread's wait, while it is in the table.
pub(super) struct Entered {
    sleeper: Sleeper,
    has_action: bool,
    pub(super) tasks_met: usize,
    /// Dropping these may wait, which this thread must not do while it counts as asleep.
    kept: Kept,
}

impl Table {
    fn lock() -> MutexGuard<'static, Self> {
        TABLE.lock()
    }

    /// Lists this thread as asleep, and looks at the graph from it. The deadline is when a timer
    /// makes another look worthwhile.
    pub(super) fn enter(wait: Wait) -> (Entered, Deadline) {
        let sleeper = Sleeper {
            strand: Strand::current(),
            pool: context::pool().filter(|_| context::with_worker(|it| it.is_some())),
            holds_permit: Depth::Permits.get() > 0,
        };
        let (is_timed, thread) = (wait.is_timed, sleeper.strand.thread);
        let (mut kept, mut look_again_at) = (Kept::new(), Deadline::NEVER);
        let mut table = Self::lock();
        table.waits.insert(sleeper.strand, wait);
        if !is_timed {
            table.asleep.insert(thread, sleeper);
            if let Some(pool) = sleeper.pool {
                table.workers.entry(pool).or_default().insert(thread);
            }
            match help::find(&mut table, sleeper, &mut kept) {
                Ok(action) => {
                    if let Action::Run(task) = &action
                        && let Some(wait) = table.wait_of(sleeper.strand)
                        && let Need::AnyOf(several) = &wait.need
                        && matches!(several.blocker(&mut kept), Blocker::After(it) if it.contains(task))
                    {
                        wait.hosted = Some(task.clone());
                    }
                    table.wake_to(thread, Some(action));
                }
                Err(until) => {
                    look_again_at = until.min(deadlock::cure(&mut table, thread, &mut kept))
                }
            }
        }
        let has_action = table.actions.contains_key(&thread);
        let tasks_met = std::mem::take(&mut table.tasks_met);
        drop(table);
        let entered = Entered {
            tasks_met,
            sleeper,
            has_action,
            kept,
        };
        (entered, look_again_at)
    }

    pub(super) fn need_of(strand: Strand) -> Option<Need> {
        Some(Self::lock().waits.get(&strand)?.need.clone())
    }

    /// The untimed wait of the tasks in `strand`, if they are in one.
    pub(super) fn wait_of(&mut self, strand: Strand) -> Option<&mut Wait> {
        self.waits.get_mut(&strand).filter(|wait| !wait.is_timed)
    }

    /// The thread, if it is asleep in an untimed wait.
    pub(super) fn sleeper(&self, thread: ThreadId) -> Option<Sleeper> {
        self.asleep.get(&thread).copied()
    }

    /// The strand of the task that a policy is running for a submitter in `strand`, whose call
    /// therefore waits for that task. It is known only while the thread is asleep.
    pub(super) fn called_by(&self, strand: Strand) -> Option<Strand> {
        let (top, level) = (self.sleeper(strand.thread)?.strand, strand.level + 1);
        let is_submitting = level <= top.level && !self.waits.contains_key(&strand);
        is_submitting.then_some(Strand { level, ..strand })
    }

    /// The pool's workers that are asleep in an untimed wait.
    pub(super) fn blocked_workers(&self, pool: PoolId) -> impl ExactSizeIterator<Item = ThreadId> {
        static NONE: BTreeSet<ThreadId> = BTreeSet::new();
        self.workers.get(&pool).unwrap_or(&NONE).iter().copied()
    }

    /// Whether the sleeper is inside a task that was run during a wait for room.
    pub(super) fn is_making_room(&self, sleeper: Sleeper) -> bool {
        let bottom = Strand {
            level: 0,
            ..sleeper.strand
        };
        let mut below = self.waits.range(bottom..sleeper.strand);
        below.any(|(_, wait)| matches!(wait.need, Need::Room { .. }))
    }

    /// Wakes a sleeper, to act or only to look again. From now on it counts as able to move.
    pub(super) fn wake_to(&mut self, thread: ThreadId, action: Option<Action>) {
        if let Some(sleeper) = self.mark_awake(thread) {
            self.actions.extend(action.map(|action| (thread, action)));
            if thread != ThreadId::current() {
                // This waker is a parker, and no user code.
                self.waits[&sleeper.strand].waker.wake_by_ref();
            }
        }
    }

    fn mark_awake(&mut self, thread: ThreadId) -> Option<Sleeper> {
        let sleeper = self.asleep.remove(&thread)?;
        if let Some(pool) = sleeper.pool
            && let Some(workers) = self.workers.get_mut(&pool)
            && workers.remove(&thread)
            && workers.is_empty()
        {
            self.workers.remove(&pool);
        }
        Some(sleeper)
    }
}

impl Entered {
    /// Whether the look has found something for this thread to do, so that it must not sleep.
    pub(super) fn has_action(&self) -> bool {
        self.has_action
    }

    /// Ends the sleep. The wait stays listed, since its tasks still wait for what it needs.
    pub(super) fn awaken(&self) -> Option<Action> {
        let (mut table, thread) = (Table::lock(), self.sleeper.strand.thread);
        table.mark_awake(thread);
        table.actions.remove(&thread)
    }

    pub(super) fn leave(self) -> Wait {
        let wait = Table::lock().waits.remove(&self.sleeper.strand);
        drop_contained(self.kept);
        let mut wait = wait.expect("only its own thread removes a wait");
        wait.hosted = None;
        wait
    }
}

/// Has the pool's blocked workers look at the graph again, if all of them are blocked. Call it
/// after a change that may leave them waiting for each other, and that no blocking thread makes.
pub fn announce(pool: PoolId) {
    let Some(owner) = pool.owner() else { return };
    let mut table = Table::lock();
    let mut blocked = table.blocked_workers(pool);
    // Each of them is needed for a task of this pool, so a look from any one finds the cycle.
    let first = (blocked.len() >= owner.workers()).then(|| blocked.next());
    drop(blocked);
    if let Some(Some(thread)) = first {
        table.wake_to(thread, None);
    }
    drop(table);
    drop_contained(owner);
}
