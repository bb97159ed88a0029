//! Statistics, dumps and stalls.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use workcrew_core::{Dump, RunningTask, Stats};
use workcrew_sync::__private::{Alarm, RunOn};
use workcrew_sync::{Deadline, now};

use super::Engine;
use crate::state::Key;

impl<K: Key> Engine<K> {
    /// What a dump calls the lane.
    pub(super) fn name(&self) -> &str {
        self.options.name.as_deref().unwrap_or("a lane")
    }

    pub(super) fn statistics(&self) -> Stats {
        let mut sum = Stats::default();
        for state in self.lock_each() {
            let (counts, active) = (&state.counts, state.runs.len());
            sum.active += active;
            sum.queued += state.entries.len() - active;
            sum.waiting_submitters += state.waiting_submitters;
            sum.rejected += counts.rejected;
            sum.completed += counts.completed;
            sum.panicked += counts.panicked;
            sum.cancelled += counts.cancelled;
            sum.discarded += counts.discarded;
            sum.expired += counts.expired;
            // A task can start before its submitter has counted it.
            let unrun = counts.cancelled + counts.discarded + counts.expired;
            let seen = counts.completed + counts.panicked + unrun + active as u64;
            sum.accepted +=
                seen.max(counts.accepted + self.shards[state.shard].passed_through.load(Relaxed));
        }
        sum
    }

    pub(super) fn take_dump(&self) -> Dump {
        let (mut running, now) = (Vec::new(), now());
        for mut state in self.lock_each() {
            let state = &mut *state;
            for (_, run) in &mut state.runs {
                let task = state.entries[run.entry].task();
                let thread = RunningTask::label(run.thread.name(), run.thread.id());
                let tag = task.options().map_or(0, |options| options.tag);
                let running_for = now.saturating_duration_since(*run.since.get_or_insert(now));
                running.push(RunningTask::new(&thread, task.name(), tag, running_for));
            }
        }
        Dump::new(self.statistics(), running)
    }

    /// An alarm that reports the task, which starts now, unless it is dropped in time.
    #[inline]
    pub(super) fn watch_for_stall(&self) -> Option<Alarm> {
        let (after, this) = (self.options.on_stall.as_ref()?.after, self.this.clone());
        let report = move || {
            if let Some(this) = this.upgrade()
                && let Some(stall) = &this.options.on_stall
            {
                (stall.hook)(&this.take_dump());
            }
        };
        Alarm::set(RunOn::CallbackHelper, Deadline::after(after), report).ok()
    }

    pub(crate) fn fmt_as(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stats = self.statistics();
        f.debug_struct(name)
            .field("name", &self.options.name)
            .field("shutdown", &self.lifecycle.refuses_outsiders())
            .field("active", &stats.active)
            .field("queued", &stats.queued)
            .finish_non_exhaustive()
    }
}
