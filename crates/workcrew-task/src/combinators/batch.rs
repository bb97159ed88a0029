//! Running a batch of closures and waiting for all of them, or for one.

use std::sync::Arc;
use std::time::Duration;

use workcrew_sync::{Deadline, Mutex, drop_contained};

use super::completion::{Completed, Completions};
use crate::harness::{self, Admit, Ending, Link};
use crate::job::{Options, Settings};
use crate::raw::scoped::{self, ScopedTasks};
use crate::raw::{ClosureName, ResultFor, Task, Typed};
use crate::wait::join_all;
use crate::{
    AllFailed, CancelReason, CancelToken, Executor, Failure, Job, RejectReason, ScopedHandle,
    TaskError, TaskHandle,
};

fn join_each<T>(handles: &[Result<ScopedHandle<'_, T>, TaskError>]) {
    let tasks = handles.iter().flatten().map(|handle| handle.task().clone());
    join_all(&tasks.collect::<Vec<_>>());
}

pub(crate) fn all<T: Send>(
    executor: &dyn Executor,
    closures: impl Iterator<Item = impl FnOnce() -> T + Send>,
) -> Vec<Result<T, TaskError>> {
    scoped::run(executor, |scope| {
        let handles: Vec<_> = closures.map(|closure| scope.submit(closure)).collect();
        join_each(&handles);
        handles.into_iter().map(|handle| handle?.join()).collect()
    })
}

/// Cancels a batch on its first failure, and remembers which that was.
struct FailFast {
    tasks: Arc<ScopedTasks>,
    first: Mutex<Option<usize>>,
}

impl FailFast {
    fn fail(&self, position: usize) {
        self.first.lock().get_or_insert(position);
        self.tasks.cancel(CancelReason::Requested);
    }
}

impl Link for FailFast {
    fn ended(&self, position: u64, _: &Task, ending: Ending) {
        if ending != Ending::Completed {
            self.fail(position as usize);
        }
    }
}

/// Cancels what is left of a batch if its iterator panics, since the scope then waits for it.
struct CancelOnDrop<'a>(&'a ScopedTasks);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        self.0.cancel(CancelReason::Requested);
    }
}

pub(crate) fn all_or_first_failure<T: Send, E: Send, F: FnOnce() -> Result<T, E> + Send>(
    executor: &dyn Executor,
    mut closures: impl Iterator<Item = F>,
) -> Result<Vec<T>, Failure<E>> {
    scoped::run(executor, |scope| {
        let (tasks, first) = (scope.tasks.clone(), Mutex::new(None));
        let batch = Arc::new(FailFast { tasks, first });
        let (caller, tasks) = (CancelToken::current(), scope.tasks.clone());
        let _guard = caller.clone().on_cancel_guard(move || {
            tasks.cancel(caller.reason().unwrap_or(CancelReason::Requested));
        });

        let mut handles = Vec::new();
        let cancel_on_panic = CancelOnDrop(&scope.tasks);
        while batch.first.lock().is_none()
            && let Some(closure) = closures.next()
        {
            let (position, failing) = (handles.len(), batch.clone());
            let body = move || closure().inspect_err(|_| failing.fail(position));
            let typed = scope.new_task(body, ClosureName::of::<F>(), ());
            if !typed.task().link(batch.clone(), position as u64) {
                batch.fail(position);
            }
            handles.push(scope.send(typed, Admit::Policy));
        }
        std::mem::forget(cancel_on_panic);
        join_each(&handles);

        let first = *batch.first.lock();
        let mut results: Vec<_> = (handles.into_iter())
            .map(|handle| match handle.and_then(ScopedHandle::join) {
                Ok(result) => result.map_err(Failure::Returned),
                Err(error) => Err(Failure::Task(error)),
            })
            .collect();
        if let Some(first) = first {
            results.swap(0, first);
            results.drain(1..).for_each(drop_contained);
        }
        results.into_iter().collect()
    })
}

/// Submits a task of a batch that ends at `deadline`.
fn submit_by(executor: &dyn Executor, job: Job, deadline: Deadline) -> Result<(), TaskError> {
    match deadline {
        Deadline::NEVER => Ok(executor.execute_job(job)?),
        _ if deadline.has_passed() => Err(TaskError::Expired),
        _ => harness::submit(executor, job, Admit::Timed).map_err(|rejected| {
            let ran_out = rejected.reason() == RejectReason::Saturated && deadline.has_passed();
            if ran_out {
                TaskError::Expired
            } else {
                rejected.into()
            }
        }),
    }
}

fn job_by<T: Send + 'static>(
    closure: impl FnOnce() -> T + Send + 'static,
    name: ClosureName,
    start_by: Deadline,
) -> (Job, TaskHandle<T>) {
    let options = Options {
        start_by,
        ..Settings::default().take_options()
    };
    Job::handled(Typed::new(closure, name, ResultFor::Handle, options))
}

pub(crate) fn all_within<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    executor: &dyn Executor,
    closures: impl Iterator<Item = F>,
    timeout: Duration,
) -> Vec<Result<T, TaskError>> {
    let deadline = Deadline::after(timeout);
    let submit = |closure| {
        let (job, handle) = job_by(closure, ClosureName::of::<F>(), deadline);
        submit_by(executor, job, deadline).map(|()| handle.cancel_on_drop())
    };
    let handles: Vec<_> = closures.map(submit).collect();
    // Decided for all before any is cancelled, which could make another return early.
    let is_in_time = |handle: &TaskHandle<T>| handle.task().join(deadline).is_ok();
    let in_time: Vec<_> = (handles.iter())
        .map(|handle| handle.as_ref().is_ok_and(is_in_time))
        .collect();
    let result = |(handle, in_time): (Result<TaskHandle<T>, _>, bool)| match handle? {
        handle if in_time => handle.join(),
        _ => Err(TaskError::Expired),
    };
    handles.into_iter().zip(in_time).map(result).collect()
}

/// The tasks of an `invoke_any`, in input order, until one of them has won.
///
/// The winner cancels the others itself, since the caller may be busy running one of them.
struct Race(Mutex<Option<Vec<Task>>>);

impl Race {
    /// Returns false if the race is over.
    fn enter(&self, task: &Task) -> bool {
        let mut tasks = self.0.lock();
        tasks.as_mut().map(|it| it.push(task.clone())).is_some()
    }

    /// Ends the race and cancels all but `winner`. Returns false if it was over already.
    fn end(&self, winner: Option<usize>) -> bool {
        let Some(mut losers) = self.0.lock().take() else {
            return false;
        };
        if let Some(winner) = winner {
            losers.remove(winner);
        }
        Task::cancel_all(losers.iter(), CancelReason::Requested);
        true
    }
}

/// Ends the race when the caller leaves, even if that is because its iterator has panicked.
struct EndOnDrop(Arc<Race>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.end(None);
    }
}

pub(crate) fn any<T, E, F>(
    executor: &dyn Executor,
    closures: impl Iterator<Item = F>,
    timeout: Duration,
) -> Result<T, AllFailed<E>>
where
    F: FnOnce() -> Result<T, E> + Send + 'static,
    T: Send + 'static,
    E: Send + 'static,
{
    let deadline = Deadline::after(timeout);
    let race = EndOnDrop(Arc::new(Race(Mutex::new(Some(Vec::new())))));
    let running = Completions::default();
    let (mut positions, mut failures) = (Vec::new(), Vec::new());
    for (position, closure) in closures.enumerate() {
        let shared = race.0.clone();
        let body = move || closure().map(|value| shared.end(Some(position)).then_some(value));
        let (job, handle) = job_by(body, ClosureName::of::<F>(), deadline);
        if !race.0.enter(handle.task()) {
            break;
        }
        let refusal = submit_by(executor, job, deadline).err();
        if refusal.is_none() {
            running.insert(handle);
            positions.push(position);
        }
        // This stands unless the task ends in time.
        failures.push(Failure::Task(refusal.unwrap_or(TaskError::Expired)));
    }
    while let Some(Completed { number, result }) = running.next(deadline) {
        failures[positions[number]] = match result {
            Ok(Ok(Some(value))) => {
                // A loser's destructor that panicked during the return would leak the winner.
                failures.into_iter().for_each(drop_contained);
                return Ok(value);
            }
            Ok(Ok(None)) => continue,
            Ok(Err(error)) => Failure::Returned(error),
            Err(error) => Failure::Task(error),
        };
    }
    Err(AllFailed { failures })
}
