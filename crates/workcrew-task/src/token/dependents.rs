//! A token's state, and what depends on it: callbacks, child tokens and tasks.
//!
//! Each dependent is taken off the list when it goes, so a token that outlives them holds nothing
//! of them. A child keeps its parent alive, and not the other way round. No two tokens are ever
//! locked at once, and no user code runs under the lock.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::task::Waker;

use workcrew_sync::__private::{Ticket, Waiters};
use workcrew_sync::atomic::{AtomicU8, Ordering};
use workcrew_sync::{Deadline, Mutex, contain, drop_contained};

use crate::CancelReason;
use crate::harness::{Ending, Link, PoolId, cleanup, nest};
use crate::raw::Task;
use crate::raw::context::{Strand, ThreadId};
use crate::wait::{Awaited, Blocker, Kept, Need, block};

pub(super) type Callback = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Shared {
    /// Set once, under the lock. It releases, so that whoever sees it sees what led up to it.
    reason: AtomicU8,
    /// Whether a callback was ever added.
    had_callback: AtomicBool,
    pub(super) state: Mutex<State>,
    parent: Option<Registration>,
    /// The pool whose worker runs this token's task, and will wait for its callbacks.
    pool: Option<PoolId>,
}

/// A dependent's entry in a token.
pub(super) struct Registration {
    pub(super) token: Arc<Shared>,
    pub(super) key: u64,
}

enum Descendant {
    Token(Weak<Shared>),
    Task(Task),
}

#[derive(Default)]
pub(super) struct State {
    pub(super) callbacks: BTreeMap<u64, Callback>,
    descendants: BTreeMap<u64, Descendant>,
    keys_issued: u64,
    running: Vec<RunningCallback>,
    /// Threads that are running callbacks, for which the task's worker waits.
    pub(super) firing: usize,
    /// For the last of them to run, before it counts as finished.
    pub(super) afterwards: Option<Callback>,
    /// The task's worker is free, so callbacks that start from now on hold up nobody.
    pub(super) released: bool,
    /// The threads that sleep on the token or wait for its callbacks.
    waiters: Waiters,
}

struct RunningCallback {
    key: u64,
    strand: Strand,
}

/// The running callbacks of a token that a thread waits for.
struct Callbacks {
    token: Arc<Shared>,
    keys: RangeInclusive<u64>,
}

impl Awaited for Callbacks {
    fn blocker(&self, _: &mut Kept) -> Blocker {
        let state = self.token.state.lock();
        let first = state.running.iter().find(|it| self.keys.contains(&it.key));
        first.map_or(Blocker::NONE, |it| Blocker::Thread(it.strand))
    }

    fn describe(&self) -> String {
        "an on_cancel callback".to_owned()
    }
}

impl State {
    /// These wakers are parkers, and no user code.
    fn wake_waiters(&mut self) {
        self.waiters.take_all().for_each(Waker::wake);
    }

    fn next_key(&mut self) -> u64 {
        self.keys_issued += 1;
        self.keys_issued
    }

    fn add_descendant(&mut self, descendant: Descendant) -> u64 {
        let key = self.next_key();
        self.descendants.insert(key, descendant);
        key
    }
}

impl Shared {
    pub(super) fn for_task_on(pool: Option<PoolId>) -> Self {
        let mut shared = Self::default();
        shared.pool = pool;
        shared
    }

    #[inline]
    pub(super) fn reason(&self) -> Option<CancelReason> {
        CancelReason::from_bits(self.reason.load(Ordering::Acquire))
    }

    /// Whether the token is as good as new, given that no child or task has a reference to it.
    #[inline]
    pub(super) fn is_unused(&self) -> bool {
        self.reason().is_none() && !self.had_callback.load(Ordering::Relaxed)
    }

    pub(super) fn new_child(self: &Arc<Self>) -> Arc<Self> {
        // Held until the child is complete, so that a cancel either is seen here or finds it.
        let mut state = self.state.lock();
        Arc::new_cyclic(|this| {
            let mut child = Self::default();
            match self.reason() {
                Some(reason) => child.reason = AtomicU8::new(reason.to_bits()),
                None => {
                    let key = state.add_descendant(Descendant::Token(this.clone()));
                    let token = self.clone();
                    child.parent = Some(Registration { token, key });
                }
            }
            child
        })
    }

    /// Cancels `task` when this token is cancelled, until the task ends.
    pub(super) fn add_task(self: &Arc<Self>, task: &Task) {
        let mut state = self.state.lock();
        if let Some(reason) = self.reason() {
            drop(state);
            task.cancel(reason);
            return;
        }
        let key = state.add_descendant(Descendant::Task(task.clone()));
        drop(state);
        if !task.link(self.clone(), key) {
            self.remove_descendant(key);
        }
    }

    fn remove_descendant(&self, key: u64) {
        self.state.lock().descendants.remove(&key);
    }

    /// Runs `callback` on cancel, or now if that has come. Returns its key.
    pub(super) fn add_callback(self: &Arc<Self>, callback: Callback) -> u64 {
        let mut state = self.state.lock();
        let key = state.next_key();
        state.callbacks.insert(key, callback);
        self.had_callback.store(true, Ordering::Relaxed);
        if self.reason().is_some() {
            let firing = Firing::begin(self, &mut state, key..=key);
            drop(state);
            nest(|| firing.run());
        }
        key
    }

    /// Drops a callback that has not fired, or waits for another thread to finish it.
    pub(super) fn withdraw_callback(self: &Arc<Self>, key: u64) {
        let mut state = self.state.lock();
        let unfired = state.callbacks.remove(&key);
        let elsewhere =
            |it: &RunningCallback| it.key == key && it.strand.thread != ThreadId::current();
        let is_over = |state: &mut State| !state.running.iter().any(elsewhere);
        let must_wait = !is_over(&mut state);
        drop(state);
        if must_wait {
            self.wait(self.need_of(key..=key), Deadline::NEVER, is_over);
        }
        drop_contained(unfired);
    }

    pub(super) fn need_of(self: &Arc<Self>, keys: RangeInclusive<u64>) -> Need {
        let token = self.clone();
        Need::AnyOf(Arc::new(Callbacks { token, keys }))
    }

    /// Waits until a signal or a callback's end makes `is_over` true, and says whether one has.
    pub(super) fn wait(
        &self,
        need: Need,
        deadline: Deadline,
        is_over: impl Fn(&mut State) -> bool,
    ) -> bool {
        let ticket = Ticket::issue();
        let waited = block(need, deadline, |waker| {
            let mut state = self.state.lock();
            if is_over(&mut state) {
                return Some(());
            }
            state.waiters.insert(ticket, waker.clone());
            None
        });
        // Any other end of the wait has emptied the list.
        if waited.is_err() {
            self.state.lock().waiters.remove(ticket);
        }
        waited.is_ok()
    }

    pub(super) fn signal(self: &Arc<Self>, reason: CancelReason) -> Signal {
        // The whole tree is signalled before any user code runs, so slow code delays no child.
        let (mut tokens, mut tasks, mut firings) = (vec![self.clone()], Vec::new(), Vec::new());
        while let Some(token) = tokens.pop() {
            let mut state = token.state.lock();
            if token.reason().is_some() {
                continue;
            }
            token.reason.store(reason.to_bits(), Ordering::Release);
            state.wake_waiters();
            for descendant in std::mem::take(&mut state.descendants).into_values() {
                match descendant {
                    Descendant::Token(child) => tokens.extend(child.upgrade()),
                    Descendant::Task(task) => tasks.push(task),
                }
            }
            if !state.callbacks.is_empty() {
                let keys = 0..=state.keys_issued;
                firings.push(Firing::begin(&token, &mut state, keys));
            }
        }
        Signal {
            reason,
            tasks,
            firings,
        }
    }
}

/// What is left of a cancel once its tokens are signalled: the part that runs user code.
#[must_use]
pub(crate) struct Signal {
    reason: CancelReason,
    tasks: Vec<Task>,
    firings: Vec<Firing>,
}

impl Signal {
    /// The tasks that are still to be cancelled.
    pub(crate) fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter()
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.tasks.is_empty() && self.firings.is_empty()
    }

    pub(crate) fn finish(self) {
        if !self.is_finished() {
            nest(move || {
                Task::cancel_all(self.tasks.iter(), self.reason);
                self.firings.into_iter().for_each(Firing::run);
            });
        }
    }
}

impl Link for Shared {
    /// A worker that the signal has freed may reach a task before the canceller does.
    fn is_cancelled(&self, _: u64) -> bool {
        self.reason().is_some()
    }

    fn ended(&self, key: u64, _: &Task, _: Ending) {
        self.remove_descendant(key);
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let callbacks = std::mem::take(&mut self.state.lock().callbacks);
        let parent = self.parent.take();
        if let Some(parent) = &parent {
            parent.token.remove_descendant(parent.key);
        }
        if parent.is_some() || !callbacks.is_empty() {
            // Either may hold the last reference to the next token of a long chain.
            nest(move || {
                callbacks.into_values().for_each(drop_contained);
                drop(parent);
            });
        }
    }
}

/// One thread's duty to run some of a token's callbacks.
struct Firing {
    token: Arc<Shared>,
    keys: RangeInclusive<u64>,
    /// Whether the worker of the token's task will wait for them.
    is_awaited: bool,
}

impl Firing {
    fn begin(token: &Arc<Shared>, state: &mut State, keys: RangeInclusive<u64>) -> Self {
        let is_awaited = !state.released;
        state.firing += usize::from(is_awaited);
        Self {
            token: token.clone(),
            keys,
            is_awaited,
        }
    }

    fn run(self) {
        let pool = self.token.pool.filter(|_| self.is_awaited);
        cleanup(pool, || self.run_callbacks());
    }

    /// Takes the callbacks one at a time, so that a guard can still withdraw the later ones.
    fn run_callbacks(&self) {
        let (token, strand) = (&self.token, Strand::current());
        let mut state = token.state.lock();
        while let Some((&key, _)) = state.callbacks.range(self.keys.clone()).next() {
            let callback = state.callbacks.remove(&key);
            state.running.push(RunningCallback { key, strand });
            drop(state);
            callback.map(contain);
            state = token.state.lock();
            state.running.retain(|running| running.key != key);
            state.wake_waiters();
        }
        if !self.is_awaited {
            return;
        }
        if state.firing == 1
            && let Some(afterwards) = state.afterwards.take()
        {
            state.released = true;
            drop(state);
            contain(afterwards);
            state = token.state.lock();
        }
        state.firing -= 1;
        state.wake_waiters();
    }
}
