//! Everything works the same through a reference, a box, an `Arc` or a spawner.

use workcrew::{CompletionService, Executor, ExecutorService};
use workcrew_testkit::prelude::*;

fn use_every_combinator<E: Executor + ?Sized>(executor: &E) {
    let ran = Latch::new();
    executor.execute(with!(ran => move || ran.open())).unwrap();
    ran.wait();
    assert_matches!(executor.submit(|| 1).unwrap().join(), Ok(1));
    assert_matches!(
        executor.task().priority(1).submit(|| 2).unwrap().join(),
        Ok(2)
    );
    assert_matches!(executor.invoke_all([|| 3])[..], [Ok(3)]);
    assert_matches!(executor.invoke_all_timeout([|| 4], FOR_EVER)[..], [Ok(4)]);
    assert_matches!(executor.invoke_any([|| Ok::<_, ()>(5)]), Ok(5));
    assert_matches!(executor.map([6], 1, |n| n).next(), Some(Ok(6)));
    assert_matches!(executor.map_unordered([7], 1, |n| n).next(), Some(Ok(7)));
    assert_matches!(executor.scope(|s| s.submit(|| 8)?.join()), Ok(8));
    let mut service = CompletionService::new(executor);
    service.submit(|| 9).unwrap();
    assert_matches!(service.next(), Some(Ok(9)));
}

fn use_the_whole_service(service: impl ExecutorService) {
    use_every_combinator(&service);
    let busy = occupy(&service);
    service.execute(|| ()).unwrap();
    assert!(!service.is_shutdown());
    service.shutdown();
    assert!(service.is_shutdown());
    assert!(!service.await_termination(Duration::ZERO));
    assert!(!service.is_terminated());
    assert_eq!(service.shutdown_now().len(), 1);
    drop(busy);
    service.close();
    assert!(service.is_terminated());
    assert!(service.await_termination(Duration::ZERO));
}

#[test]
fn an_unsized_executor_has_every_combinator() {
    on_each_executor(1, |pool| use_every_combinator::<dyn Executor>(&*pool));
}

#[test]
fn a_reference_is_a_service() {
    on_each_executor(1, |pool| {
        use_the_whole_service(&*pool as &dyn ExecutorService)
    });
}

#[test]
fn an_arc_is_a_service() {
    on_each_executor(1, |pool| {
        use_the_whole_service(pool as Arc<dyn ExecutorService>)
    });
}

#[test]
fn a_box_is_a_service() {
    watchdog(|| use_the_whole_service(Box::new(Executors::single()) as Box<dyn ExecutorService>));
}

#[test]
fn spawners_have_every_combinator() {
    watchdog(|| {
        use_every_combinator(&Executors::cached().spawner());
        #[cfg(feature = "steal")]
        use_every_combinator(&Executors::work_stealing(2).unwrap().spawner());
    });
}

#[test]
fn an_executor_of_ones_own_gets_every_combinator_from_one_method() {
    watchdog(|| {
        thread::scope(|threads| {
            use_every_combinator(&FnExecutor(|job: Job| {
                threads.spawn(move || job.run());
                Ok(())
            }));
        });
    });
}
