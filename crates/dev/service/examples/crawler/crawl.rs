//! The crawl: each request is a task in its host's lane, and submits the requests that follow it.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use indicatif::ProgressBar;
use ureq::http::{Uri, uri::Authority};
use workcrew::{Executor, KeyedLanes, Lane, prelude::*};

pub const AT_ONCE_PER_HOST: usize = 2;
pub const PER_SECOND_PER_HOST: usize = 10;
pub const RETRIES: u32 = 3;
/// The wait before the first retry. It doubles for each one after.
pub const BACK_OFF: Duration = Duration::from_millis(200);
/// It also bounds how long an abort takes.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

enum Page {
    Unfinished,
    Fetched,
    Failed(ureq::Error),
}

pub struct Crawler {
    hosts: KeyedLanes<Option<Authority>>,
    client: ureq::Agent,
    pages: Mutex<BTreeMap<String, Page>>,
    progress: ProgressBar,
}

impl Crawler {
    pub fn new(executor: impl Executor + 'static, progress: ProgressBar) -> Result<Arc<Self>> {
        let hosts = Lane::builder()
            .limit(AT_ONCE_PER_HOST)
            .rate(PER_SECOND_PER_HOST, Duration::from_secs(1))
            .build_keyed(executor)?;
        let client = ureq::Agent::config_builder().proxy(None);
        Ok(Arc::new(Self {
            hosts,
            client: client.timeout_global(Some(REQUEST_TIMEOUT)).build().into(),
            pages: Mutex::default(),
            progress,
        }))
    }

    /// Crawls from `url`, unless it has been seen.
    pub fn visit(self: &Arc<Self>, url: Uri) {
        let mut pages = self.pages.lock().unwrap();
        if let Entry::Vacant(page) = pages.entry(url.to_string()) {
            page.insert(Page::Unfinished);
            drop(pages);
            self.progress.inc_length(1);
            self.request(url);
        }
    }

    /// No thread is held between attempts, nor while the host is at its limit or rate.
    fn request(self: &Arc<Self>, url: Uri) {
        let (host, address) = (self.hosts.key(url.authority().cloned()), url.to_string());
        let (crawler, back_off) = (self.clone(), (0..RETRIES).map(|n| BACK_OFF * 2u32.pow(n)));
        let task = host.task().name(address.clone());
        // The lanes are unbounded, so a refusal means an abort, and the page stays unfinished.
        let Ok(fetching) = task.submit_retrying(back_off, move || crawler.fetch(&url)) else {
            return;
        };
        let crawler = self.clone();
        fetching.on_done(move |result| {
            if let Ok(last_attempt) = result {
                let page = last_attempt.unwrap_or_else(Page::Failed);
                crawler.pages.lock().unwrap().insert(address, page);
                crawler.progress.inc(1);
            }
        });
    }

    /// It fails only where another attempt may do better.
    fn fetch(self: &Arc<Self>, url: &Uri) -> Result<Page, ureq::Error> {
        let response = self.client.get(url).call();
        match response.and_then(|response| response.into_body().read_to_string()) {
            Ok(links) => {
                for link in links.lines().filter_map(|line| line.parse().ok()) {
                    self.visit(link);
                }
                Ok(Page::Fetched)
            }
            Err(error) if may_pass(&error) => Err(error),
            Err(error) => Ok(Page::Failed(error)),
        }
    }

    /// Leaves the progress bar where it is, and says what became of the pages.
    pub fn finish(&self) -> String {
        self.progress.abandon();
        let (mut fetched, mut unfinished, mut failures) = (0, 0, Vec::new());
        for (url, page) in self.pages.lock().unwrap().iter() {
            match page {
                Page::Fetched => fetched += 1,
                Page::Unfinished => unfinished += 1,
                Page::Failed(error) => failures.push(format!("{url}: {error}\n")),
            }
        }
        let (failed, failures) = (failures.len(), failures.concat());
        format!("{failures}{fetched} fetched, {failed} failed, {unfinished} unfinished")
    }
}

fn may_pass(error: &ureq::Error) -> bool {
    use ureq::Error::{Io, StatusCode, Timeout};
    matches!(error, StatusCode(429 | 500..) | Io(_) | Timeout(_))
}
