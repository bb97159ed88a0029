//! OS threads, and termination.
//!
//! The open pool, each thread, and each submitter that is starting one has a [`Hold`]. Whoever lets
//! go of the last runs `on_terminated`.
//!
//! A thread cannot join itself, so one that exits joins those before it, and leaves its own handle
//! for the next, or for `await_termination`. Few handles are ever kept, and all are joined.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{fmt, io};

use workcrew_sync::thread::{self, JoinHandle, ThreadId};
use workcrew_sync::{Condvar, Deadline, Mutex, contain, discard};

use crate::config::{CrewOptions, Factory, Work};

pub(super) struct Threads {
    /// A thread's name, up to its number.
    prefix: String,
    stack_size: Option<usize>,
    factory: Option<Factory>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    holds: usize,
    numbered: u64,
    exited: Vec<JoinHandle<()>>,
    /// Callers of `await_exit` that have taken handles and not yet joined them.
    joining: usize,
    /// Threads inside the factory or `on_terminated`, which termination is waiting for.
    calling_out: Vec<ThreadId>,
    on_terminated: Option<Work>,
    terminated: bool,
    wakers: BTreeMap<u64, Waker>,
    wakers_issued: u64,
}

impl Threads {
    pub(super) fn new(pool_name: &str, options: CrewOptions) -> Arc<Self> {
        let infix = if options.name.is_some() {
            ""
        } else {
            "-thread"
        };
        Arc::new(Self {
            prefix: format!("{pool_name}{infix}-"),
            stack_size: options.stack_size,
            factory: options.factory,
            state: Mutex::new(State {
                holds: 1,
                on_terminated: options.on_terminated,
                ..State::default()
            }),
            changed: Condvar::default(),
        })
    }

    /// Puts off termination. The pool must be open, or the caller must have a hold already.
    pub(super) fn hold(self: &Arc<Self>) -> Hold {
        self.state.lock().holds += 1;
        Hold(self.clone())
    }

    /// Lets go of the open pool's own hold. Call it once.
    pub(super) fn close(self: &Arc<Self>) {
        drop(Hold(self.clone()));
    }

    pub(super) fn is_terminated(&self) -> bool {
        self.state.lock().terminated
    }

    pub(super) fn is_calling_out(&self) -> bool {
        let state = self.state.lock();
        !state.calling_out.is_empty() && state.calling_out.contains(&thread::current().id())
    }

    fn call_out<R>(&self, user_code: impl FnOnce() -> R) -> Option<R> {
        let me = thread::current().id();
        self.state.lock().calling_out.push(me);
        let result = contain(user_code);
        let mut state = self.state.lock();
        if let Some(place) = state.calling_out.iter().position(|&other| other == me) {
            state.calling_out.swap_remove(place);
        }
        result
    }

    fn terminate(&self) {
        let hook = self.state.lock().on_terminated.take();
        if let Some(hook) = hook {
            self.call_out(hook);
        }
        let mut state = self.state.lock();
        state.terminated = true;
        let wakers = std::mem::take(&mut state.wakers);
        drop(state);
        self.changed.notify_all();
        for waker in wakers.into_values() {
            contain(|| waker.wake());
        }
    }

    /// Waits until the deadline for termination, and then for as long as the threads take to exit.
    pub(super) fn await_exit(&self, deadline: Deadline) -> bool {
        let mut state = self.state.lock();
        while !state.terminated {
            if deadline.has_passed() {
                return false;
            }
            state = self.changed.wait(state, deadline);
        }
        let exited = std::mem::take(&mut state.exited);
        if !exited.is_empty() {
            state.joining += 1;
            drop(state);
            join_all(exited);
            state = self.state.lock();
            state.joining -= 1;
            self.changed.notify_all();
        }
        while state.joining > 0 {
            state = self.changed.wait(state, Deadline::NEVER);
        }
        true
    }
}

fn join_all(threads: Vec<JoinHandle<()>>) {
    for thread in threads {
        // An error is a panic in a factory's own code around the work.
        discard(thread.join());
    }
}

/// Keeps the pool from terminating.
pub(super) struct Hold(Arc<Threads>);

impl Hold {
    /// Has the factory start a thread for `work`. The work may be dropped unrun, here or there.
    pub(super) fn spawn(&self, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let threads = &self.0;
        let number = {
            let mut state = threads.state.lock();
            state.numbered += 1;
            state.numbered
        };
        let mut builder = thread::Builder::new().name(format!("{}{number}", threads.prefix));
        if let Some(bytes) = threads.stack_size {
            builder = builder.stack_size(bytes);
        }
        let record = Arc::new(Record {
            threads: threads.clone(),
            handle: Mutex::new(None),
        });
        let life = Life {
            work,
            _record: record.clone(),
            hold: threads.hold(),
        };
        let work: Work = Box::new(move || life.run());
        let spawned = threads.call_out(|| match &threads.factory {
            Some(factory) => factory(builder, work),
            None => builder.spawn(work),
        });
        let handle =
            spawned.unwrap_or_else(|| Err(io::Error::other("the thread factory panicked")))?;
        *record.handle.lock() = Some(handle);
        Ok(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.holds -= 1;
        if state.holds == 0 {
            drop(state);
            self.0.terminate();
        }
    }
}

/// What a thread owns. The fields are dropped in this order, whether or not it ran.
struct Life<W> {
    work: W,
    _record: Arc<Record>,
    hold: Hold,
}

impl<W: FnOnce()> Life<W> {
    fn run(self) {
        contain(self.work);
        let earlier = std::mem::take(&mut self.hold.0.state.lock().exited);
        join_all(earlier);
    }
}

/// A thread's handle, shared by the thread and its starter, since either may finish first. The
/// second to let go, which still has its hold, files the handle for joining.
struct Record {
    threads: Arc<Threads>,
    handle: Mutex<Option<JoinHandle<()>>>,
}

impl Drop for Record {
    fn drop(&mut self) {
        let handle = self.handle.lock().take();
        self.threads.state.lock().exited.extend(handle);
    }
}

/// Resolves when an executor has terminated. It does not shut the executor down, or keep it open.
#[must_use = "futures do nothing unless awaited"]
pub struct Terminated {
    threads: Arc<Threads>,
    key: Option<u64>,
}

impl Terminated {
    pub(super) fn new(threads: Arc<Threads>) -> Self {
        Self { threads, key: None }
    }
}

impl Future for Terminated {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self { threads, key } = self.get_mut();
        // Wakers are user code, so they are cloned and dropped outside the lock.
        let waker = context.waker().clone();
        let mut state = threads.state.lock();
        if state.terminated {
            return Poll::Ready(());
        }
        state.wakers_issued += 1;
        let key = *key.get_or_insert(state.wakers_issued);
        let replaced = state.wakers.insert(key, waker);
        drop(state);
        discard(replaced);
        Poll::Pending
    }
}

impl Drop for Terminated {
    fn drop(&mut self) {
        let waker = self
            .key
            .and_then(|key| self.threads.state.lock().wakers.remove(&key));
        discard(waker);
    }
}

impl fmt::Debug for Terminated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Terminated").finish_non_exhaustive()
    }
}
