//! An executor that is not ours, behind the interface of those that are.

use std::sync::Arc;
use std::task::Waker;

use workcrew_task::__private::{Admit, Backend, HeldJob, Ticket, submit};
use workcrew_task::{Executor, Job, RejectReason, Rejected, TaskError};

#[derive(Clone)]
pub(super) struct Foreign(pub(super) Arc<dyn Executor>);

impl Backend for Foreign {
    fn admit(&self, job: Job, how: Admit) -> Result<(), Rejected<Job>> {
        match how {
            Admit::InPlace => {
                job.run();
                Ok(())
            }
            // If it wraps a pool of ours, that pool neither refuses the job as full nor blocks.
            Admit::Owed => submit(&self.0, job, Admit::Overflow),
            _ => submit(&self.0, job, how),
        }
    }

    fn share(&self) -> Arc<dyn Backend> {
        Arc::new(self.clone())
    }

    /// It cannot say when it has room, so a job that finds it full is not kept waiting.
    fn admit_in_turn(
        &self,
        job: Job,
        _: &mut Option<Ticket>,
        _: &Waker,
    ) -> Result<(), Rejected<Job>> {
        match self.admit(job, Admit::Continuation) {
            Err(rejected) if rejected.reason() == RejectReason::Saturated => {
                let error = TaskError::Rejected(rejected.reason());
                rejected.into_task().abandon(error);
                Ok(())
            }
            result => result,
        }
    }
}
