//! A queue and a policy of your own: tenants take turns, so a noisy one cannot starve the others,
//! and what does not fit is logged and sent to a fallback pool.
//!
//! ```text
//! cargo run --example tenants
//! ```

use std::collections::VecDeque;
use std::error::Error;
use std::sync::mpsc;
use std::thread;

use workcrew::policy::{Admission, RejectReason, Rejected, RejectionPolicy};
use workcrew::queue::{CustomBlockingQueue, Storage};
use workcrew::{Job, Spawner, ThreadPoolExecutor, prelude::*};

/// Serves one job of each tenant in turn. A job's tag names its tenant.
///
/// This is storage only: locking, waiting and the capacity come from `CustomBlockingQueue`.
#[derive(Default)]
struct RoundRobin {
    /// In order of turn. No lane is empty.
    lanes: VecDeque<Lane>,
}

struct Lane {
    tenant: u64,
    jobs: VecDeque<Job>,
}

impl Storage<Job> for RoundRobin {
    fn push(&mut self, job: Job) {
        let tenant = job.tag();
        match self.lanes.iter_mut().find(|lane| lane.tenant == tenant) {
            Some(lane) => lane.jobs.push_back(job),
            None => self.lanes.push_back(Lane {
                tenant,
                jobs: VecDeque::from([job]),
            }),
        }
    }

    fn pop(&mut self) -> Option<Job> {
        let mut lane = self.lanes.pop_front()?;
        let job = lane.jobs.pop_front();
        if !lane.jobs.is_empty() {
            self.lanes.push_back(lane);
        }
        job
    }

    /// How the pool clears out cancelled jobs.
    fn retain(&mut self, keep: &mut dyn FnMut(&Job) -> bool) {
        self.lanes.retain_mut(|lane| {
            lane.jobs.retain(&mut *keep);
            !lane.jobs.is_empty()
        });
    }
}

struct LogThenForward {
    fallback: Spawner,
}

impl RejectionPolicy<Job> for LogThenForward {
    fn reject(
        &self,
        job: Job,
        reason: RejectReason,
        _pool: &dyn Admission<Job>,
    ) -> Result<(), Rejected<Job>> {
        println!("tenant {} turned away: {reason}", job.tag());
        match reason {
            RejectReason::Saturated => self.fallback.execute_job(job),
            // Work that arrives after shutdown should stop, not move elsewhere.
            _ => Err(Rejected::new(job, reason)),
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let fallback = ThreadPoolExecutor::builder()
        .name("fallback")
        .core_threads(1)
        .build()?;
    let pool = ThreadPoolExecutor::builder()
        .name("fair")
        .core_threads(1)
        .queue(CustomBlockingQueue::bounded(9, RoundRobin::default())?)
        .policy(LogThenForward {
            fallback: fallback.spawner(),
        })
        .build()?;

    // Keep the worker busy until `resume` is dropped, so that a backlog builds up.
    let (resume, paused) = mpsc::channel::<()>();
    pool.execute(move || while paused.recv().is_ok() {})?;

    // Tenant 1 floods the queue before the others arrive. The last two requests do not fit.
    let arrivals = [1, 1, 1, 1, 1, 2, 2, 3, 3, 1, 1];
    for (request, tenant) in (1..).zip(arrivals) {
        pool.task().tag(tenant).execute(move || {
            let worker = thread::current();
            let name = worker.name().unwrap_or_default();
            println!("{name} serves tenant {tenant}, request {request}");
        })?;
    }

    fallback.close();
    drop(resume);
    pool.close();
    Ok(())
}
