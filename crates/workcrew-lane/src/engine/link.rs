//! What a lane hears from its tasks.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use workcrew_core::Outcome;
use workcrew_sync::__private::Clock;
use workcrew_sync::{Deadline, contain, now, thread};
use workcrew_task::__private::{
    Blocker, Ending, Finished, Handover, Link, Need, Strand, Task, block, is_nested, nest,
};

use workcrew_task::Job;

use super::{Guard, Shard};
use crate::state::{Key, Stage, TaskId};

impl<K: Key> Shard<K> {
    /// The entry of a task that may have ended since, and whose id may be another's now.
    fn lock_if_there(&self, key: u64, task: &Task) -> Option<(Guard<'_, K>, TaskId)> {
        let (state, id) = (self.lock(), TaskId::from_bits(key));
        (state.get(id)?.task() == Some(task)).then_some((state, id))
    }

    /// The start of a task that counts against a rate, or that the lane must time itself.
    #[inline(never)]
    fn start_timed<'a>(&'a self, mut state: Guard<'a, K>, id: TaskId, task: &Task) {
        let (engine, queue) = (&*self.engine, id.queue);
        while state[id].stage == Stage::Released
            && let Some(deadline) = state.delay_of_start(queue)
        {
            drop(state);
            _ = block(Need::Outside, deadline, |_| None::<()>);
            state = self.lock();
        }
        let mut waited = None;
        if state.start_task(id, task, Strand::current()) && engine.times(task.run_by()) {
            let (rare, now) = (state[id].rare_mut(), now());
            waited = (rare.since.replace(now)).map(|ready| now.saturating_duration_since(ready));
            rare.thread = Some(thread::current());
            rare.stall_alarm = engine.watch_for_stall();
        }
        // The tasks behind this one now know when the period ends.
        state.unlock(queue);
        waited.inspect(|&time| engine.meter.started(time));
    }
}

impl<K: Key> Link for Shard<K> {
    fn is_holder(&self) -> bool {
        true
    }

    fn executor(&self) -> *const () {
        Arc::as_ptr(&self.engine).cast()
    }

    fn lane(&self) -> Option<&str> {
        self.engine.options.name.as_deref()
    }

    fn has_limit(&self) -> bool {
        self.engine.limit.load(Relaxed) != usize::MAX
    }

    /// A task that was taken back on its way here can start elsewhere, and is then only counted.
    fn started(&self, key: u64, task: &Task) {
        let (engine, id) = (&*self.engine, TaskId::from_bits(key));
        if engine.is_metered {
            engine.meter.queue_changed(-1);
            engine.meter.active_changed((!is_nested(engine)).into());
        }
        let mut state = self.lock();
        match state.limits.rate.is_some() || engine.times(task.run_by()) {
            true => self.start_timed(state, id, task),
            false => _ = state.start_task(id, task, Strand::current()),
        }
    }

    fn start(&self, key: u64) -> Option<Job> {
        let (engine, strand, mut state) = (&*self.engine, Strand::current(), self.lock());
        let (id, stays_bare) = (TaskId::from_bits(key), !engine.times(engine.pool));
        let Some(closure) = stays_bare
            .then(|| state.start_closure(id, strand))
            .flatten()
        else {
            drop(state);
            return self.take(key);
        };
        drop(state);
        if engine.is_metered {
            engine.meter.queue_changed(-1);
            engine.meter.active_changed(1);
        }
        Some(closure)
    }

    fn take(&self, key: u64) -> Option<Job> {
        let (id, mut state) = (TaskId::from_bits(key), self.lock());
        // Its task is bound to the pool from the start, so that the pool hears of a cancel.
        state.has_job_for_stub(id).then(|| state.task_of(id))?;
        state.take_job(id)
    }

    fn is_void(&self, key: u64) -> bool {
        (self.try_lock()).is_some_and(|state| !state.has_job_for_stub(TaskId::from_bits(key)))
    }

    fn stand_in(&self, key: u64) -> Option<Task> {
        self.lock().task_of(TaskId::from_bits(key))
    }

    fn returned(&self, key: u64, ending: Ending) {
        let engine = &*self.engine;
        if engine.meter.is_on() {
            let since = self.lock()[TaskId::from_bits(key)].since();
            since.inspect(|&since| engine.meter.ended(now() - since, Outcome::of(ending)));
        }
        if engine.is_metered {
            engine.meter.active_changed(-i64::from(!is_nested(engine)));
        }
    }

    fn finish(
        &self,
        key: u64,
        finished: Finished,
        handover: &mut Handover,
        publish: &mut dyn FnMut(&mut Handover),
    ) {
        let (engine, id, mut state) = (&*self.engine, TaskId::from_bits(key), self.lock());
        let queue = id.queue;
        match finished.has_callbacks {
            true => state.end(id, finished.ending),
            false => state.finish(id, finished.ending),
        }
        let is_on_own_pool = engine.pool.is_some() && finished.run_by == engine.pool;
        let mut has_spare_hold = state.take_spare_hold();
        if has_spare_hold && is_on_own_pool {
            has_spare_hold = false;
            engine.parent.release_hold_while_busy();
        }
        publish(handover);
        // One permit has come free, and this worker takes its task straight to the pool. Should
        // another worker overtake it with the next, the two run side by side anyway.
        let is_direct = is_on_own_pool && engine.depth == 1;
        if is_direct && let Some(next) = state.release_next(queue) {
            if engine.parent.reserve() {
                handover.push(state.job_for_reserved_place(next));
            } else {
                let (this, job) = (self.shared(), state.job_of(next));
                handover.later(move || this.deliver(job));
            }
            if next.id.queue != queue {
                state.refresh(next.id.queue);
            }
        }
        let must_advance = !is_direct && state.counts.kept > 0;
        let callouts = state.conclude(queue);
        if must_advance || has_spare_hold || !callouts.is_empty() {
            let this = self.shared();
            handover.later(move || {
                callouts.run(&this.engine);
                if must_advance {
                    this.lock().advance(queue);
                }
                if has_spare_hold {
                    this.engine.parent.release_hold();
                }
            });
        }
    }

    fn ended(&self, key: u64, _: &Task, ending: Ending) {
        let (engine, mut state) = (&*self.engine, self.lock());
        let id = TaskId::from_bits(key);
        state.end(id, ending);
        let has_spare_hold = state.take_spare_hold();
        match engine.pool {
            Some(_) => state.advance(id.queue),
            // The parent may run the next task here, so that is left until this one has settled.
            None => state.unlock(id.queue),
        }
        if has_spare_hold {
            engine.parent.release_hold();
        }
        engine.meter.queue_changed(-1);
    }

    fn settled(&self, key: u64) {
        let mut state = self.lock();
        let id = TaskId::from_bits(key);
        state.remove(id);
        let must_advance = self.engine.pool.is_none() && state.counts.kept > 0;
        state.unlock(id.queue);
        if must_advance {
            let this = self.shared();
            nest(move || this.lock().advance(id.queue));
        }
    }

    fn blocker(&self, key: u64, task: &Task) -> Option<Blocker> {
        let (mut state, id) = self.lock_if_there(key, task)?;
        let (entry, queue) = (&state[id], id.queue);
        Some(match (entry.stage, &self.engine.clock) {
            (Stage::Waiting, _) => state.blocker(queue),
            // Its lender, if it has one, must look again when it is due.
            (Stage::Delayed, Clock::System) => Blocker::Outside(
                (state.due(entry).filter(|due| !due.has_passed())).unwrap_or(Deadline::NEVER),
            ),
            _ => Blocker::NONE,
        })
    }

    fn leads_to_pool(&self, key: u64, task: &Task) -> Option<bool> {
        let (state, id) = self.lock_if_there(key, task)?;
        let is_on_its_way = !matches!(state[id].stage, Stage::Delayed | Stage::Loose);
        Some(is_on_its_way && self.engine.pool.is_some())
    }

    fn borrow(
        self: Arc<Self>,
        key: u64,
        task: &Task,
        lender: Option<&Task>,
    ) -> Option<Box<dyn FnOnce() + Send>> {
        let (mut state, id) = self.lock_if_there(key, task)?;
        let (stage, queue) = (state[id].stage, id.queue);
        let job = (stage == Stage::Waiting).then(|| state.borrow(id, lender))??;
        drop(state);
        Some(Box::new(move || {
            self.lock().advance(queue);
            match self.engine.parent.children() {
                Some(_) => self.deliver(job),
                // A foreign executor may have no thread for it but the lender's.
                None => _ = contain(|| job.run()),
            }
        }))
    }
}
