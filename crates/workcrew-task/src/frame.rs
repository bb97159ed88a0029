//! Which task is running on this thread.
//!
//! Each running body has a frame on the stack, and a task run inside another has its own. The
//! token is made only when the body asks for it, so other tasks pay for two thread-local writes.

use std::cell::{Cell, OnceCell};
use std::ptr;
use std::rc::Rc;

use crate::CancelToken;
use crate::cell::Task;
use crate::owner::{self, Host, OwnerId};
use crate::token::Membership;

workcrew_sync::thread_local! {
    /// Null, or a frame that `enter` keeps alive further up this thread's stack.
    static CURRENT: Cell<*const Frame> = Cell::new(ptr::null());
}

struct Frame {
    /// Borrowed for as long as `enter` runs; null for a closure with no task around it.
    task: *const Task,
    issued: OnceCell<Issued>,
}

struct Issued {
    token: CancelToken,
    pool: Option<PoolEntry>,
}

struct PoolEntry {
    host: Rc<dyn Host>,
    membership: Membership,
}

/// Puts the outer frame back, also during a panic.
struct Restore(*const Frame);

impl Drop for Restore {
    #[inline]
    fn drop(&mut self) {
        CURRENT.with(|current| current.set(self.0));
    }
}

/// How a body ended.
#[derive(Default)]
pub(crate) struct Exit<R> {
    pub(crate) result: R,
    /// The body's token, if one of its callbacks is still running on another thread.
    pub(crate) firing: Option<CancelToken>,
}

/// Runs `body` as the current task.
#[inline(always)]
pub(crate) fn enter<R>(task: Option<&Task>, body: impl FnOnce() -> R) -> Exit<R> {
    let frame = Frame {
        task: task.map_or(ptr::null(), ptr::from_ref),
        issued: OnceCell::new(),
    };
    let restore = Restore(CURRENT.with(|current| current.replace(&raw const frame)));
    let result = body();
    drop(restore);
    let firing = frame
        .issued
        .into_inner()
        .and_then(|issued| issued.revoke(task));
    Exit { result, firing }
}

pub(crate) fn current_token() -> Option<CancelToken> {
    // SAFETY: `enter` takes its frame out of `CURRENT` before the frame goes away, and this call
    // returns before the `enter` that it is inside of.
    let frame = unsafe { CURRENT.with(Cell::get).as_ref() }?;
    // SAFETY: that `enter` also borrows the task.
    let task = unsafe { frame.task.as_ref() };
    Some(frame.issued.get_or_init(|| Issued::new(task)).token.clone())
}

impl Issued {
    fn new(task: Option<&Task>) -> Self {
        let token = CancelToken::for_task_on(OwnerId::of_this_thread());
        if let Some(task) = task {
            // A canceller sets the flag and then takes this lock, so one side signals the token.
            task.contacts.lock().token = Some(token.clone());
            if task.state.load().is_signalled() {
                token.cancel();
            }
        }
        let pool = owner::host().map(|host| PoolEntry {
            membership: host.tokens().insert(&token),
            host,
        });
        Self { token, pool }
    }

    #[cold]
    fn revoke(self, task: Option<&Task>) -> Option<CancelToken> {
        if let Some(task) = task {
            task.contacts.lock().token = None;
        }
        if let Some(entry) = self.pool {
            entry.host.tokens().remove(entry.membership);
        }
        self.token.disarm().then_some(self.token)
    }
}
