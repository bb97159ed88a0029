//! The ways in which a thread, or a task, gives work to an executor and waits for it.

use std::hint::black_box;
use std::pin::pin;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use futures::FutureExt;
use futures::executor::block_on;
use workcrew::prelude::*;
use workcrew::{CancelOutcome, CompletionService, Job, Rejected, TaskError, TaskHandle};

use crate::audit::{Allowed, check_batch_result, check_result};
use crate::ledger::{Event, TaskId};
use crate::plan::{Kind, spread};
use crate::round::Round;
use crate::subject::Subject;
use crate::task::{Body, Receipt, Runner, Ticket, absorb_panic, run_by};
use crate::timers::Timers;

/// One source of load.
#[derive(Debug)]
pub struct Submitter<'a> {
    round: &'a Arc<Round>,
    rng: Rng,
    /// Zero on a thread of the round's own; above zero inside a task.
    depth: u8,
}

/// A submitted task, and what its handle may fairly say.
struct Pending {
    id: TaskId,
    handle: TaskHandle<Receipt>,
    allowed: Allowed,
}

impl<'a> Submitter<'a> {
    /// Loads the executor from outside until the round is over.
    pub fn run(round: &'a Arc<Round>, rng: Rng) {
        let depth = 0;
        let mut submitter = Self { round, rng, depth };
        while !round.is_over() {
            absorb_panic(|| submitter.act());
        }
    }

    /// Loads the executor once, from inside one of its tasks.
    pub fn nest(round: &'a Arc<Round>, depth: u8) {
        let rng = Rng::new();
        Self { round, rng, depth }.act();
    }

    fn act(&mut self) {
        if matches!(self.round.plan.kind, Kind::Scheduled { .. }) && self.rng.bool() {
            return self.use_timers();
        }
        // Only a plain join runs a task in place, so a task that waited otherwise could deadlock.
        let choices = if self.depth == 0 { 16 } else { 11 };
        match self.rng.u8(..choices) {
            0..=3 => self.execute_burst(),
            4 | 5 => self.submit_then_settle(),
            6 => self.scope(),
            7 => self.invoke_all(),
            8 => self.invoke_any(),
            9 => self.map(),
            10 => self.invoke_all_timeout(),
            11 => self.submit_then_settle(),
            12 => self.cancel_a_sleeper(),
            13 => self.submit_past_the_policy(),
            14 => self.completion_service(),
            _ => thread::sleep(self.moment()),
        }
    }

    fn use_timers(&mut self) {
        let subject = self.round.subject.upgrade();
        let Some(Subject::Scheduled(scheduler)) = subject.as_deref() else {
            return;
        };
        let repeats = self.rng.u8(..4) == 0;
        let mut tickets = self.tickets(if repeats { 1 } else { 256 });
        let mut timers = Timers {
            round: self.round,
            scheduler,
            rng: &mut self.rng,
        };
        match tickets.pop_if(|_| repeats) {
            Some(ticket) => timers.series(ticket),
            None => timers.one_shots(tickets),
        }
    }

    fn execute_burst(&mut self) {
        let most = if self.depth == 0 { 4096 } else { 4 };
        for _ in 0..spread(&mut self.rng, most) {
            let Some(ticket) = self.ticket() else { return };
            let id = ticket.id();
            let submitted = if self.rng.u8(..16) == 0 {
                let too_big_to_inline = [0_u64; 8];
                self.round.execute(move || {
                    black_box(too_big_to_inline);
                    ticket.run_detached();
                })
            } else {
                self.round.execute(|| ticket.run_detached())
            };
            if let Err(refused) = submitted {
                return self.dispose(id, refused, Allowed::default());
            }
        }
    }

    fn submit_then_settle(&mut self) {
        let tickets = self.tickets(256);
        let submitted = tickets.into_iter().filter_map(|ticket| self.submit(ticket));
        let mut pending: Vec<_> = submitted.collect();
        self.rng.shuffle(&mut pending);
        for task in pending {
            self.settle(task);
        }
    }

    fn submit(&mut self, ticket: Ticket) -> Option<Pending> {
        let id = ticket.id();
        let mut allowed = Allowed::default();
        let submitted = match self.rng.u8(..8) {
            0 => {
                allowed.expired = true;
                let task = self.round.task().start_within(self.moment());
                task.submit(|| ticket.run())
            }
            1 => {
                let task = self.round.task().priority(self.rng.i32(-2..=2));
                task.submit(|| ticket.run())
            }
            _ => self.round.submit(|| ticket.run()),
        };
        self.pending(id, submitted, allowed)
    }

    fn pending(
        &mut self,
        id: TaskId,
        submitted: Result<TaskHandle<Receipt>, Rejected<Job>>,
        allowed: Allowed,
    ) -> Option<Pending> {
        let handle = submitted.map_err(|refused| self.dispose(id, refused, allowed));
        Some(Pending {
            id,
            handle: handle.ok()?,
            allowed,
        })
    }

    fn settle(&mut self, mut task: Pending) {
        match self.rng.u8(..12) {
            0 => return drop(task.handle),
            1 => return drop(task.handle.cancel_on_drop()),
            2 | 3 => self.cancel(&mut task),
            4 if task.handle.wait_timeout(self.moment()) => assert!(task.handle.is_finished()),
            5 if self.depth == 0 => {
                let result = block_on(task.handle);
                return check_result(self.round, task.id, result, task.allowed);
            }
            _ => {}
        }
        check_result(self.round, task.id, task.handle.join(), task.allowed);
    }

    fn cancel(&self, task: &mut Pending) {
        if matches!(task.handle.cancel(), CancelOutcome::Prevented) {
            task.allowed.cancelled = true;
            let history = self.round.ledger.history(task.id);
            let gone = history.has(Event::Dropped) && !history.has(Event::Started);
            assert!(gone, "{:?} was prevented, yet has {history:?}", task.id);
        }
    }

    /// A cancellation that is lost, whenever it comes, leaves this task asleep for ever.
    fn cancel_a_sleeper(&mut self) {
        let sleeper = Ticket::plain(self.round).map(|task| task.with_body(Body::AwaitCancel));
        let Some(mut task) = sleeper.and_then(|ticket| self.submit(ticket)) else {
            return;
        };
        if self.rng.bool() {
            task.handle.wait_timeout(self.moment());
        }
        self.cancel(&mut task);
        check_result(self.round, task.id, task.handle.join(), task.allowed);
    }

    fn submit_past_the_policy(&mut self) {
        let subject = self.round.subject.upgrade();
        let Some(Subject::Pool(pool)) = subject.as_deref() else {
            return;
        };
        let Some(ticket) = self.ticket() else { return };
        let id = ticket.id();
        let submitted = match self.rng.u8(..3) {
            0 => Some(pool.try_submit(|| ticket.run())),
            1 => Some(block_on(pool.submit_async(|| ticket.run()))),
            _ => {
                // Polled once, perhaps woken, and abandoned: it must cost no other waiter its turn.
                let mut waiting = pin!(pool.submit_async(|| ticket.run()));
                let ready = waiting.as_mut().now_or_never();
                if ready.is_none() {
                    self.round.seen.abandoned.add();
                    thread::yield_now();
                }
                ready
            }
        };
        let Some(submitted) = submitted else { return };
        self.round.seen.submitted.add();
        if submitted.is_err() {
            self.round.seen.refused.add();
        }
        if let Some(task) = self.pending(id, submitted, Allowed::default()) {
            self.settle(task);
        }
    }

    fn scope(&mut self) {
        let round = self.round;
        let tickets = self.tickets(32);
        let ids: Vec<_> = tickets.iter().map(Ticket::id).collect();
        // Written without atomics, so that a sanitizer sees a task that outlives the scope.
        let mut marks = vec![false; tickets.len()];
        let work = tickets.into_iter().zip(&mut marks);
        absorb_panic(|| {
            round.scope(|scope| {
                for (ticket, mark) in work {
                    let id = ticket.id();
                    let Ok(handle) = scope.submit(move || {
                        *mark = true;
                        ticket.run()
                    }) else {
                        continue;
                    };
                    match self.rng.u8(..4) {
                        0 => check_result(round, id, handle.join(), Allowed::default()),
                        1 => drop(handle.cancel()),
                        _ => {}
                    }
                }
            });
        });
        for (id, mark) in ids.into_iter().zip(marks) {
            let history = round.ledger.history(id);
            assert_eq!(mark, history.has(Event::Started));
            assert!(history.has(Event::Dropped), "{id:?} outlived its scope");
        }
    }

    fn invoke_all(&mut self) {
        let tickets = self.tickets(32);
        let ids: Vec<_> = tickets.iter().map(Ticket::id).collect();
        let results = self.round.invoke_all(tickets.into_iter().map(in_batch));
        assert_eq!(results.len(), ids.len());
        for (id, result) in ids.into_iter().zip(results) {
            check_result(self.round, id, result, Allowed::IN_BATCH);
        }
    }

    fn invoke_all_timeout(&mut self) {
        let tickets = self.tickets(8);
        let ids: Vec<_> = tickets.iter().map(Ticket::id).collect();
        let tasks = tickets.into_iter().map(in_batch);
        let results = self.round.invoke_all_timeout(tasks, self.moment());
        assert_eq!(results.len(), ids.len());
        for (id, result) in ids.into_iter().zip(results) {
            // What is reported as expired may still be running.
            if !matches!(result, Err(TaskError::Expired)) {
                check_result(self.round, id, result, Allowed::IN_BATCH);
            }
        }
    }

    fn invoke_any(&mut self) {
        let tickets = self.tickets(8);
        let count = tickets.len();
        let tasks = tickets.into_iter().map(|ticket| {
            let succeeds = self.rng.bool();
            move || {
                let receipt = ticket.run_in_batch();
                if succeeds { Ok(receipt) } else { Err(receipt) }
            }
        });
        match self.round.invoke_any(tasks) {
            Ok(receipt) => check_batch_result(self.round, Ok(receipt)),
            Err(all) => assert_eq!(all.failures().len(), count),
        }
    }

    fn map(&mut self) {
        let (round, tickets) = (self.round, self.tickets(256));
        let ids: Vec<_> = tickets.iter().map(Ticket::id).collect();
        let window = spread(&mut self.rng, 32);
        // Half of the time it is dropped with tasks outstanding.
        let wanted = self.rng.usize(..=2 * ids.len());
        let was_mapping = crate::round::IS_MAPPING.replace(true);
        if self.rng.bool() {
            let results = round.map_unordered(tickets, window, Ticket::run_in_batch);
            for result in results.take(wanted) {
                check_batch_result(round, result);
            }
        } else {
            let results = round.map(tickets, window, Ticket::run_in_batch);
            for (result, id) in results.take(wanted).zip(ids) {
                match result {
                    Ok(_) => check_result(round, id, result, Allowed::default()),
                    // An error that ends the map need not belong to the next input.
                    Err(_) => check_batch_result(round, result),
                }
            }
        }
        crate::round::IS_MAPPING.set(was_mapping);
    }

    fn completion_service(&mut self) {
        let service = CompletionService::new(&**self.round);
        let submit = |ticket| service.submit(in_batch(ticket)).ok();
        let submitted = self.tickets(32).into_iter().filter_map(submit).count();
        let results = service.map(|result| check_batch_result(self.round, result));
        assert_eq!(results.count(), submitted);
    }

    /// Checks that a refused job came back untouched, then runs it or drops it.
    fn dispose(&mut self, id: TaskId, refused: Rejected<Job>, allowed: Allowed) {
        let history = self.round.ledger.history(id);
        // A start deadline may pass while the submitter waits for room.
        let job = refused.into_task();
        let expired = allowed.expired && job.is_cancelled();
        let untouched = !history.has(Event::Started) && (expired || !history.has(Event::Dropped));
        assert!(untouched, "{id:?} was refused, yet has {history:?}");
        if self.rng.u8(..4) == 0 {
            run_by(Runner::Caller, || job.run());
        }
    }

    fn ticket(&mut self) -> Option<Ticket> {
        Ticket::random(self.round, self.depth, &mut self.rng)
    }

    fn tickets(&mut self, most: usize) -> Vec<Ticket> {
        let count = spread(&mut self.rng, if self.depth == 0 { most } else { 4 });
        (0..count).map_while(|_| self.ticket()).collect()
    }

    fn moment(&mut self) -> Duration {
        Duration::from_micros(spread(&mut self.rng, 500) as u64 - 1)
    }
}

fn in_batch(ticket: Ticket) -> impl FnOnce() -> Receipt + Send + 'static {
    || ticket.run_in_batch()
}
