//! A stage, from `then_on` until it has been submitted.
//!
//! It is a child of its target. When that shuts down, the stage takes a hold on it, and keeps the
//! hold for as long as the tasks before it are queued or running in our pools and lanes. A stage
//! that hangs on anything else could keep its target open for ever, and so is refused in the end.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use workcrew_sync::Mutex;

use crate::harness::{self, Admit, Backend, Child, ChildKey, Ending, HeldJob, Link, PoolId};
use crate::raw::{Place, Task};
use crate::wait::{Blocker, Kept};
use crate::{Executor, Job, RejectReason};

/// The stages that have taken a hold. There are some only while an executor is shutting down.
#[cfg(not(workcrew_loom))]
static HOLDING: std::sync::LazyLock<Holding> = std::sync::LazyLock::new(Mutex::default);
#[cfg(workcrew_loom)]
workcrew_sync::model_static!(static ref HOLDING: Holding = Mutex::default(););

type Holding = Mutex<Vec<Weak<Stage>>>;

pub(super) struct Stage {
    source: Task,
    /// `None` if the executor is not ours.
    target: Option<Arc<dyn Backend>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` once the stage has been submitted or has ended.
    key: Option<ChildKey>,
    has_hold: bool,
}

impl Stage {
    /// Makes `task` a stage that comes after `source`.
    pub(super) fn attach(task: &Task, source: Task, executor: &impl Executor) -> Arc<Self> {
        let stage = Arc::new(Self {
            source,
            target: executor.__backend().map(Backend::share),
            state: Mutex::default(),
        });
        if let Some(children) = stage.target.as_ref().and_then(|target| target.children()) {
            let mut state = stage.state.lock();
            state.key = Some(children.add(Arc::<Self>::downgrade(&stage)));
        }
        task.link(stage.clone(), 0);
        stage
    }

    /// Submits the job, now that the source has settled.
    pub(super) fn submit(&self, job: Job, executor: &impl Executor) {
        if !job.is_cancelled() {
            match super::compose::take_error(&self.source) {
                Some(error) => job.abandon(error),
                None => self.send(job, executor),
            }
        }
        self.detach();
    }

    fn send(&self, job: Job, executor: &impl Executor) {
        let mut sent = match self.take_held_target() {
            Some(target) => return force(job, target),
            None => harness::submit(executor, job, Admit::Stage),
        };
        // A shutdown lets the stages take their holds before it refuses anyone.
        if sent
            .as_ref()
            .is_err_and(|it| it.reason() == RejectReason::Shutdown)
            && let Some(target) = self.take_held_target()
            && let Err(rejected) = std::mem::replace(&mut sent, Ok(()))
        {
            force(rejected.into_task(), target);
        }
        sent.unwrap_or_else(harness::abandon_refused);
    }

    /// The target, if the stage had a hold on it, which the caller must release.
    fn take_held_target(&self) -> Option<&dyn Backend> {
        let had_hold = std::mem::take(&mut self.state.lock().has_hold);
        self.target.as_deref().filter(|_| had_hold)
    }

    fn release_hold(&self) {
        self.take_held_target()
            .into_iter()
            .for_each(Backend::release_hold);
    }

    fn detach(&self) {
        let key = self.state.lock().key.take();
        if let Some((key, children)) = key.zip(self.target.as_ref().and_then(|it| it.children())) {
            children.remove(key);
            self.release_hold();
        }
    }
}

impl Task {
    /// Whether this is a stage that follows a task of `pool`.
    pub fn follows_task_of(&self, pool: PoolId) -> bool {
        let is_of_pool = |task: &Task| task.state().load().owner() == Some(pool);
        matches!(self.blocker(&mut Kept::new()), Blocker::After(tasks) if tasks.iter().any(is_of_pool))
    }
}

fn force(job: Job, target: &dyn Backend) {
    let sent = workcrew_sync::contain(|| target.force_push(target.decorate(job)));
    sent.and_then(Result::err)
        .into_iter()
        .for_each(harness::abandon_refused);
    target.release_hold();
}

impl Link for Stage {
    fn ended(&self, _: u64, task: &Task, _: Ending) {
        if !task.state().load().has_started() {
            self.detach();
        }
    }

    fn blocker(&self, _: u64, _: &Task) -> Option<Blocker> {
        Some(Blocker::After(vec![self.source.clone()]))
    }

    fn leads_to_pool(&self, _: u64, _: &Task) -> Option<bool> {
        Some(self.target.as_ref().is_some_and(|it| it.pool().is_some()))
    }
}

impl Child for Stage {
    fn take_holds(self: Arc<Self>) -> bool {
        let mut state = self.state.lock();
        let is_new = state.key.is_some()
            && !state.has_hold
            && self.target.as_ref().is_some_and(|target| target.hold());
        state.has_hold |= is_new;
        drop(state);
        if is_new {
            HOLDING.lock().push(Arc::downgrade(&self));
        }
        is_new
    }

    fn stop(&self) -> Vec<Job> {
        self.release_hold();
        Vec::new()
    }

    fn tasks(&self, _: &mut Kept) -> Vec<Task> {
        Vec::from_iter(self.state.lock().has_hold.then(|| self.source.clone()))
    }
}

/// Takes the holds from the stages whose earlier tasks are not under way. Call it when that may
/// have become so, as after `shutdown_now` has handed jobs back.
pub fn release_stalled_stages() {
    let mut listed = HOLDING.lock();
    listed.retain(|stage| stage.strong_count() > 0);
    listed.shrink_to_fit();
    let stages: Vec<_> = listed.iter().filter_map(Weak::upgrade).collect();
    drop(listed);
    let mut known = Verdicts::new();
    for stage in stages {
        if !is_under_way(&stage.source, &mut known) {
            stage.release_hold();
        }
    }
}

/// Whether each task is under way, by its address. The task is kept so that the address stays its.
type Verdicts = BTreeMap<usize, (Task, bool)>;

/// Whether the task will end by the work of our pools alone. The search keeps its own stack and
/// remembers its verdicts, since a chain can be of any length and each of its stages is asked about.
fn is_under_way(root: &Task, known: &mut Verdicts) -> bool {
    let (mut stack, mut kept) = (vec![(root.clone(), None)], Kept::new());
    while let Some((task, sources)) = stack.pop() {
        let verdict = match sources {
            Some::<Vec<Task>>(sources) => sources.iter().all(|source| known[&source.address()].1),
            None if known.contains_key(&task.address()) => continue,
            None => {
                let state = task.state().load();
                let leads_to_pool = || {
                    task.links()
                        .iter()
                        .find_map(|it| it.link.leads_to_pool(it.key, &task))
                        == Some(true)
                };
                if state.is_claimed() || state.owner().is_some() {
                    state.is_claimed() || state.place() == Place::Queued
                } else if !leads_to_pool() {
                    // It may have been passed on, and lost its links, since its state was read.
                    task.state().load().is_claimed()
                } else if let Blocker::After(sources) = task.blocker(&mut kept) {
                    let unvisited = sources.iter().map(|source| (source.clone(), None));
                    let unvisited: Vec<_> = unvisited.collect();
                    stack.push((task.clone(), Some(sources)));
                    stack.extend(unvisited);
                    false
                } else {
                    true
                }
            }
        };
        known.insert(task.address(), (task, verdict));
    }
    known[&root.address()].1
}
