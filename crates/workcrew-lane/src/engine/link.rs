//! What a lane hears from its tasks.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use workcrew_core::Outcome;
use workcrew_sync::__private::Clock;
use workcrew_sync::{Deadline, contain, now, thread};
use workcrew_task::__private::{
    Blocker, Ending, Finished, Handover, Link, Need, Task, block, is_nested, nest,
};

use super::{Engine, Guard};
use crate::state::{Id, Key, Stage};

impl<K: Key> Engine<K> {
    #[inline]
    fn lock_entry(&self, key: u64) -> (Guard<'_, K>, Id) {
        (
            self.lock((key >> 32) as usize),
            Id::from_bits(key & u64::from(u32::MAX)),
        )
    }

    /// As `lock_entry`, for a task that may have ended since, and whose id may be another's now.
    fn lock_if_there(&self, key: u64, task: &Task) -> Option<(Guard<'_, K>, Id)> {
        let (state, id) = self.lock_entry(key);
        state
            .entries
            .get(id)
            .filter(|entry| entry.task() == Some(task))?;
        Some((state, id))
    }
}

impl<K: Key> Link for Engine<K> {
    fn is_holder(&self) -> bool {
        true
    }

    fn lane(&self) -> Option<&str> {
        self.options.name.as_deref()
    }

    fn has_limit(&self) -> bool {
        self.limit.load(Relaxed) != usize::MAX
    }

    fn started(&self, key: u64, _: &Task) {
        let (thread, is_nested) = (thread::current(), is_nested(self));
        self.meter.queue_changed(-1);
        self.meter.active_changed((!is_nested).into());
        let (mut state, id) = self.lock_entry(key);
        let queue = state.entries[id].queue;
        // A task that was taken back on its way here can start elsewhere, and is then only counted.
        if state.entries[id].stage != Stage::Released {
            return;
        }
        while let Some(deadline) = state.delay_of_start(queue) {
            drop(state);
            _ = block(Need::Outside, deadline, |_| None::<()>);
            state = self.lock_entry(key).0;
        }
        let ready_at = state.entries[id].ready_at();
        let run = state.start(id, thread);
        let is_timed = self.meter.is_on() || self.options.on_stall.is_some();
        let since = (is_timed || self.pool.is_none()).then(now);
        (run.since, run.is_nested) = (since, is_nested);
        run.stall_alarm = self.watch_for_stall();
        match state.limits.rate {
            // The tasks behind this one now know when the period ends.
            Some(_) => self.unlock(state, queue),
            None => drop(state),
        }
        if let Some((started, ready_at)) = since.zip(ready_at) {
            self.meter
                .started(started.saturating_duration_since(ready_at));
        }
    }

    fn returned(&self, key: u64, ending: Ending) {
        if self.meter.is_on() {
            let (state, id) = self.lock_entry(key);
            let since = state.run_of(id).and_then(|run| run.since);
            drop(state);
            since.inspect(|&since| self.meter.ended(now() - since, Outcome::of(ending)));
        }
        self.meter.active_changed(-i64::from(!is_nested(self)));
    }

    fn finish(&self, key: u64, finished: Finished, publish: &mut dyn FnMut()) -> Handover {
        let mut handover = Handover::default();
        let (mut state, id) = self.lock_entry(key);
        let entry = state.remove(id);
        state.count(finished.ending);
        state.settling += usize::from(finished.has_callbacks);
        let is_on_own_pool = self.pool.is_some() && finished.run_by == self.pool;
        // One permit has come free, and this worker takes its task straight to the pool. Should
        // another worker overtake it with the next, the two run side by side anyway.
        let is_direct = is_on_own_pool && self.depth == 1;
        let mut next_queue = None;
        if is_direct && let Some((job, queue)) = state.release_next(entry.queue) {
            handover.next = Some(job);
            next_queue = Some(queue).filter(|&queue| queue != entry.queue);
        }
        let mut has_spare_hold = entry.is_held && state.held == 0;
        if has_spare_hold && is_on_own_pool {
            has_spare_hold = false;
            self.parent.release_hold_while_busy();
        }
        publish();
        next_queue.inspect(|&queue| state.refresh(queue, || self.capacity()));
        let (shard, queue) = (state.shard, entry.queue);
        let must_advance = !is_direct && state.has_waiting();
        let callouts = self.conclude(state, queue);
        if must_advance || has_spare_hold || !callouts.is_empty() {
            let this = self.shared();
            handover.later.push(Box::new(move || {
                this.call_out(callouts);
                if must_advance {
                    this.advance(this.lock(shard), queue);
                }
                if has_spare_hold {
                    this.parent.release_hold();
                }
            }));
        }
        handover
    }

    fn ended(&self, key: u64, _: &Task, ending: Ending) {
        let (mut state, id) = self.lock_entry(key);
        let entry = state.remove(id);
        state.count(ending);
        state.settling += 1;
        let has_spare_hold = entry.is_held && state.held == 0;
        if self.pool.is_some() {
            self.advance(state, entry.queue);
        } else {
            // The parent may run the next task here, so that is left until this one has settled.
            state.postponed.push(entry.queue);
            self.unlock(state, entry.queue);
        }

        if has_spare_hold {
            self.parent.release_hold();
        }
        self.meter.queue_changed(-1);
    }

    fn settled(&self, key: u64) {
        let (mut state, _) = self.lock_entry(key);
        state.settling -= 1;
        let (shard, postponed) = (state.shard, std::mem::take(&mut state.postponed));
        self.call_out(self.conclude_unchanged(state));
        for queue in postponed {
            let this = self.shared();
            nest(move || this.advance(this.lock(shard), queue));
        }
    }

    fn blocker(&self, key: u64, task: &Task) -> Option<Blocker> {
        let (state, id) = self.lock_if_there(key, task)?;
        let entry = &state.entries[id];
        Some(match entry.stage {
            Stage::Waiting => state.blocker(entry.queue),
            // Its lender, if it has one, must look again when it is due.
            Stage::Delayed => match self.clock {
                Clock::System => Blocker::Outside(
                    (state.due(entry).filter(|due| !due.has_passed())).unwrap_or(Deadline::NEVER),
                ),
                _ => Blocker::NONE,
            },
            _ => Blocker::NONE,
        })
    }

    fn leads_to_pool(&self, key: u64, task: &Task) -> Option<bool> {
        let (state, id) = self.lock_if_there(key, task)?;
        let is_on_its_way = !matches!(state.entries[id].stage, Stage::Delayed | Stage::Loose);
        Some(is_on_its_way && self.pool.is_some())
    }

    fn borrow(
        self: Arc<Self>,
        key: u64,
        task: &Task,
        lender: Option<&Task>,
    ) -> Option<Box<dyn FnOnce() + Send>> {
        let (mut state, id) = self.lock_if_there(key, task)?;
        let (shard, queue) = (state.shard, state.entries[id].queue);
        let job =
            (state.entries[id].stage == Stage::Waiting).then(|| state.borrow(id, lender))??;
        drop(state);
        Some(Box::new(move || {
            self.advance(self.lock(shard), queue);
            match self.parent.children() {
                Some(_) => self.deliver(job),
                // A foreign executor may have no thread for it but the lender's.
                None => _ = contain(|| job.run()),
            }
        }))
    }
}
