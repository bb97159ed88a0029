//! Running a closure until it succeeds.
//!
//! An attempt that fails makes the job of the next, which so inherits its span and its decorators'
//! context. That job is submitted only once the attempt has settled, so the two never overlap.

use std::sync::Arc;
use std::time::Duration;

use crate::handle::Proxy;
use crate::harness::{Admit, Backend};
use crate::job::Settings;
use crate::raw::{ClosureName, ResultFor, Typed};
use crate::{CancelReason, CancelToken, Executor, Job, Rejected, TaskError, TaskHandle};

/// What one attempt leaves to the next.
struct Retry<D, F> {
    backend: Arc<dyn Backend>,
    settings: Settings,
    delays: D,
    attempt: F,
}

/// How an attempt has ended.
enum Step<R> {
    Done(R),
    Again {
        backend: Arc<dyn Backend>,
        delay: Duration,
        job: Job,
        handle: TaskHandle<Self>,
    },
}

pub(super) fn submit<T, E, D, F>(
    executor: &(impl Executor + ?Sized),
    settings: Settings,
    mut delays: D,
    mut attempt: F,
) -> Result<TaskHandle<Result<T, E>>, Rejected<Job>>
where
    D: Iterator<Item = Duration> + Send + 'static,
    F: FnMut() -> Result<T, E> + Send + 'static,
    T: Send + 'static,
    E: Send + 'static,
{
    let Some(backend) = executor.__backend().map(Backend::share) else {
        let (job, handle) = job_named::<F, _>(settings, move || {
            loop {
                let result = attempt();
                let delay = result.is_err().then(|| delays.next()).flatten();
                if delay.is_none_or(|delay| CancelToken::current().sleep(delay).is_err()) {
                    return result;
                }
            }
        });
        return executor.execute_job(job).map(|()| handle);
    };
    let retry = Retry {
        backend,
        settings,
        delays,
        attempt,
    };
    let (job, handle) = retry.into_job(Duration::ZERO);
    // The callback is attached first, so that it is never this thread that goes on retrying.
    let handle = Proxy::start(handle, take_step);
    executor.execute_job(job).map(|()| handle)
}

/// A job that goes by the name of the user's closure `F`.
fn job_named<F, R: Send + 'static>(
    mut settings: Settings,
    closure: impl FnOnce() -> R + Send + 'static,
) -> (Job, TaskHandle<R>) {
    let options = settings.take_options();
    let typed = Typed::new(closure, ClosureName::of::<F>(), ResultFor::Handle, options);
    settings.link_parents(typed.task());
    Job::handled(typed)
}

impl<T, E, D, F> Retry<D, F>
where
    D: Iterator<Item = Duration> + Send + 'static,
    F: FnMut() -> Result<T, E> + Send + 'static,
    T: Send + 'static,
    E: Send + 'static,
{
    fn into_job(self, delay: Duration) -> (Job, TaskHandle<Step<Result<T, E>>>) {
        let mut settings = self.settings.clone();
        settings.start_within = settings.start_within.saturating_add(delay);
        job_named::<F, _>(settings, move || self.run())
    }

    fn run(mut self) -> Step<Result<T, E>> {
        let result = (self.attempt)();
        // A time limit is for one attempt, and any other signal is for them all.
        let may_retry = result.is_err()
            && matches!(
                CancelToken::current().reason(),
                None | Some(CancelReason::TimedOut)
            );
        let Some(delay) = may_retry.then(|| self.delays.next()).flatten() else {
            return Step::Done(result);
        };
        let backend = self.backend.clone();
        let (job, handle) = self.into_job(delay);
        Step::Again {
            job: backend.decorate(job),
            backend,
            delay,
            handle,
        }
    }
}

fn take_step<R: Send + 'static>(proxy: Proxy<R>, step: Step<R>) {
    let error = match step {
        Step::Done(result) => return proxy.complete(Ok(result)),
        // The closure is dropped with the job, before the handle settles.
        Step::Again { job, .. } if proxy.is_cancelled() => {
            drop(job);
            TaskError::Cancelled
        }
        Step::Again {
            backend,
            delay,
            job,
            handle,
        } => {
            // It takes the place of the attempt before, so a full executor gets no fuller.
            match backend.schedule(delay, job, Admit::Force) {
                Ok(()) => return proxy.follow(handle, take_step),
                Err(rejected) => rejected.into(),
            }
        }
    };
    proxy.complete(Err(error));
}
