//! The crawler as its site sees it. Rates and delays are tested on a manual clock.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Runtime;
use workcrew::{Executor, ManualExecutor};
use workcrew_testkit::{Gate, Log, linger, watchdog, with};

use super::*;
use crate::crawl::{AT_ONCE_PER_HOST, BACK_OFF, PER_SECOND_PER_HOST, RETRIES};
use crate::site::{BUSY, HOSTS, MISSING, PAGES, Request};

struct Crawl {
    runtime: Runtime,
    crawler: Arc<Crawler>,
    progress: ProgressBar,
}

impl Crawl {
    fn start(
        executor: impl Executor + 'static,
        observe: impl Fn(Request) + Clone + Send + Sync + 'static,
    ) -> Self {
        let (runtime, progress) = (Runtime::new().unwrap(), ProgressBar::hidden());
        progress.set_length(0);
        let crawler = Crawler::new(executor, progress.clone()).unwrap();
        crawler.visit(runtime.block_on(site::start(observe)).unwrap());
        Self {
            runtime,
            crawler,
            progress,
        }
    }

    fn assert_complete(&self) {
        let (report, failed) = (self.crawler.finish(), 2 * HOSTS);
        let summary = format!("{} fetched, {failed} failed, 0 unfinished", HOSTS * PAGES);
        assert_eq!(report.lines().nth(failed), Some(&*summary), "{report}");
        let pages = (HOSTS * PAGES + failed) as u64;
        assert_eq!(
            (self.progress.position(), self.progress.length()),
            (pages, Some(pages))
        );
    }
}

#[test]
fn each_host_gets_its_rate_and_retries_back_off() {
    watchdog(|| {
        let (manual, log) = (ManualExecutor::new(), Log::new());
        let observe = with!(manual, log => move |request| log.push((request, manual.now())));
        let crawl = Crawl::start(manual.clone(), observe);
        manual.run_until_idle();
        assert_eq!(log.events().len(), HOSTS * PER_SECOND_PER_HOST);
        manual.advance(Duration::from_secs(60));
        crawl.assert_complete();

        let times = |wanted: &dyn Fn(Request) -> bool| {
            let matching = log.events().into_iter().filter(|&(it, _)| wanted(it));
            Vec::from_iter(matching.map(|(_, time)| time))
        };
        for host in 0..HOSTS {
            for window in times(&|it| it.host == host).windows(PER_SECOND_PER_HOST + 1) {
                assert!(window[PER_SECOND_PER_HOST] - window[0] >= Duration::from_secs(1));
            }
            for request in (0..=MISSING).map(|page| Request { host, page }) {
                let attempts = times(&|it| it == request);
                let retries = match request.page {
                    BUSY => RETRIES as usize,
                    _ => request.fails_once().into(),
                };
                assert_eq!(attempts.len(), 1 + retries, "{request:?}");
                for (pair, retry) in attempts.windows(2).zip(0..) {
                    assert!(
                        pair[1] - pair[0] >= BACK_OFF * 2u32.pow(retry),
                        "{request:?}"
                    );
                }
            }
        }
    });
}

#[test]
fn one_thread_finishes_the_crawl() {
    watchdog(|| {
        let pool = Executors::fixed(1).unwrap();
        let crawl = Crawl::start(pool.spawner(), |_| ());
        let status = crawl.runtime.block_on(run(&pool, std::future::pending()));
        assert_eq!(status.unwrap(), ExitCode::SUCCESS);
        crawl.assert_complete();
    });
}

#[test]
fn slow_hosts_get_their_limit_and_an_abort_lets_only_those_requests_end() {
    watchdog(|| {
        let (pool, gate, log) = (Executors::fixed(16).unwrap(), Gate::default(), Log::new());
        let hold = with!(gate, log => move |request: Request| {
            if request.page != 0 {
                log.push(request.host);
                gate.pass();
            }
        });
        let crawl = Crawl::start(pool.spawner(), hold);
        let in_flight = HOSTS * AT_ONCE_PER_HOST;
        gate.started.wait_for(in_flight);
        linger();

        crawl.runtime.block_on(async {
            let mut aborting = std::pin::pin!(run(&pool, async { Ok(()) }));
            // This poll stops the pool, and then waits for the requests in flight.
            assert!(futures::poll!(&mut aborting).is_pending());
            gate.open();
            assert_eq!(aborting.await.unwrap(), ExitCode::from(ABORTED));
        });
        let each_host = (0..HOSTS).flat_map(|host| [host; AT_ONCE_PER_HOST]);
        assert_eq!(log.sorted(), Vec::from_iter(each_host));
        let fetched = HOSTS + in_flight;
        let unfinished = HOSTS * (MISSING + 1) - fetched;
        let summary = format!("{fetched} fetched, 0 failed, {unfinished} unfinished");
        assert_eq!(crawl.crawler.finish(), summary);
    });
}
