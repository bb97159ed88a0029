//! Parents that are not among our executors, behind the interface of those that are.

use std::sync::Arc;
use std::task::Waker;

use workcrew_task::__private::{Admit, Backend, Submitter, abandon_refused, submit};
use workcrew_task::{Executor, Job, RejectReason, Rejected};

#[derive(Clone)]
pub(super) struct Foreign(pub(super) Arc<dyn Executor>);

impl Backend for Foreign {
    fn admit(&self, job: Job, how: Admit) -> Result<(), Rejected<Job>> {
        submit(&self.0, job, how)
    }

    fn share(&self) -> Arc<dyn Backend> {
        Arc::new(self.clone())
    }

    /// It cannot say when it has room, so a job that finds it full is not kept waiting.
    fn poll_push(&self, job: Job, _: Submitter, _: &Waker) -> Result<(), Rejected<Job>> {
        match self.admit(job, Admit::Stage) {
            Err(rejected) if rejected.reason() == RejectReason::Saturated => {
                abandon_refused(rejected);
                Ok(())
            }
            result => result,
        }
    }
}

/// What a lane that is nested too deep has for a parent.
pub(super) struct TooDeep;

impl Backend for TooDeep {
    fn admit(&self, job: Job, _: Admit) -> Result<(), Rejected<Job>> {
        Err(Rejected::new(job, RejectReason::Shutdown))
    }

    fn share(&self) -> Arc<dyn Backend> {
        Arc::new(Self)
    }

    fn depth(&self) -> usize {
        usize::MAX
    }

    fn accepts(&self) -> bool {
        false
    }
}
