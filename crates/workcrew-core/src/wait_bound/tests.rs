//! The bound in front of simulated threads. Times are in microseconds.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::*;

const MS: u64 = 1000;
const TARGET: u64 = 100 * MS;
const THREADS: usize = 8;

#[derive(Default)]
struct Outcome {
    /// When each accepted task came, and how long it waited.
    waits: Vec<(u64, u64)>,
    refused: usize,
}

impl Outcome {
    fn waits_from(&self, moment: u64) -> Vec<u64> {
        let later = self.waits.iter().filter(|(came, _)| *came >= moment);
        let mut waits: Vec<_> = later.map(|(_, wait)| *wait).collect();
        waits.sort_unstable();
        waits
    }
}

/// The bound is told of `THREADS`, of which only `threads` serve the queue.
fn simulate(threads: usize, arrivals: &[u64], run_time: impl Fn(u64) -> u64) -> Outcome {
    let (epoch, micros) = (Instant::now(), Duration::from_micros);
    let mut bound = WaitBound::new(micros(TARGET), epoch);
    let (mut queue, mut ends) = (VecDeque::new(), BinaryHeap::new());
    let (mut outcome, mut arrivals) = (Outcome::default(), arrivals.iter().copied().peekable());
    loop {
        let now = match (ends.peek(), arrivals.peek()) {
            (Some(&Reverse((end, took))), next) if next.is_none_or(|&next| end <= next) => {
                ends.pop();
                bound.ran(micros(took));
                end
            }
            (_, Some(&now)) => {
                arrivals.next();
                let servers = Servers {
                    threads: THREADS,
                    running: ends.len(),
                    spacing: Duration::ZERO,
                };
                if queue.len() < bound.places(servers, epoch + micros(now)) {
                    queue.push_back(now);
                } else {
                    bound.refused(epoch + micros(now));
                    outcome.refused += 1;
                }
                now
            }
            _ => return outcome,
        };
        while ends.len() < threads
            && let Some(came) = queue.pop_front()
        {
            outcome.waits.push((came, now - came));
            ends.push(Reverse((now + run_time(now), run_time(now))));
        }
        bound.observe(queue.len(), epoch + micros(now));
    }
}

/// Four seconds of random arrivals, at `load` times what `THREADS` can do with tasks of 4 ms.
fn arrivals(load: f64) -> Vec<u64> {
    let (mut rng, mut now) = (fastrand::Rng::with_seed(1), 0.0);
    let next = || {
        now -= (1.0 - rng.f64()).ln() * 500.0 / load;
        Some(now as u64).filter(|&now| now < 4000 * MS)
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn overload_is_served_at_capacity_with_short_waits() {
    for load in [1.5, 3.0, 10.0] {
        let waits = simulate(THREADS, &arrivals(load), |_| 4 * MS).waits_from(0);
        assert!(waits.len() > 7900, "{} at {load}", waits.len());
        assert!(waits[waits.len() / 2] < 12 * MS, "at {load}");
        assert!(waits[waits.len() - 1] < TARGET + 5 * MS, "at {load}");
    }
}

#[test]
fn load_below_capacity_and_bursts_that_fit_are_never_refused() {
    assert_eq!(simulate(THREADS, &arrivals(0.8), |_| 4 * MS).refused, 0);
    let mut bursts = arrivals(0.2);
    bursts.extend((1..13).flat_map(|burst| [burst * 300 * MS; 180]));
    bursts.sort_unstable();
    assert_eq!(simulate(THREADS, &bursts, |_| 4 * MS).refused, 0);
}

#[test]
fn a_burst_is_cut_to_what_fits_even_after_an_overload() {
    let mut arrivals = arrivals(3.0);
    arrivals.extend([5000 * MS; 1000]);
    let accepted = simulate(THREADS, &arrivals, |_| 4 * MS).waits_from(5000 * MS);
    assert!((200..=210).contains(&accepted.len()), "{}", accepted.len());
}

#[test]
fn it_follows_a_tenfold_slowdown_within_a_second() {
    let run_time = |now| if now < 2000 * MS { 4 * MS } else { 40 * MS };
    let waits = simulate(THREADS, &arrivals(0.8), run_time).waits_from(3000 * MS);
    assert!(waits.len() >= 195 && waits[waits.len() - 1] <= 40 * MS);
}

#[test]
fn it_allows_for_threads_that_serve_someone_else() {
    let waits = simulate(1, &arrivals(1.0), |_| 4 * MS).waits_from(2000 * MS);
    assert!(waits.len() >= 495 && waits[waits.len() / 2] < 20 * MS);
}

#[test]
fn a_queue_whose_oldest_task_has_waited_the_target_is_full() {
    let mut arrivals = vec![0; THREADS + 1];
    arrivals.extend([TARGET - 1, TARGET]);
    let outcome = simulate(THREADS, &arrivals, |_| 60_000 * MS);
    assert_eq!((outcome.waits.len(), outcome.refused), (THREADS + 2, 1));
}
