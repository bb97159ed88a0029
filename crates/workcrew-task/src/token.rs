//! Asking a running task to stop.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use workcrew_sync::atomic::{AtomicBool, Ordering};
use workcrew_sync::{Condvar, Deadline, Mutex, MutexGuard, contain, discard};

use crate::owner::OwnerId;
use crate::{TaskError, frame};

type Callback = Box<dyn FnOnce() + Send>;

/// A request to stop, which running code may check, sleep on or be called back by.
///
/// A task's token is signalled by [`TaskHandle::cancel`](crate::TaskHandle::cancel) and by
/// [`shutdown_now`](crate::ExecutorService::shutdown_now). Clones share one state.
///
/// ```
/// use std::time::Duration;
/// # use workcrew_task::{CancelToken, TaskError};
///
/// fn poll_until_cancelled() -> Result<(), TaskError> {
///     let token = CancelToken::current();
///     loop {
///         // ... one round of work ...
///         # token.cancel();
///         token.sleep(Duration::from_secs(5))?;
///     }
/// }
/// # assert!(poll_until_cancelled().is_err());
/// ```
#[derive(Clone, Default)]
#[doc(alias = "interrupt")]
pub struct CancelToken(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// Set under the lock. Releases, so that whoever sees it sees what led up to it.
    cancelled: AtomicBool,
    callbacks: Mutex<Callbacks>,
    changed: Condvar,
}

#[derive(Default)]
struct Callbacks {
    waiting: Vec<Callback>,
    /// Threads that are running callbacks now.
    firing: usize,
    /// The pool whose worker will wait for them.
    pool: Option<OwnerId>,
    /// For the last of them to run, before it counts as finished.
    afterwards: Option<Callback>,
    /// The task's thread is free, so callbacks that start from now on hold up nobody.
    released: bool,
}

impl CancelToken {
    /// A token that belongs to no task.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn for_task_on(pool: Option<OwnerId>) -> Self {
        let callbacks = Callbacks {
            pool,
            ..Callbacks::default()
        };
        Self(Arc::new(Shared {
            callbacks: Mutex::new(callbacks),
            ..Shared::default()
        }))
    }

    /// The token of the task running on this thread. Outside a task, a new token.
    pub fn current() -> Self {
        frame::current_token().unwrap_or_default()
    }

    /// Signals the token, and runs its callbacks on this thread. Later calls do nothing.
    pub fn cancel(&self) {
        let mut callbacks = self.0.callbacks.lock();
        self.0.cancelled.store(true, Ordering::Release);
        self.0.changed.notify_all();
        let waiting = std::mem::take(&mut callbacks.waiting);
        self.fire(callbacks, waiting);
    }

    /// Whether the token has been signalled.
    #[doc(alias = "isInterrupted")]
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::Acquire)
    }

    /// Sleeps for `duration`, or until the token is signalled.
    ///
    /// # Errors
    /// [`TaskError::Cancelled`] if the token is signalled before or during the sleep.
    pub fn sleep(&self, duration: Duration) -> Result<(), TaskError> {
        let deadline = Deadline::after(duration);
        let mut callbacks = self.0.callbacks.lock();
        while !self.is_cancelled() {
            if deadline.has_passed() {
                return Ok(());
            }
            callbacks = self.0.changed.wait(callbacks, deadline);
        }
        Err(TaskError::Cancelled)
    }

    /// Runs `callback` when the token is signalled, or at once if it has been. Use it to break a
    /// blocking call, for example by closing its socket. A callback cannot be withdrawn, so a long
    /// task should register one that finds its current socket, and not one for each.
    ///
    /// When the token's task ends, callbacks that have not fired are dropped, and its thread waits
    /// for those still running before it starts another task. So a callback counts as part of its
    /// task: closing the pool from it does not wait, and any other task that it waits for needs
    /// another thread. A panic in a callback is contained.
    pub fn on_cancel(&self, callback: impl FnOnce() + Send + 'static) {
        let callback = Box::new(callback);
        let mut callbacks = self.0.callbacks.lock();
        if self.is_cancelled() {
            self.fire(callbacks, vec![callback]);
        } else {
            callbacks.waiting.push(callback);
        }
    }

    fn fire(&self, mut callbacks: MutexGuard<'_, Callbacks>, due: Vec<Callback>) {
        if due.is_empty() {
            return;
        }
        let awaited = !callbacks.released;
        callbacks.firing += usize::from(awaited);
        let pool = callbacks.pool.filter(|_| awaited);
        drop(callbacks);
        let run_all = || {
            due.into_iter().for_each(|callback| _ = contain(callback));
            if awaited {
                self.finish_firing();
            }
        };
        match pool {
            Some(pool) => pool.hold_up(run_all),
            None => run_all(),
        }
    }

    fn finish_firing(&self) {
        let mut callbacks = self.0.callbacks.lock();
        if callbacks.firing == 1
            && let Some(afterwards) = callbacks.afterwards.take()
        {
            callbacks.released = true;
            drop(callbacks);
            contain(afterwards);
            callbacks = self.0.callbacks.lock();
        }
        callbacks.firing -= 1;
        drop(callbacks);
        self.0.changed.notify_all();
    }

    pub(crate) fn after_callbacks(&self, action: Callback) {
        let mut callbacks = self.0.callbacks.lock();
        if callbacks.firing > 0 {
            callbacks.afterwards = Some(action);
        } else {
            callbacks.released = true;
            drop(callbacks);
            action();
        }
    }

    /// Drops the callbacks that have not fired. Returns whether some are running.
    pub(crate) fn disarm(&self) -> bool {
        let mut callbacks = self.0.callbacks.lock();
        let (unfired, firing) = (std::mem::take(&mut callbacks.waiting), callbacks.firing > 0);
        callbacks.released = !firing;
        drop(callbacks);
        unfired.into_iter().for_each(discard);
        firing
    }

    pub(crate) fn wait_for_callbacks(&self) {
        let mut callbacks = self.0.callbacks.lock();
        while callbacks.firing > 0 {
            callbacks = self.0.changed.wait(callbacks, Deadline::NEVER);
        }
        callbacks.released = true;
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelToken")
            .field("cancelled", &self.is_cancelled())
            .finish()
    }
}

/// The tokens of a pool's running tasks: only those that a task has asked for.
#[derive(Debug, Default)]
pub struct TokenSet(Mutex<Members>);

#[derive(Debug, Default)]
struct Members {
    tokens: BTreeMap<Membership, CancelToken>,
    issued: u64,
    cancelled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Membership(u64);

impl TokenSet {
    /// Signals every token in the set, and every one that joins later.
    pub fn cancel_all(&self) {
        let mut members = self.0.lock();
        members.cancelled = true;
        let tokens = std::mem::take(&mut members.tokens);
        drop(members);
        tokens.values().for_each(CancelToken::cancel);
    }

    /// Adds a new token, which has no callbacks yet.
    pub(crate) fn insert(&self, token: &CancelToken) -> Membership {
        let mut members = self.0.lock();
        members.issued += 1;
        let membership = Membership(members.issued);
        if members.cancelled {
            token.cancel();
        } else {
            members.tokens.insert(membership, token.clone());
        }
        membership
    }

    pub(crate) fn remove(&self, membership: Membership) {
        let _dropped_after_unlock = self.0.lock().tokens.remove(&membership);
    }
}
