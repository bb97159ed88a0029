//! The load that only a scheduler can take: timers, and series of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use workcrew::{CancelOutcome, CancelToken, ScheduledExecutor, TaskError};

use crate::audit::{Allowed, check_result};
use crate::ledger::Event;
use crate::plan::spread;
use crate::round::Round;
use crate::task::{Ticket, is_off_pool, panic_deliberately};

/// Uses the scheduler's timers for one of a submitter's turns.
#[derive(Debug)]
pub struct Timers<'a> {
    pub round: &'a Arc<Round>,
    pub scheduler: &'a ScheduledExecutor,
    pub rng: &'a mut Rng,
}

impl Timers<'_> {
    /// Sets a timer for each ticket, and then drops, cancels or joins each.
    pub fn one_shots(&mut self, tickets: Vec<Ticket>) {
        let schedule = |ticket: Ticket| {
            let (id, due) = (ticket.id(), Instant::now() + self.moment());
            let timer = self.scheduler.schedule_at(due, move || {
                // What `shutdown_now` returns is run by hand, due or not.
                let in_time = is_off_pool() || Instant::now() >= due;
                assert!(in_time, "{id:?} started early");
                ticket.run()
            });
            Some((id, self.counted(timer)?))
        };
        let mut timers: Vec<_> = tickets.into_iter().filter_map(schedule).collect();
        self.rng.shuffle(&mut timers);
        for (id, timer) in timers {
            let mut allowed = Allowed::default();
            match self.rng.u8(..6) {
                0 => continue,
                1 | 2 => allowed.cancelled = timer.cancel() == CancelOutcome::Prevented,
                _ => {}
            }
            check_result(self.round, id, timer.join(), allowed);
        }
    }

    /// Starts a series that owns `ticket` without running it, and ends itself after a few runs.
    pub fn series(&mut self, ticket: Ticket) {
        let (id, round) = (ticket.id(), Arc::clone(self.round));
        let (mut runs_left, panics) = (spread(self.rng, 8), self.rng.u8(..4) == 0);
        let run = move || {
            let _owned = &ticket;
            runs_left = runs_left.checked_sub(1).expect("a run after the last");
            if runs_left == 0 && panics {
                round.seen.series_panics.add();
                panic_deliberately();
            }
            round.seen.series_runs.add();
            if runs_left == 0 {
                CancelToken::current().cancel();
            }
        };
        let (delay, period) = (self.moment(), self.moment() + Duration::from_nanos(1));
        let series = match self.rng.bool() {
            true => self.scheduler.schedule_at_fixed_rate(delay, period, run),
            false => self.scheduler.schedule_with_fixed_delay(delay, period, run),
        };
        let Some(series) = self.counted(series) else {
            return;
        };
        match self.rng.u8(..4) {
            0 => return,
            1 if !series.wait_timeout(self.moment()) => _ = series.cancel(),
            _ => {}
        }
        let ending = series.join();
        let history = self.round.ledger.history(id);
        assert!(history.has(Event::Dropped), "{id:?} outlived its series");
        match ending {
            Err(TaskError::Cancelled) => {}
            Err(TaskError::Panicked(_)) if panics => {}
            other => panic!("a series ended with {other:?}"),
        }
    }

    fn counted<T, E>(&self, submission: Result<T, E>) -> Option<T> {
        self.round.seen.submitted.add();
        submission
            .inspect_err(|_| self.round.seen.refused.add())
            .ok()
    }

    fn moment(&mut self) -> Duration {
        Duration::from_micros(spread(self.rng, 300) as u64 - 1)
    }
}
