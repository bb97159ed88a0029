//! Running a batch of closures and waiting for all of them, or for one.

use std::sync::Arc;
use std::time::Duration;

use workcrew_sync::{Deadline, Mutex, discard};

use crate::cell::{Options, Task, Typed};
use crate::completion::{Completed, Completions};
use crate::state::Audience;
use crate::{AllFailed, Executor, Failure, Job, TaskError, TaskHandle, scope};

pub(crate) fn all<T: Send>(
    executor: &dyn Executor,
    closures: impl Iterator<Item = impl FnOnce() -> T + Send>,
) -> Vec<Result<T, TaskError>> {
    scope::run(executor, |scope| {
        let handles: Vec<_> = closures.map(|closure| scope.submit(closure)).collect();
        // A running task may be waiting for a later one, so start them all before blocking.
        handles.iter().flatten().for_each(|handle| handle.help());
        handles.into_iter().map(|handle| handle?.join()).collect()
    })
}

pub(crate) fn all_within<T: Send + 'static>(
    executor: &dyn Executor,
    closures: impl Iterator<Item = impl FnOnce() -> T + Send + 'static>,
    timeout: Duration,
) -> Vec<Result<T, TaskError>> {
    let deadline = Deadline::after(timeout);
    let options = Options {
        start_by: deadline,
        ..Options::default()
    };
    let submit = |closure| -> Result<TaskHandle<T>, TaskError> {
        if deadline.has_passed() {
            return Err(TaskError::Expired);
        }
        let (job, handle) = Job::handled(Typed::new(closure, Audience::Handle, Some(options)));
        executor.execute_job(job)?;
        Ok(handle.cancel_on_drop())
    };
    let handles: Vec<_> = closures.map(submit).collect();
    // Decided for all before any is cancelled, which could make another return early.
    let in_time: Vec<_> = handles
        .iter()
        .map(|handle| {
            handle
                .as_ref()
                .is_ok_and(|handle| handle.task().wait_until(deadline))
        })
        .collect();
    let result = |(handle, in_time): (Result<TaskHandle<T>, _>, bool)| match handle? {
        handle if in_time => handle.join(),
        _ => Err(TaskError::Expired),
    };
    handles.into_iter().zip(in_time).map(result).collect()
}

/// The entrants of an `invoke_any`, until one of them has won.
///
/// The winner cancels the others itself, since the caller may be busy running one of them.
struct Race(Mutex<Option<Vec<Entrant>>>);

struct Entrant {
    position: usize,
    task: Task,
}

impl Race {
    /// Returns false if the race is over.
    fn enter(&self, entrant: Entrant) -> bool {
        self.0
            .lock()
            .as_mut()
            .map(|entrants| entrants.push(entrant))
            .is_some()
    }

    /// Ends the race and cancels all but `winner`. Returns false if it was over already.
    fn end(&self, winner: Option<usize>) -> bool {
        let Some(entrants) = self.0.lock().take() else {
            return false;
        };
        // Newest first: cancelling a running task frees a worker, which must find nothing to start.
        for loser in entrants
            .iter()
            .rev()
            .filter(|entrant| Some(entrant.position) != winner)
        {
            loser.task.cancel();
        }
        true
    }
}

/// Ends the race if the caller leaves early, as when its iterator panics.
struct Referee(Arc<Race>);

impl Drop for Referee {
    fn drop(&mut self) {
        self.0.end(None);
    }
}

pub(crate) fn any<T: Send + 'static, E: Send + 'static>(
    executor: &dyn Executor,
    closures: impl Iterator<Item = impl FnOnce() -> Result<T, E> + Send + 'static>,
) -> Result<T, AllFailed<E>> {
    let referee = Referee(Arc::new(Race(Mutex::new(Some(Vec::new())))));
    let running = Completions::default();
    let mut positions = Vec::new();
    let mut failures = Vec::new();
    for (position, closure) in closures.enumerate() {
        let race = referee.0.clone();
        let (job, handle) = Job::with_handle(move || {
            closure().map(|value| race.end(Some(position)).then_some(value))
        });
        if !referee.0.enter(Entrant {
            position,
            task: handle.task().clone(),
        }) {
            break;
        }
        let refusal = executor
            .execute_job(job)
            .err()
            .map(|rejected| Failure::Task(rejected.into()));
        if refusal.is_none() {
            running.insert(handle);
            positions.push(position);
        }
        failures.push(refusal);
    }
    while let Some(Completed { number, result }) = running.next() {
        failures[positions[number]] = match result {
            Ok(Ok(Some(value))) => {
                // A loser's destructor that panicked during the return would leak the winner.
                failures.into_iter().for_each(discard);
                return Ok(value);
            }
            Ok(Ok(None)) => None,
            Ok(Err(error)) => Some(Failure::Returned(error)),
            Err(error) => Some(Failure::Task(error)),
        };
    }
    Err(AllFailed {
        failures: failures.into_iter().flatten().collect(),
    })
}
