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
            sum.active += state.runs.iter().filter(|(_, run)| !run.is_nested).count();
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
        let mut runs = Vec::new();
        for state in self.lock_each() {
            for (_, run) in &state.runs {
                let thread = RunningTask::label(run.thread.name(), run.thread.id());
                let task = state.entries[run.entry].task();
                runs.extend(task.map(|task| (task.clone(), thread, run.since)));
            }
        }
        // No shard is locked any more, because the graph of waits is locked before a lane.
        let (pool, now) = (self.pool.and_then(Dump::of_pool), now());
        let running = runs.into_iter().map(|(task, thread, since)| {
            let age = since.map(|since| now.saturating_duration_since(since));
            RunningTask::in_lane(
                &task,
                thread,
                self.options.name.as_deref(),
                age,
                pool.as_ref(),
            )
        });
        Dump::new(self.name(), self.statistics(), running.collect())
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
