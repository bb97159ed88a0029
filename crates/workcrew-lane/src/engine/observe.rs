//! Statistics, dumps and stalls.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use workcrew_core::{Dump, RunningTask, Stats};
use workcrew_sync::__private::{Alarm, RunOn};
use workcrew_sync::{Deadline, now};
use workcrew_task::__private::{Ending, Strand, Task};

use super::Engine;
use crate::state::Key;

/// A running task, with its thread and start if the lane times it.
struct Run {
    task: Task,
    thread: Option<String>,
    since: Option<Instant>,
}

impl<K: Key> Engine<K> {
    /// What a dump calls the lane.
    pub(super) fn name(&self) -> &str {
        self.options.name.as_deref().unwrap_or("a lane")
    }

    pub(super) fn statistics(&self) -> Stats {
        let (mut stats, mut threads) = (Stats::default(), Vec::new());
        let shards = self.shards();
        let mut ended = (self.ended_in_dropped_shards.each_ref()).map(|it| it.load(Relaxed));
        for shard in &shards {
            let state = shard.lock();
            threads.extend(
                state
                    .counts
                    .running
                    .iter()
                    .map(|&id| state[id].strand().map(Strand::thread)),
            );
            stats.queued += (state.counts.kept + state.counts.released) as usize;
            stats.accepted += state.counts.accepted;
            stats.waiting_submitters += state.waiting_submitters;
            (ended.iter_mut().zip(state.counts.ended)).for_each(|(sum, more)| *sum += more);
        }
        // A task can start before its submitter has counted it.
        let seen = ended.iter().sum::<u64>() + threads.len() as u64;
        stats.accepted = seen.max(stats.accepted + self.intake.accepted.load(Relaxed));
        stats.rejected = self.intake.rejected.load(Relaxed);
        // A thread counts once, however many tasks are on its stack.
        stats.active = threads.into_iter().collect::<BTreeSet<_>>().len();
        stats.completed = ended[Ending::Completed as usize];
        stats.panicked = ended[Ending::Panicked as usize];
        stats.cancelled = ended[Ending::Cancelled as usize];
        stats.discarded = ended[Ending::Discarded as usize];
        stats.expired = ended[Ending::Expired as usize];
        stats
    }

    fn runs(&self) -> Vec<Run> {
        let mut runs = Vec::new();
        for shard in self.shards() {
            let mut state = shard.lock();
            for id in state.counts.running.clone() {
                let entry = &state[id];
                let thread = entry.rare.as_ref().and_then(|rare| rare.thread.as_ref());
                let since = thread.and(entry.since());
                let thread = thread.map(|it| RunningTask::label(it.name(), it.id()));
                runs.extend(state.task_of(id).map(|task| Run {
                    task,
                    thread,
                    since,
                }));
            }
        }
        runs
    }

    pub(super) fn take_dump(&self) -> Dump {
        let mut runs = self.runs();
        // No shard is locked any more, because the graph of waits is locked before a lane.
        let (pool, now) = (self.pool.and_then(Dump::of_pool), now());
        // The pool may list another closure in the place of one that has ended meanwhile.
        let still = self.runs();
        runs.retain(|run| still.iter().any(|it| it.task == run.task));
        let running = runs.into_iter().filter_map(|run| {
            let age = run.since.map(|since| now.saturating_duration_since(since));
            let lane = self.options.name.as_deref();
            RunningTask::in_lane(&run.task, run.thread, lane, age, pool.as_ref())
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
