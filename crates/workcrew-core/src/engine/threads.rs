//! OS threads, and termination.
//!
//! The open pool, each thread, and each submitter that is starting one has a [`ThreadHold`]. Whoever lets
//! go of the last runs `on_terminated`.
//!
//! A thread cannot join itself, so one that exits joins those that have returned before it, and leaves its own handle
//! for the next, or for `await_termination`. Few handles are ever kept, and all are joined.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use workcrew_sync::__private::{Event, Ticket, Waiters};
use workcrew_sync::thread::{self, JoinHandle, ThreadId};
use workcrew_sync::{Condvar, Deadline, Mutex, contain, drop_contained, has_returned};

use workcrew_task::__private::{Need, Stack, block};

use crate::config::{CommonOptions, Factory, Work};

/// How long a timed wait gives a factory's thread to return after its work, whatever the time-out.
const EXIT_GRACE: Duration = Duration::from_millis(50);
/// How often it looks, since nothing announces that a thread has returned.
const EXIT_POLL: Duration = Duration::from_millis(1);

pub(super) struct Threads {
    /// A thread's name, up to its number.
    prefix: String,
    pub(super) stack: Stack,
    factory: Option<Factory>,
    state: Mutex<State>,
    changed: Condvar,
    pub(super) terminated: Arc<Event>,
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
    /// A factory's threads, which may run code of its own before their work.
    from_factory: HashSet<ThreadId>,
    on_terminated: Option<Work>,
    /// Those who wait for termination, and must stop if they turn out to be a factory's thread.
    waiters: Waiters,
}

impl State {
    fn is_waiting_for_this_thread(&self) -> bool {
        let is_listed = |me| self.calling_out.contains(&me) || self.from_factory.contains(&me);
        is_listed(thread::current().id())
    }

    fn take_returned(&mut self) -> Vec<JoinHandle<()>> {
        self.exited
            .extract_if(.., |thread| has_returned(thread))
            .collect()
    }
}

impl Threads {
    pub(super) fn new(pool_name: &str, options: CommonOptions) -> Arc<Self> {
        let infix = if options.name.is_some() {
            ""
        } else {
            "-thread"
        };
        Arc::new(Self {
            prefix: format!("{pool_name}{infix}-"),
            stack: match options.factory {
                Some(_) => Stack::new(options.stack_size).through_factory(),
                None => Stack::new(options.stack_size),
            },
            factory: options.factory,
            state: Mutex::new(State {
                holds: 1,
                on_terminated: options.on_terminated,
                ..State::default()
            }),
            changed: Condvar::default(),
            terminated: Arc::default(),
        })
    }

    /// Puts off termination. The pool must be open, or the caller must have a hold already.
    pub(super) fn hold(self: &Arc<Self>) -> ThreadHold {
        self.state.lock().holds += 1;
        ThreadHold(self.clone())
    }

    /// Lets go of the open pool's own hold. Call it once.
    pub(super) fn close(self: &Arc<Self>) {
        drop(ThreadHold(self.clone()));
    }

    /// Whether termination is waiting for this thread, other than as a worker.
    pub(super) fn is_waiting_for_this_thread(&self) -> bool {
        self.state.lock().is_waiting_for_this_thread()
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

        self.terminated.set();
    }

    /// Waits until the deadline for termination and for the threads to return, and then for as long
    /// as their thread-local destructors take.
    pub(super) fn await_exit(&self, need: Need, mut deadline: Deadline) -> bool {
        let (terminated, ticket) = (self.terminated.clone().listen(), Ticket::issue());
        let has_terminated = block(need, deadline, |waker| {
            if terminated.is_set_or_wake(waker) {
                return Some(true);
            }
            let mut state = self.state.lock();
            state.waiters.insert(ticket, waker.clone());
            // A factory's thread is listed only once the factory has returned.
            state.is_waiting_for_this_thread().then_some(false)
        });
        let mut state = self.state.lock();
        state.waiters.remove(ticket);
        if has_terminated != Ok(true) {
            return false;
        }
        // Only a factory's threads run code after their work that might take long.
        deadline = match self.factory {
            Some(_) => deadline.max(Deadline::after(EXIT_GRACE)),
            None => Deadline::NEVER,
        };
        let me = thread::current().id();
        if state.exited.iter().any(|thread| thread.thread().id() == me) {
            return false;
        }
        while !state.exited.is_empty() || state.joining > 0 {
            let exited = match deadline {
                Deadline::NEVER => std::mem::take(&mut state.exited),
                _ => state.take_returned(),
            };
            if !exited.is_empty() {
                state.joining += 1;
                drop(state);
                join_all(exited);
                state = self.state.lock();
                state.joining -= 1;
                self.changed.notify_all();
            } else if deadline.has_passed() {
                return false;
            } else if state.exited.is_empty() {
                state = self.changed.wait(state, deadline);
            } else {
                state = self.changed.wait(state, Deadline::after(EXIT_POLL));
            }
        }
        true
    }
}

fn join_all(threads: Vec<JoinHandle<()>>) {
    for thread in threads {
        // An error is a panic in a factory's own code around the work.
        drop_contained(thread.join());
    }
}

/// Keeps the pool from terminating.
pub(super) struct ThreadHold(Arc<Threads>);

impl ThreadHold {
    /// Has the factory start a thread for `work`. The work may be dropped unrun, here or there.
    pub(super) fn spawn(
        &self,
        stack: Stack,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let threads = &self.0;
        let number = {
            let mut state = threads.state.lock();
            state.numbered += 1;
            state.numbered
        };
        let builder = thread::Builder::new().name(format!("{}{number}", threads.prefix));
        let builder = builder.stack_size(stack.size());
        let record = Arc::new(Record {
            threads: threads.clone(),
            handle: Mutex::new(None),
        });
        let main = Main {
            work,
            _record: record.clone(),
            hold: threads.hold(),
        };
        let work: Work = Box::new(move || {
            stack.adopt_this_thread();
            main.run();
        });
        let spawned = threads.call_out(|| match &threads.factory {
            Some(factory) => factory(builder, work),
            None => builder.spawn(work),
        });
        let handle =
            spawned.unwrap_or_else(|| Err(io::Error::other("the thread factory panicked")))?;
        if threads.factory.is_some() {
            let mut state = threads.state.lock();
            state.from_factory.insert(handle.thread().id());
            // These wakers are parkers, and no user code.
            state.waiters.take_all().for_each(std::task::Waker::wake);
        }
        *record.handle.lock() = Some(handle);
        Ok(())
    }
}

impl Drop for ThreadHold {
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
struct Main<W> {
    work: W,
    _record: Arc<Record>,
    hold: ThreadHold,
}

impl<W: FnOnce()> Main<W> {
    fn run(self) {
        contain(self.work);
        let earlier = self.hold.0.state.lock().take_returned();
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
        if let Some(handle) = self.handle.lock().take() {
            let mut state = self.threads.state.lock();
            state.from_factory.remove(&handle.thread().id());
            state.exited.push(handle);
        }
    }
}
