//! `DiscardOldest` returns, whatever a custom queue answers.

use workcrew::policy::DiscardOldest;
use workcrew::queue::{CustomBlockingQueue, Storage};
use workcrew_testkit::prelude::*;

/// Gives up none of its jobs.
struct Protective {
    jobs: Fifo,
    panics: bool,
}

impl Storage<Job> for Protective {
    fn push(&mut self, job: Job) {
        self.jobs.push(job);
    }

    fn pop(&mut self) -> Option<Job> {
        self.jobs.pop()
    }

    fn retain(&mut self, keep: &mut dyn FnMut(&Job) -> bool) {
        self.jobs.retain(keep);
    }

    fn evict(&mut self) -> Option<Job> {
        if self.panics {
            boom();
        }
        None
    }
}

#[test]
fn the_new_task_is_discarded_if_the_queue_gives_up_none() {
    for panics in [false, true] {
        watchdog(move || {
            let jobs = Fifo::default();
            let queue = CustomBlockingQueue::bounded(1, Protective { jobs, panics }).unwrap();
            let builder = sized(1, 1).queue(queue).policy(DiscardOldest);
            let pool = builder.build().unwrap();
            let (busy, protected) = (occupy(&pool), pool.submit(|| 7).unwrap());
            let newcomer = promptly(|| pool.submit(|| 8)).unwrap();
            assert_matches!(newcomer.join(), Err(TaskError::Discarded));
            drop(busy);
            assert_eq!(protected.join().unwrap(), 7);
            close_and_audit(&pool);
        });
    }
}
