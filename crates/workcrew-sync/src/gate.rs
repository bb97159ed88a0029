//! An exact, resizable head count that costs each side one write to its own cache line.
//!
//! Two counters only ever rise. `entered` counts entries; `limit` counts exits plus all the room
//! ever granted. There is room while `entered < limit`.
//!
//! - An old copy of `limit` can only understate the room, so entrants keep one beside `entered`
//!   and read the real one only when the copy runs out.
//! - Room is taken away by raising `entered`, which fails any entry that was decided before.
//! - Each counter's low bit is a flag that the other side's write cannot miss.
//!
//! Growing releases and reading the limit acquires, so that whoever sees new room also sees what
//! was done to `entered` before it was granted. Raising `entered` releases too, and is acquired
//! before the limit is read, or an entry could be seen without the exit that made room for it.
//! Every other decision rests on the modification order of one word, and is `Relaxed`.

use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicU64, fence};
use crate::{CachePadded, Mutex};

/// In `entered`: [`Gate::try_enter`] lets nobody in.
const SHUT: u64 = 1;
/// In `limit`: [`Gate::leave`] reports that someone waits for room.
const WATCHED: u64 = 1;
/// One place, in either counter.
const PLACE: u64 = 2;

/// Why an entry failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barred {
    /// Every place is taken.
    Full,
    /// The gate is shut.
    Shut,
}

/// Admits up to a set number at a time.
#[derive(Debug)]
pub struct Gate {
    entry: CachePadded<Entry>,
    limit: CachePadded<AtomicU64>,
    sizes: Mutex<Sizes>,
}

#[derive(Debug)]
struct Entry {
    entered: AtomicU64,
    known_limit: AtomicU64,
}

#[derive(Debug)]
struct Sizes {
    size: u64,
    /// How much of `entered` is room taken away, in places.
    withdrawn: u64,
}

/// The free places, negative when over-full. The counters wrap; their difference does not.
#[inline]
fn room(entered: u64, limit: u64) -> i64 {
    (limit & !WATCHED).wrapping_sub(entered & !SHUT) as i64 / PLACE as i64
}

impl Gate {
    /// More than can be inside at once, as each needs memory.
    pub const UNBOUNDED: u64 = 1 << 40;
    /// More than can ever enter, for a gate that nobody leaves.
    pub const ENDLESS: u64 = 1 << 61;

    /// An open gate with `size` places.
    pub fn new(size: u64) -> Self {
        Self {
            entry: CachePadded::new(Entry {
                entered: AtomicU64::new(0),
                known_limit: AtomicU64::new(size * PLACE),
            }),
            limit: CachePadded::new(AtomicU64::new(size * PLACE)),
            sizes: Mutex::new(Sizes { size, withdrawn: 0 }),
        }
    }

    /// Takes a place if the gate is open and one is free.
    #[inline]
    pub fn try_enter(&self) -> Result<(), Barred> {
        self.enter(SHUT, 0)
    }

    /// Takes a place even if the gate is shut, with `extra` places beyond its size.
    pub fn enter_past_shut(&self, extra: u64) -> bool {
        self.enter(0, extra as i64).is_ok()
    }

    #[inline]
    fn enter(&self, barring: u64, extra: i64) -> Result<(), Barred> {
        let Entry {
            entered,
            known_limit,
        } = &*self.entry;
        let mut seen = entered.load(Relaxed);
        loop {
            if seen & barring != 0 {
                return Err(Barred::Shut);
            }
            if room(seen, known_limit.load(Acquire)) <= 0 {
                fence(Acquire);
                let limit = self.limit.load(Acquire);
                if room(seen, limit) + extra <= 0 {
                    return Err(Barred::Full);
                }
                known_limit.store(limit, Release);
            }
            match entered.compare_exchange(seen, seen.wrapping_add(PLACE), Release, Relaxed) {
                Ok(_) => return Ok(()),
                Err(newer) => seen = newer,
            }
        }
    }

    /// Enters whether or not there is room.
    pub fn force_enter(&self) {
        self.raise_entered(1);
    }

    fn raise_entered(&self, places: u64) {
        self.entry.entered.fetch_add(places * PLACE, Release);
    }

    /// Gives a place back. Returns whether the gate is [watched](Self::set_watched).
    #[inline]
    pub fn leave(&self) -> bool {
        self.limit.fetch_add(PLACE, Relaxed) & WATCHED != 0
    }

    /// Shuts or opens the gate. Once it is shut, the caller sees every entry made so far.
    pub fn set_shut(&self, shut: bool) {
        set_flag(&self.entry.entered, SHUT, shut);
    }

    /// Whether the gate is shut.
    #[inline]
    pub fn is_shut(&self) -> bool {
        self.entry.entered.load(Relaxed) & SHUT != 0
    }

    /// Each exit either is seen by the caller from now on, or sees this mark.
    pub fn set_watched(&self, watched: bool) {
        set_flag(&self.limit, WATCHED, watched);
    }

    /// Changes the number of places. Those inside stay.
    pub fn resize(&self, size: u64) {
        let mut sizes = self.sizes.lock();
        if size >= sizes.size {
            self.limit.fetch_add((size - sizes.size) * PLACE, Release);
        } else {
            let fewer = sizes.size - size;
            self.raise_entered(fewer);
            sizes.withdrawn = sizes.withdrawn.wrapping_add(fewer);
        }
        sizes.size = size;
    }

    /// How many are inside.
    pub fn occupancy(&self) -> u64 {
        let sizes = self.sizes.lock();
        let entered = self.entry.entered.load(Acquire);
        (sizes.size as i64 - room(entered, self.limit.load(Relaxed))).max(0) as u64
    }

    /// How many have ever entered.
    pub fn total_entered(&self) -> u64 {
        let sizes = self.sizes.lock();
        let entered = self.entry.entered.load(Relaxed);
        entered.wrapping_sub(sizes.withdrawn.wrapping_mul(PLACE)) / PLACE
    }
}

fn set_flag(word: &AtomicU64, flag: u64, on: bool) {
    if on {
        word.fetch_or(flag, Relaxed);
    } else {
        word.fetch_and(!flag, Relaxed);
    }
}

#[cfg(all(test, not(workcrew_loom)))]
mod tests {
    use super::*;

    #[test]
    fn counts_stay_exact_when_the_counters_wrap() {
        let gate = Gate::new(1);
        for round in 1..=20 {
            gate.resize(Gate::ENDLESS);
            assert_eq!(gate.try_enter(), Ok(()));
            gate.resize(1);
            assert_eq!(gate.try_enter(), Err(Barred::Full));
            assert_eq!((gate.occupancy(), gate.total_entered()), (1, round));
            gate.leave();
        }
    }
}
