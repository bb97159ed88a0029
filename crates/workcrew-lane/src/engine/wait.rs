//! Waits during which this thread runs the tasks that they need, as it does in a join.
//!
//! Each is a real join, of a promise that names those tasks to its joiner.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use workcrew_core::__private::{Managed, Service};
use workcrew_sync::__private::Event;
use workcrew_sync::{Deadline, Mutex};
use workcrew_task::__private::{Help, Link, Task, run_deferred, task_of};
use workcrew_task::{Promise, TaskHandle};

use super::Engine;
use crate::state::Key;

/// How many tasks a waiting worker is offered at a time, so that a look is cheap in a large lane.
const OFFERED: usize = 32;

impl<K: Key> Engine<K> {
    pub(crate) fn wait_idle(&self, timeout: Duration) -> bool {
        match Deadline::after(timeout) {
            Deadline::NEVER => {
                !self.is_waiting_for_this_thread()
                    && (self.is_idle() || self.wait_for(self.idle_event(), Deadline::NEVER))
            }
            _ => Managed(self.shared()).wait_idle(timeout),
        }
    }

    /// Waits for an event that needs all the lane's tasks to end, and says whether it came.
    pub(super) fn wait_for(&self, event: Arc<Event>, deadline: Deadline) -> bool {
        // A task may be waiting for a callback that this thread has put off.
        run_deferred();
        // A task that ran here could overrun the deadline.
        if deadline != Deadline::NEVER || event.is_set() {
            return event.wait(deadline);
        }
        let (promise, handle) = TaskHandle::promise();
        let waker = Waker::from(Arc::new(CompleteOnWake(Mutex::new(Some(promise)))));
        let mut listener = event.listen();
        let first_poll = Pin::new(&mut listener).poll(&mut Context::from_waker(&waker));
        if first_poll.is_pending() {
            let this = self.shared();
            join_helping(handle, move || {
                Help::Behind(this.state.lock().unstarted_tasks(OFFERED))
            });
        }
        true
    }
}

/// Waits until `task` has settled, as a join of its own handle would.
pub(super) fn join(task: Task) {
    let (promise, handle) = TaskHandle::promise();
    task.on_settled(|| promise.complete(Ok(())));
    join_helping(handle, move || Help::After(vec![task.clone()]));
}

fn join_helping(handle: TaskHandle<()>, needs: impl Fn() -> Help + Send + Sync + 'static) {
    task_of(&handle).link(Arc::new(Needs(needs)), 0);
    _ = handle.join();
}

struct Needs<F>(F);

impl<F: Fn() -> Help + Send + Sync> Link for Needs<F> {
    fn help(&self, _: u64, _: &Task) -> Help {
        self.0()
    }
}

struct CompleteOnWake(Mutex<Option<Promise<()>>>);

impl Wake for CompleteOnWake {
    fn wake(self: Arc<Self>) {
        let promise = self.0.lock().take();
        if let Some(promise) = promise {
            promise.complete(Ok(()));
        }
    }
}
