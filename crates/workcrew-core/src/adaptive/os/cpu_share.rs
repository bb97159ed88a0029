//! Judges workers by how many CPUs they keep busy, where the system tells only their CPU time.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::adaptive::Usage;

/// CPU time may be counted in ticks of 16 ms, so readings are compared over at least this long.
const SHORTEST: Duration = Duration::from_millis(100);
/// A reading that is older than this may be of another load.
const LONGEST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct CpuShare {
    read_at: Option<Instant>,
    times: BTreeMap<u32, Duration>,
    verdict: Option<Usage>,
}

impl CpuShare {
    /// `times` gives each worker's id and CPU time, and is read only if a reading is due.
    pub(super) fn usage(
        &mut self,
        now: Instant,
        times: impl Iterator<Item = (u32, Duration)>,
        cpus: usize,
    ) -> Usage {
        let elapsed = self.read_at.map_or(Duration::MAX, |then| now - then);
        if elapsed >= SHORTEST {
            let before = std::mem::replace(&mut self.times, times.collect());
            let used = (self.times.iter())
                .map(|(id, time)| time.saturating_sub(before.get(id).copied().unwrap_or_default()));
            let share = used.sum::<Duration>().div_duration_f64(elapsed) / cpus as f64;
            self.read_at = Some(now);
            self.verdict = match share {
                _ if elapsed > LONGEST || self.times.is_empty() => None,
                ..0.1 => Some(Usage::Blocked),
                // Other programs take their part of the CPUs, so this is far less than all.
                0.4.. if self.times.len() >= cpus => Some(Usage::Computing),
                _ => None,
            };
        }
        self.verdict.unwrap_or(Usage::Unknown)
    }
}

#[cfg(test)]
mod tests {
    use super::Usage::{Blocked, Computing, Unknown};
    use super::*;

    #[test]
    fn workers_are_judged_by_their_recent_share_of_the_cpus() {
        let (mut share, start) = (CpuShare::default(), Instant::now());
        let mut at = |millis, used_by_each| {
            let times = (0..4).map(|id| (id, Duration::from_millis(used_by_each)));
            share.usage(start + Duration::from_millis(millis), times, 2)
        };
        assert_eq!(at(0, 500), Unknown);
        assert_eq!(at(100, 550), Computing);
        assert_eq!(at(110, 550), Computing);
        assert_eq!(at(200, 551), Blocked);
        assert_eq!(at(300, 561), Unknown);
        assert_eq!(at(9000, 600), Unknown);
    }
}
