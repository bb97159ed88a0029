//! Makes the operating system really refuse threads.
//!
//! The limit on processes does not bind root, so a child process limits its address space and asks
//! for stacks so large that only a few fit, with room to spare for the heap.

use std::error::Error;
use std::process::Command;
use std::sync::{Arc, RwLock};
use std::{env, io};

use rlimit::Resource;
use workcrew::prelude::*;
use workcrew::queue::ArrayBlockingQueue;
use workcrew::{
    ExecutorService, Growth, Job, RejectReason, Rejected, ThreadPoolExecutor, WorkStealingExecutor,
};

use crate::ledger::Count;
use crate::watchdog::{poll_until, watch};

/// What a worker reserves, which is twice what its tasks are promised.
const STACK: usize = 1 << 30;
const STACKS_THAT_FIT: usize = 3;
const MAX_THREADS: usize = 8;
const CAPACITY: usize = 4;

/// Runs the phase in a child process, so that its limit touches nothing else.
pub fn run_child() {
    let program = env::current_exe().expect("the path of this program");
    let status = Command::new(program).arg("--confined").status();
    assert!(status.expect("a child").success(), "the child failed");
}

/// The child's side.
pub fn run_confined() {
    for growth in [Growth::QueueFirst, Growth::ThreadsFirst] {
        let builder = ThreadPoolExecutor::builder()
            .core_threads(2)
            .max_threads(MAX_THREADS)
            .queue(ArrayBlockingQueue::new(CAPACITY).expect("a valid capacity"))
            .growth(growth)
            .stack_size(STACK / 2);
        let pool = Arc::new(builder.build().expect("a valid pool"));
        let watched = Arc::downgrade(&pool);
        watch("refused threads", move || {
            format!("{:#?}", watched.upgrade())
        });
        let error = refuses_until_a_thread_fits(&*pool);
        grows_as_far_as_it_can(&pool);
        println!("refusal: a {growth:?} pool carried on and grew again after: {error}");
    }

    let builder = WorkStealingExecutor::builder().threads(MAX_THREADS);
    let stealing = builder.stack_size(STACK / 2).build().expect("a valid pool");
    let error = refuses_until_a_thread_fits(&stealing);
    stealing.close();
    println!("refusal: a work-stealing pool carried on after: {error}");
}

/// Leaves the executor with one thread and no room for another. Returns the system's error.
fn refuses_until_a_thread_fits(executor: &dyn ExecutorService) -> String {
    allow_stacks(0);
    let refused = executor.execute(|| panic!("a refused task ran"));
    let error = os_error(&refused.expect_err("a task was accepted with no thread to run it"));

    allow_stacks(1);
    let submit = |n| executor.submit(move || n).expect("one thread is enough");
    for n in 0..100 {
        assert_eq!(submit(n).join().expect("a result"), n);
    }
    error
}

fn grows_as_far_as_it_can(pool: &ThreadPoolExecutor) {
    let gate = Arc::new(RwLock::new(()));
    let shut = gate.write().unwrap();
    let ran = Arc::new(Count::default());
    let fill = || loop {
        let (gate, ran) = (Arc::clone(&gate), Arc::clone(&ran));
        let submitted = pool.execute(move || {
            drop(gate.read());
            ran.add();
        });
        if let Err(refused) = submitted {
            break refused;
        }
    };
    let assert_holds = |threads| {
        poll_until(|| pool.stats().active == threads);
        let stats = pool.stats();
        assert_eq!((stats.threads, stats.queued), (threads, CAPACITY));
    };

    allow_stacks(STACKS_THAT_FIT - pool.stats().threads);
    os_error(&fill());
    assert_holds(STACKS_THAT_FIT);

    allow_stacks(2 * MAX_THREADS);
    assert_eq!(fill().reason(), RejectReason::Saturated);
    assert_holds(MAX_THREADS);

    drop(shut);
    pool.close();
    assert_eq!(ran.get(), (MAX_THREADS + CAPACITY) as u64);
}

fn os_error(refused: &Rejected<Job>) -> String {
    assert_eq!(refused.reason(), RejectReason::SpawnFailed);
    let source = refused.source().and_then(|e| e.downcast_ref::<io::Error>());
    let source = source.expect("an I/O error as the source");
    assert!(
        source.raw_os_error().is_some(),
        "not the system's: {source}"
    );
    source.to_string()
}

/// Limits the address space to what is mapped now, `stacks` more stacks, and most of another.
fn allow_stacks(stacks: usize) {
    let usage = memory_stats::memory_stats().expect("the process's memory use");
    let soft = usage.virtual_mem + stacks * STACK + STACK / 8 * 7;
    let hard = Resource::AS.get_hard().expect("the address space limit");
    let limited = Resource::AS.set(soft as u64, hard);
    limited.expect("a new address space limit");
}
