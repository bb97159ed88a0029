//! Statistics, dumps and stalls.

use std::fmt;

use workcrew_core::{Dump, RunningTask, Stats};
use workcrew_sync::__private::Clock;
use workcrew_sync::atomic::Ordering::Relaxed;
use workcrew_sync::{Deadline, contain, now};

use super::{Engine, Guard};
use crate::state::{Key, Stage, State};

impl<K: Key> Engine<K> {
    pub(super) fn statistics(&self, state: &State<K>) -> Stats {
        let mut stats = state.stats.clone();
        let ended = stats.completed + stats.panicked + stats.cancelled + stats.discarded;
        // A task can start before its submitter has counted it.
        let seen = ended + stats.expired + stats.active as u64;
        stats.accepted = seen.max(stats.accepted + self.passed_through.load(Relaxed));
        stats
    }

    pub(super) fn take_dump(&self, mut state: Guard<'_, K>) -> Dump {
        let now = now();
        let running = running(&state).into_iter().map(|id| {
            let since = *state.runs[id].since.get_or_insert(now);
            let run = &state.runs[id];
            let task = &state.entries[run.entry].task;
            let thread = RunningTask::label(run.thread.name(), run.thread.id());
            let tag = task.options().map_or(0, |options| options.tag);
            RunningTask::new(
                &thread,
                task.name(),
                tag,
                now.saturating_duration_since(since),
            )
        });
        let running = running.collect();
        Dump::new(self.statistics(&state), running)
    }

    /// Sets an alarm for the next task that may stall, unless one is set.
    pub(super) fn watch_for_stalls(&self, state: &mut State<K>) {
        if state.stall_alarm.is_none() {
            let stalls = running(state)
                .into_iter()
                .map(|id| self.stalls_at(state, id));
            let this = self.this.clone();
            let report = move || _ = this.upgrade().inspect(|this| this.report_stalls());
            let first = stalls.min().filter(|&due| due != Deadline::NEVER);
            state.stall_alarm = first.and_then(|due| Clock::System.set_alarm(due, report).ok());
        }
    }

    fn stalls_at(&self, state: &State<K>, run: usize) -> Deadline {
        let run = &state.runs[run];
        match (&self.options.on_stall, run.since) {
            (Some(stall), Some(since)) if !run.has_stalled => {
                Deadline::from_start(since, stall.after)
            }
            _ => Deadline::NEVER,
        }
    }

    fn report_stalls(&self) {
        let mut state = self.state.lock();
        let mut stalled = running(&state);
        stalled.retain(|&run| self.stalls_at(&state, run).has_passed());
        for &run in &stalled {
            state.runs[run].has_stalled = true;
        }
        state.stall_alarm = None;
        self.watch_for_stalls(&mut state);
        if let Some(stall) = self
            .options
            .on_stall
            .as_ref()
            .filter(|_| !stalled.is_empty())
        {
            let dump = self.take_dump(state);
            for _ in stalled {
                contain(|| (stall.hook)(&dump));
            }
        }
    }

    pub(crate) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.state.lock();
        let (phase, stats) = (state.phase, self.statistics(&state));
        drop(state);
        f.debug_struct(name)
            .field("name", &self.options.name)
            .field("phase", &phase)
            .field("active", &stats.active)
            .field("queued", &stats.queued)
            .finish_non_exhaustive()
    }
}

/// The runs whose body has not ended.
fn running<K>(state: &State<K>) -> Vec<usize> {
    let runs = state.runs.iter();
    let running = runs.filter(|(_, run)| state.entries[run.entry].stage == Stage::Running);
    running.map(|(id, _)| id).collect()
}
