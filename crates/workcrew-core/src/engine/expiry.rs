//! Giving a bounded queue its places back when start deadlines pass.
//!
//! Nearly every task starts in time, so an alarm for each would be wasted. The pool keeps one, for
//! the earliest deadline among the tasks that it has queued. If that comes while tasks still wait,
//! each of them gets an alarm of its own. Finding them takes a sweep of the queue, so the longer that
//! was, the more of the following tasks get their own at once. The sweeps then cost a constant amount
//! for each task.

use std::time::Instant;

use workcrew_sync::__private::{Alarm, Clock};
use workcrew_sync::atomic::Ordering::{Relaxed, SeqCst};
use workcrew_sync::atomic::{AtomicU64, AtomicUsize, fence};
use workcrew_sync::{Deadline, Mutex, now};
use workcrew_task::__private::HeldJob;
use workcrew_task::Job;

use super::{Pool, Source};

const NO_ALARM: u64 = u64::MAX;

pub(super) struct Expiry {
    epoch: Instant,
    /// When the alarm is due, in nanoseconds from `epoch`. It is written under `alarm`'s lock.
    ///
    /// A submitter pushes, fences and reads this. Whoever clears it fences and then looks at the
    /// queue. So each task is covered by the alarm, or found by that look.
    due: AtomicU64,
    alarm: Mutex<Option<Alarm>>,
    /// How many more tasks get an alarm of their own as they are queued.
    own_alarms: AtomicUsize,
}

impl Expiry {
    pub(super) fn new() -> Self {
        Self {
            epoch: now(),
            due: AtomicU64::new(NO_ALARM),
            alarm: Mutex::new(None),
            own_alarms: AtomicUsize::new(0),
        }
    }
}

impl<S: Source> Pool<S> {
    /// The job's start deadline, if it is left to the pool's alarm. Call it once the job is bound.
    #[inline]
    pub(super) fn deadline_to_watch(&self, job: &Job) -> Deadline {
        let (start_by, own_alarms) = (job.start_by(), &self.expiry.own_alarms);
        let take_one = |left: usize| left.checked_sub(1);
        if start_by != Deadline::NEVER
            && own_alarms.fetch_update(Relaxed, Relaxed, take_one).is_ok()
            && let Some(task) = job.task()
        {
            task.expire_on_time();
            return Deadline::NEVER;
        }
        start_by
    }

    /// Call after pushing a task that has a deadline to watch, and fencing.
    pub(super) fn watch_start_deadline(&self, start_by: Instant) {
        let Expiry {
            epoch, due, alarm, ..
        } = &self.expiry;
        let nanos = start_by.saturating_duration_since(*epoch).as_nanos();
        let nanos = u64::try_from(nanos).unwrap_or(NO_ALARM);
        if nanos >= due.load(Relaxed) {
            return;
        }
        let (mut alarm, pool) = (alarm.lock(), self.this.clone());
        let action = move || _ = pool.upgrade().map(|pool| pool.set_expiry_alarms());
        // Without the timer thread, a task still expires when a worker or a joiner reaches it.
        if nanos < due.load(Relaxed)
            && let Ok(earlier) = Clock::System.set_alarm(Deadline::at(start_by), action)
        {
            *alarm = Some(earlier);
            due.store(nanos, Relaxed);
            drop(alarm);
            // The task may be over, and its worker asleep without having seen this alarm.
            if !self.source.has_work() {
                self.clear_expiry_alarm();
            }
        }
    }

    /// Lets the timer thread go, if the queue is empty. Call it when a worker runs out of work.
    #[inline]
    pub(super) fn clear_expiry_alarm(&self) {
        let Expiry { due, alarm, .. } = &self.expiry;
        if self.is_bounded && due.load(Relaxed) != NO_ALARM {
            let mut alarm = alarm.lock();
            let was_due = due.swap(NO_ALARM, Relaxed);
            fence(SeqCst);
            match self.source.has_work() {
                true => due.store(was_due, Relaxed),
                false => *alarm = None,
            }
        }
    }

    fn set_expiry_alarms(&self) {
        let mut alarm = self.expiry.alarm.lock();
        *alarm = None;
        self.expiry.due.store(NO_ALARM, Relaxed);
        drop(alarm);
        fence(SeqCst);
        let (mut tasks, mut visited) = (Vec::new(), 0);
        self.sweep(|job| {
            visited += 1;
            tasks.extend(
                job.task()
                    .filter(|_| job.start_by() != Deadline::NEVER)
                    .cloned(),
            );
        });
        self.expiry.own_alarms.store(visited / 2, Relaxed);
        // Even those that are overdue, since expiring one runs user code that may be slow.
        tasks.iter().for_each(|task| task.expire_on_time());
    }
}

#[cfg(all(test, not(workcrew_loom)))]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use super::*;
    use crate::config::{CommonOptions, Limits};

    /// A source whose every job has been taken by the time anyone looks.
    struct Emptied;

    impl Source for Emptied {
        type Local = ();

        fn attach(_: &Arc<Pool<Self>>) {}

        fn push(&self, _: Job) {}

        fn pop(&self, (): &()) -> Option<Job> {
            None
        }

        fn has_work(&self) -> bool {
            false
        }

        fn stored(&self) -> usize {
            0
        }

        fn drain(&self) -> Vec<Job> {
            Vec::new()
        }

        fn retain(&self, _: impl FnMut(&Job) -> bool) -> usize {
            0
        }
    }

    #[test]
    fn a_task_that_starts_before_its_deadline_is_watched_leaves_no_alarm() {
        let limits = Limits {
            capacity: Some(1),
            ..Limits::fixed(1)
        };
        let pool = Pool::assemble(Emptied, limits, CommonOptions::default());
        pool.watch_start_deadline(now() + Duration::from_secs(3600));
        assert!(pool.expiry.alarm.lock().is_none());
    }
}
