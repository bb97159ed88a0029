use std::sync::{Once, mpsc};
use std::time::Duration;

use tracing::{Span, info_span};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Identity, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;
use workcrew::policy::CallerRuns;
use workcrew::queue::SynchronousQueue;
use workcrew::{
    Executor, Executors, Job, ManualClock, ScheduledExecutor, ThreadPoolExecutor, prelude::*,
};
use workcrew_testkit::{Latch, watchdog};

const NO_SPAN: [&str; 0] = [];

/// Runs `test` with a subscriber that every thread shares.
pub fn traced(test: impl FnOnce() + Send + 'static) {
    static INSTALL: Once = Once::new();
    // A registry frees a closed span only if it is under a layer.
    let subscriber = Registry::default().with(Identity::new());
    INSTALL.call_once(|| tracing::subscriber::set_global_default(subscriber).unwrap());
    watchdog(test);
}

/// The spans that an event here would be in, outermost first.
fn spans() -> Vec<&'static str> {
    let probe = info_span!("probe");
    let names = probe.with_subscriber(|(id, subscriber)| {
        let registry = subscriber.downcast_ref::<Registry>().unwrap();
        let outer = registry.span(id).unwrap().scope().skip(1);
        Vec::from_iter(outer.map(|span| span.name()))
    });
    names.unwrap().into_iter().rev().collect()
}

fn is_open(id: &tracing::Id) -> bool {
    tracing::dispatcher::get_default(|subscriber| {
        let registry = subscriber.downcast_ref::<Registry>().unwrap();
        registry.span(id).is_some()
    })
}

fn on_each_executor(test: fn(&dyn Executor)) {
    traced(move || {
        test(&Executors::single());
        test(&Executors::cached());
        test(&Executors::scheduled(1).unwrap());
        test(&Executors::work_stealing(1).unwrap());
        let timed = ThreadPoolExecutor::builder().after_execute(|_, _| ());
        test(&timed.core_threads(1).build().unwrap());
    });
}

#[test]
fn the_span_follows_every_attempt_of_a_retry_and_a_stream() {
    on_each_executor(|pool| {
        let _outer = info_span!("request").entered();
        let delays = [Duration::ZERO, Duration::from_millis(1)];
        let retry = pool
            .task()
            .submit_retrying(delays, || Err::<(), _>(spans()));
        assert_eq!(retry.unwrap().join().unwrap(), Err(vec!["request"]));
    });
    traced(|| {
        let _outer = info_span!("request").entered();
        let stream = Executors::single().stream(std::iter::repeat_with(spans), 1);
        for item in futures::executor::block_on_stream(stream).take(3) {
            assert_eq!(item.unwrap(), ["request"]);
        }
    });
}

#[test]
fn the_span_follows_every_kind_of_submission() {
    on_each_executor(|pool| {
        let _outer = info_span!("request").entered();
        let _inner = info_span!("query").entered();
        let (report, reports) = mpsc::channel();
        let also = report.clone();
        pool.execute(move || report.send(spans()).unwrap()).unwrap();
        let task = pool.task().priority(1);
        task.execute(move || also.send(spans()).unwrap()).unwrap();

        let mut seen: Vec<_> = reports.iter().collect();
        seen.push(pool.submit(spans).unwrap().join().unwrap());
        seen.push(pool.scope(|scope| scope.submit(spans)?.join()).unwrap());
        seen.push(pool.invoke_any([|| Ok::<_, ()>(spans())]).unwrap());
        seen.extend(pool.invoke_all([spans]).into_iter().flatten());
        seen.extend(pool.map([()], 1, |()| spans()).flatten());
        assert_eq!(seen, [["request", "query"]; 7]);
    });
}

#[test]
fn a_span_leaks_into_no_later_task_even_after_a_panic() {
    on_each_executor(|pool| {
        info_span!("doomed").in_scope(|| {
            pool.execute(|| panic!("on purpose")).unwrap();
            let doomed = pool.submit(|| panic!("on purpose")).unwrap();
            doomed.join().unwrap_err();
        });
        assert_eq!(pool.submit(spans).unwrap().join().unwrap(), NO_SPAN);
    });
}

#[test]
fn a_task_run_in_place_has_its_own_span_and_the_joiner_gets_its_back() {
    traced(|| {
        let pool = Executors::single();
        let (hand_over, handed) = mpsc::channel::<Vec<workcrew::TaskHandle<_>>>();
        let joiner = info_span!("joiner").in_scope(|| {
            pool.submit(move || {
                let _step = info_span!("step").entered();
                let inner = handed.recv().unwrap().into_iter();
                let mut seen = Vec::from_iter(inner.map(|task| task.join().unwrap()));
                seen.push(spans());
                seen
            })
        });
        let bare = pool.submit(spans).unwrap();
        let other = info_span!("other").in_scope(|| pool.submit(spans).unwrap());
        hand_over.send(vec![bare, other]).unwrap();
        assert_eq!(
            joiner.unwrap().join().unwrap(),
            [vec![], vec!["other"], vec!["joiner", "step"]]
        );
    });
}

#[test]
fn a_job_keeps_the_span_it_was_made_in_wherever_it_runs() {
    traced(|| {
        let (job, handle) = info_span!("made").in_scope(|| Job::with_handle(spans));
        let (bare_job, bare) = Job::with_handle(spans);
        let _running = info_span!("running").entered();
        job.run();
        bare_job.run();
        assert_eq!(handle.join().unwrap(), ["made"]);
        assert_eq!(bare.join().unwrap(), NO_SPAN);
        assert_eq!(spans(), ["running"]);
    });
}

#[test]
fn a_caller_that_runs_a_panicking_task_keeps_its_span() {
    traced(|| {
        let builder = ThreadPoolExecutor::builder().core_threads(1);
        let builder = builder.queue(SynchronousQueue::new()).policy(CallerRuns);
        let (pool, release) = (builder.build().unwrap(), Latch::new());
        let held = release.clone();
        pool.execute(move || held.wait()).unwrap();

        let _request = info_span!("request").entered();
        assert_eq!(pool.submit(spans).unwrap().join().unwrap(), ["request"]);
        std::panic::catch_unwind(|| _ = pool.execute(|| panic!("on purpose"))).unwrap_err();
        assert_eq!(spans(), ["request"]);
        release.open();
    });
}

#[test]
fn a_series_neither_runs_in_nor_keeps_the_span_that_scheduled_it() {
    traced(|| {
        let (clock, second) = (ManualClock::new(), Duration::from_secs(1));
        let builder = ScheduledExecutor::builder().threads(1).clock(clock.clone());
        let scheduler = builder.build().unwrap();
        let (report, reports) = mpsc::channel();
        let run = move || report.send(spans()).unwrap();
        let span = info_span!("series").entered();
        let series = scheduler
            .schedule_at_fixed_rate(second, second, run)
            .unwrap();
        let id = span.exit().id().unwrap();
        assert!(!is_open(&id));
        let once = info_span!("once").in_scope(|| scheduler.schedule(second, spans).unwrap());
        let bare = scheduler.schedule(2 * second, spans).unwrap();

        info_span!("clock").in_scope(|| (0..3).for_each(|_| clock.advance(second)));
        series.cancel();
        assert_eq!(Vec::from_iter(reports), [NO_SPAN; 3]);
        assert_eq!(once.join().unwrap(), ["once"]);
        assert_eq!(bare.join().unwrap(), NO_SPAN);
    });
}

#[test]
fn a_line_of_tasks_that_each_submit_the_next_starts_afresh() {
    fn link(pool: workcrew::Spawner, left: u32, depths: mpsc::Sender<usize>) {
        depths.send(spans().len()).unwrap();
        if left > 0 {
            let (_step, same) = (info_span!("step").entered(), pool.clone());
            pool.execute(move || link(same, left - 1, depths)).unwrap();
        }
    }

    traced(|| {
        let (pool, (report, depths)) = (Executors::fixed(2).unwrap(), mpsc::channel());
        link(pool.spawner(), 300, report);
        let expected = (0..=128).cycle().take(301);
        assert_eq!(Vec::from_iter(depths), Vec::from_iter(expected));
    });
}

#[test]
fn a_callback_runs_in_the_span_that_attached_it_or_in_none() {
    traced(|| {
        for (span, expected) in [(info_span!("mine"), vec!["mine"]), (Span::none(), vec![])] {
            let ((job, handle), (report, seen)) = (Job::with_handle(|| ()), mpsc::channel());
            span.in_scope(|| handle.on_done(move |_| report.send(spans()).unwrap()));
            let _other = info_span!("other").entered();
            drop(job);
            assert_eq!(seen.recv().unwrap(), expected);
            assert_eq!(spans(), ["other"]);
        }
    });
}

#[test]
fn a_span_closes_when_its_task_has_run_or_never_will() {
    traced(|| {
        let (pool, release) = (Executors::single(), Latch::new());
        let held = release.clone();
        pool.execute(move || held.wait()).unwrap();
        let submit = |span: Span| (span.id().unwrap(), span.in_scope(|| pool.submit(|| ())));
        let (run_span, run) = submit(info_span!("run"));
        let (cancelled_span, cancelled) = submit(info_span!("cancelled"));
        let (run, cancelled) = (run.unwrap(), cancelled.unwrap());
        assert!(is_open(&run_span) && is_open(&cancelled_span));

        cancelled.cancel();
        assert!(!is_open(&cancelled_span));
        release.open();
        assert!(run.wait_timeout(Duration::MAX));
        assert!(!is_open(&run_span));
    });
}

#[test]
fn a_subscriber_of_the_submitting_thread_alone_follows_too() {
    traced(|| {
        let pool = Executors::single();
        let seen = tracing::subscriber::with_default(Registry::default(), || {
            info_span!("local").in_scope(|| pool.submit(spans).unwrap().join().unwrap())
        });
        assert_eq!(seen, ["local"]);
        assert_eq!(pool.submit(spans).unwrap().join().unwrap(), NO_SPAN);
    });
}

#[test]
fn a_subscriber_that_panics_during_a_nested_join_loses_no_task() {
    /// Panics once, when a span is first left.
    struct Fragile(Once);

    impl tracing_subscriber::Layer<Registry> for Fragile {
        fn on_exit(&self, _: &tracing::Id, _: tracing_subscriber::layer::Context<'_, Registry>) {
            if !self.0.is_completed() {
                self.0.call_once(|| ());
                std::panic::resume_unwind(Box::new(()));
            }
        }
    }

    traced(|| {
        let (pool, ran) = (Executors::single(), Latch::new());
        let (spawner, announce) = (pool.spawner(), ran.clone());
        let outer = pool.submit(move || {
            let inner = spawner.submit(move || announce.open()).unwrap();
            let subscriber = Registry::default().with(Fragile(Once::new()));
            tracing::subscriber::with_default(subscriber, || {
                info_span!("joining").in_scope(|| inner.join())
            })
        });
        outer.unwrap().join().unwrap().unwrap();
        assert!(ran.is_open());
    });
}
