//! The scheduler's timers, against the clock and against whoever takes them away.

use std::sync::Arc;
use std::time::Duration;

use workcrew::prelude::*;
use workcrew::{CancelOutcome, ManualClock, PeriodicPanic, ScheduledExecutor, TaskError};
use workcrew_sync::advance;

use crate::harness::{Latch, Preemptions, Probe, TIMEOUT, arrange, assert_all_ended, check, race};

/// A scheduler whose threads have started and are asleep.
fn warm(threads: usize) -> Arc<ScheduledExecutor> {
    arrange(|| {
        let scheduler = ScheduledExecutor::builder().threads(threads).build();
        let scheduler = Arc::new(scheduler.unwrap());
        (0..threads).for_each(|_| scheduler.execute(|| ()).unwrap());
        scheduler
    })
}

fn finish(scheduler: &ScheduledExecutor) {
    loom::skip_branch();
    scheduler.close();
    assert_all_ended(scheduler.stats());
}

#[test]
fn cancel_against_firing() {
    check(Preemptions(3), || {
        let (scheduler, ran) = (warm(1), Probe::default());
        let timer = arrange(|| scheduler.schedule(TIMEOUT, ran.task()).unwrap());
        advance(TIMEOUT);
        let prevented = timer.cancel() == CancelOutcome::Prevented;
        assert_eq!(timer.join().is_err(), prevented);
        finish(&scheduler);
        assert_eq!(ran.hits(), usize::from(!prevented));
        assert_eq!(scheduler.stats().cancelled, u64::from(prevented));
    });
}

/// A cancel that comes between two runs must stop the next from being set.
#[test]
fn series_cancel_against_the_next_run() {
    check(Preemptions(2), || {
        let scheduler = warm(1);
        let series = arrange(|| scheduler.schedule_with_fixed_delay(TIMEOUT, TIMEOUT, || ()));
        let series = series.unwrap();
        advance(TIMEOUT);
        assert_ne!(series.cancel(), CancelOutcome::TooLate);
        assert!(matches!(series.join(), Err(TaskError::Cancelled)));
        finish(&scheduler);
    });
}

#[test]
fn shutdown_against_the_next_run() {
    check(Preemptions(2), || {
        let scheduler = warm(1);
        let series = arrange(|| scheduler.schedule_with_fixed_delay(TIMEOUT, TIMEOUT, || ()));
        advance(TIMEOUT);
        scheduler.close();
        assert!(matches!(series.unwrap().join(), Err(TaskError::Cancelled)));
        finish(&scheduler);
    });
}

/// The worker may be setting its alarm for the later timer just as the earlier one arrives.
#[test]
fn earlier_timer_against_setting_the_alarm() {
    check(Preemptions(3), || {
        let scheduler = warm(1);
        let later = scheduler.schedule(2 * TIMEOUT, || ()).unwrap();
        let earlier = scheduler.schedule(TIMEOUT, || ()).unwrap();
        advance(TIMEOUT);
        earlier.join().unwrap();
        loom::skip_branch();
        assert_eq!(later.cancel(), CancelOutcome::Prevented);
        finish(&scheduler);
    });
}

/// The worker that watches the clock may be given a long task, and the other must take over.
#[test]
fn long_task_against_the_alarm() {
    check(Preemptions(2), || {
        let (scheduler, fired) = (warm(2), Latch::new(1));
        arrange(|| scheduler.schedule(TIMEOUT, fired.arriver()).unwrap());
        scheduler.execute(fired.waiter()).unwrap();
        advance(TIMEOUT);
        fired.wait();
        finish(&scheduler);
    });
}

/// The worker that watches the clock may be the one that leaves, and the other must take over.
#[test]
fn shutdown_against_the_alarm() {
    check(Preemptions(2), || {
        let scheduler = warm(2);
        let timer = scheduler.schedule(TIMEOUT, || ()).unwrap();
        scheduler.shutdown();
        advance(TIMEOUT);
        timer.join().unwrap();
        finish(&scheduler);
    });
}

/// The last worker stays for the timer, and must hear that it has gone.
#[test]
fn cancel_against_shutdown() {
    check(Preemptions(3), || {
        let scheduler = warm(1);
        let timer = arrange(|| scheduler.schedule(TIMEOUT, || ()).unwrap());
        scheduler.shutdown();
        assert_eq!(timer.cancel(), CancelOutcome::Prevented);
        assert!(scheduler.await_termination(Duration::MAX));
        finish(&scheduler);
    });
}

/// Whichever cancel comes second must see the other one counted.
#[test]
fn two_cancels_against_termination() {
    check(Preemptions(2), || {
        let scheduler = warm(1);
        let [first, second] = arrange(|| {
            let timers = [(); 2].map(|()| scheduler.schedule(TIMEOUT, || ()).unwrap());
            scheduler.shutdown();
            timers
        });
        let rival = loom::thread::spawn(move || first.cancel());
        second.cancel();
        assert!(scheduler.await_termination(Duration::MAX));
        rival.join().unwrap();
        finish(&scheduler);
    });
}

/// No worker has a part in the idle moment, so the canceller or the waiter must see it.
fn wait_during_the_last_cancel(wait: fn(&ScheduledExecutor) -> bool) {
    let scheduler = warm(1);
    let timer = arrange(|| scheduler.schedule(TIMEOUT, || ()).unwrap());
    let canceller = loom::thread::spawn(move || timer.cancel());
    assert!(wait(&scheduler));
    canceller.join().unwrap();
    finish(&scheduler);
}

#[test]
fn wait_idle_against_the_last_cancel() {
    check(Preemptions(3), || {
        wait_during_the_last_cancel(|scheduler| scheduler.wait_idle(Duration::MAX));
    });
}

#[test]
fn drain_against_the_last_cancel() {
    check(Preemptions(3), || {
        wait_during_the_last_cancel(|scheduler| scheduler.drain(Duration::MAX).is_empty());
    });
}

#[test]
fn schedule_against_shutdown_now() {
    check(Preemptions(2), || {
        let scheduler = warm(1);
        let submitter = race(&scheduler, |it| it.schedule(TIMEOUT, || ()).is_ok());
        let returned = scheduler.shutdown_now().len();
        assert_eq!(returned, usize::from(submitter.join().unwrap()));
        assert!(scheduler.await_termination(Duration::MAX));
        finish(&scheduler);
    });
}

/// A worker that joins a timer must not run it early when someone else takes it off the timetable.
#[test]
fn join_on_a_worker_against_shutdown_now() {
    check(Preemptions(2), || {
        let (scheduler, ran) = (warm(1), Probe::default());
        let joiner = arrange(|| {
            let timer = scheduler.schedule(TIMEOUT, ran.task()).unwrap();
            scheduler.submit(|| timer.join()).unwrap()
        });
        drop(scheduler.shutdown_now());
        let joined = joiner.join().unwrap();
        assert_eq!(ran.hits(), 0, "the timer ran before it was due");
        assert!(matches!(
            joined,
            Err(TaskError::Discarded | TaskError::Cancelled)
        ));
        finish(&scheduler);
    });
}

#[test]
fn manual_advance_against_the_run() {
    check(Preemptions(3), || {
        let (clock, ran) = arrange(|| (ManualClock::new(), Probe::default()));
        let settings = ScheduledExecutor::builder().threads(1).clock(clock.clone());
        let scheduler = arrange(|| settings.build().unwrap());
        scheduler.schedule(TIMEOUT, ran.task()).unwrap();
        clock.advance(TIMEOUT);
        assert_eq!(ran.hits(), 1);
        finish(&scheduler);
    });
}

/// The joiner takes the timer, but another worker may run it and set the next.
#[test]
fn manual_advance_against_a_joined_series() {
    /// A panic's payload, which the series drops between settling a run and setting the next.
    struct Yielding;

    impl Drop for Yielding {
        fn drop(&mut self) {
            loom::thread::yield_now();
            loom::thread::yield_now();
        }
    }

    check(Preemptions(2), || {
        let clock = arrange(ManualClock::new);
        let settings = ScheduledExecutor::builder().threads(2).clock(clock.clone());
        let settings = settings.periodic_panic(PeriodicPanic::Continue);
        let scheduler = arrange(|| settings.build().unwrap());
        arrange(|| {
            let body = || std::panic::resume_unwind(Box::new(Yielding));
            let series = scheduler.schedule_with_fixed_delay(TIMEOUT, TIMEOUT, body);
            scheduler.execute(|| drop(series.unwrap().join())).unwrap();
        });
        clock.advance(TIMEOUT);
        assert_eq!(scheduler.stats().accepted, 3, "the next run is not set");
        finish(&scheduler);
    });
}

/// Setting a later timer and cancelling it needs no fence, so the counter orders the two alone.
#[test]
fn reading_against_cancel() {
    check(Preemptions(2), || {
        let scheduler = warm(1);
        arrange(|| scheduler.schedule(TIMEOUT, || ()).unwrap());
        let reader = race(&scheduler, |scheduler| scheduler.stats());
        scheduler.schedule(2 * TIMEOUT, || ()).unwrap().cancel();
        let stats = reader.join().unwrap();
        assert!(2 + stats.cancelled <= stats.accepted, "{stats:?}");
        loom::skip_branch();
        drop(scheduler.shutdown_now());
        finish(&scheduler);
    });
}
