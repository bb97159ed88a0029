//! A worker that a timer starts takes nothing over from another pool's threads.

use std::process::Command;

use workcrew::Lane;
use workcrew_testkit::prelude::*;

use crate::alone;
use crate::timer_thread::wait_until_gone;

#[derive(Clone, Debug, PartialEq)]
struct Settings {
    cpus: String,
    niceness: String,
}

fn settings() -> Settings {
    let read = |file| std::fs::read_to_string(format!("/proc/thread-self/{file}")).unwrap();
    let (status, stat) = (read("status"), read("stat"));
    let cpus = status.split("Cpus_allowed_list:").nth(1).unwrap();
    let niceness = stat.rsplit(')').next().unwrap().split_whitespace().nth(16);
    Settings {
        cpus: cpus.split_whitespace().next().unwrap().to_owned(),
        niceness: niceness.unwrap().to_owned(),
    }
}

fn run_on_this_thread(program: &str, arguments: &[&str]) {
    let path = std::fs::read_link("/proc/thread-self").unwrap();
    let mut command = Command::new(program);
    let output = command
        .args(arguments)
        .arg(path.file_name().unwrap())
        .output();
    assert!(output.unwrap().status.success(), "{program} failed");
}

/// Runs `test` after a pinned pool has started the timer thread, and again after a niced one has.
fn beside_another_pool(test: fn()) {
    let pin: fn() = || {
        let cpus = settings().cpus;
        run_on_this_thread("taskset", &["-pc", cpus.split([',', '-']).next().unwrap()]);
    };
    let nice: fn() = || run_on_this_thread("renice", &["19", "-p"]);
    alone(move || {
        for change in [pin, nice] {
            wait_until_gone();
            let (other, gate) = (Executors::single(), Gate::default());
            let (spawner, limited) = (other.spawner(), gate.task());
            let start_timer = move || {
                change();
                spawner.task().run_within(HOUR).execute(limited).unwrap();
            };
            other.execute(start_timer).unwrap();
            gate.started.wait_for(1);
            let _open = Defer::new(move || gate.open());
            test();
        }
    });
}

#[test]
fn when_an_adaptive_pool_grows() {
    beside_another_pool(|| {
        let workers = thread::available_parallelism().unwrap().get() + 2;
        let pool = Executors::adaptive(workers).unwrap();
        let (seen, together) = (Log::new(), Counter::new());
        for _ in 0..workers {
            let (seen, together) = (seen.clone(), together.clone());
            let task = move || {
                seen.push(settings());
                together.add();
                together.wait_for(workers);
            };
            pool.execute(task).unwrap();
        }
        together.wait_for(workers);
        assert_eq!(seen.events(), vec![settings(); workers]);
    });
}

#[test]
fn when_a_rate_releases_a_task() {
    beside_another_pool(|| {
        let pool = Executors::fixed(2).unwrap();
        let lane = Lane::builder().rate(1, MOMENT).build(pool.spawner());
        let (lane, gate) = (lane.unwrap(), Gate::default());
        lane.execute(gate.task()).unwrap();
        let seen = lane.submit(settings).unwrap().join();
        gate.open();
        assert_eq!(seen.unwrap(), settings());
    });
}

#[test]
fn when_an_expiry_submits() {
    beside_another_pool(|| {
        let (first, second) = (Executors::single(), Executors::single());
        let _busy = occupy(&first);
        let (spawner, (sender, seen)) = (second.spawner(), std::sync::mpsc::channel());
        let expiring = first.task().start_within(MOMENT).submit(|| ()).unwrap();
        expiring.on_done(move |_| {
            spawner
                .execute(move || _ = sender.send(settings()))
                .unwrap()
        });
        assert_eq!(seen.recv().unwrap(), settings());
    });
}
