//! The tasks of one key.
//!
//! A key usually has one task with a permit, and plain closures behind it. Those take no more than
//! the queue itself and a ring, and everything else is kept in maps that few keys ever have.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use workcrew_core::__private::Line;
use workcrew_sync::__private::TimerKey;
use workcrew_sync::Deadline;
use workcrew_task::Job;

use super::entry::Content;
use super::room::Timed;
use super::shares::Account;
use super::{Entry, Stage};

/// A ring this small is not worth shrinking.
const SMALL: usize = 256;

/// With a key of one word, this fills two cache lines.
#[repr(align(64))]
pub(crate) struct Queue<K> {
    pub(super) key: K,
    pub(super) hash: u32,

    /// How many tasks wait for a permit, whatever their priority.
    pub(super) waiting: u32,
    /// How many tasks have a permit and have not started.
    pub(super) released: u32,
    /// How many tasks are running, on a permit of their own or a borrowed one.
    pub(super) running: u32,
    /// How many of the key's permits are out.
    pub(super) permits: u32,
    /// A thread is taking a task to the lane's parent, and the next must not overtake it.
    pub(crate) is_delivering: bool,
    /// One of the tasks that have been given a permit.
    holder: Option<Entry>,
    /// The waiting tasks whose priority is 0 or does not count.
    pub(super) in_order: VecDeque<Waiting>,
    pub(super) rare: Option<Box<Rare>>,
}

pub(super) enum Waiting {
    /// A bare closure, and its place in submission order. Nothing refers to it, so it needs no entry.
    Closure(Job, u64),
    /// The serial of an entry, which may have stopped waiting since.
    Entry(u32),
}

/// The task that a key would give up to an eviction.
pub(super) struct Victim {
    pub(super) number: u64,
    /// `None` for a closure that is first in order, and has no entry yet.
    pub(super) serial: Option<u32>,
}

#[derive(Default)]
pub(super) struct Rare {
    /// The other tasks that have been given a permit, by serial.
    holders: BTreeMap<u32, Entry>,
    /// The entries of those that have not.
    pub(super) kept: BTreeMap<u32, Entry>,
    /// The serials of the tasks that do not wait in order, by priority and then by age.
    pub(super) by_priority: BTreeMap<(Reverse<i32>, u64), u32>,
    pub(super) delayed: u32,
    /// The starts of the last period, oldest first.
    pub(super) starts: VecDeque<Instant>,
    /// A task has taken a start that another had reserved, so that one must check the rate again.
    pub(super) is_overdrawn: bool,
    pub(super) timer: Option<(Deadline, TimerKey)>,
    pub(super) line: Line,
    pub(super) timed: Option<Box<Timed>>,
    pub(super) account: Account,
}

impl<K> Queue<K> {
    #[inline(always)]
    pub(super) fn new(key: K, hash: u32, rare: Option<Box<Rare>>) -> Self {
        Self {
            key,
            hash,

            waiting: 0,
            released: 0,
            running: 0,
            permits: 0,
            is_delivering: false,
            holder: None,
            in_order: VecDeque::new(),
            rare,
        }
    }

    pub(super) fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    pub(super) fn delayed(&self) -> u32 {
        self.rare.as_ref().map_or(0, |rare| rare.delayed)
    }

    /// Whether it has a task that is ready or running.
    pub(super) fn is_busy(&self) -> bool {
        self.waiting + self.released + self.running > 0
    }

    #[inline(always)]
    pub(super) fn is_unused(&self) -> bool {
        let is_empty =
            |it: &Rare| it.holders.is_empty() && it.kept.is_empty() && it.line.is_empty();
        self.holder.is_none()
            && self.waiting == 0
            && !self.is_delivering
            && self.rare.as_deref().is_none_or(is_empty)
    }

    /// Whether it is unused, and neither its starts nor its share still count.
    #[inline(always)]
    pub(super) fn can_be_forgotten(&self) -> bool {
        let is_remembered = |rare: &Rare| !rare.starts.is_empty() || rare.account.is_listed();
        self.is_unused() && !self.rare.as_deref().is_some_and(is_remembered)
    }

    /// A loose entry for a job, which the caller must add.
    #[inline(always)]
    pub(super) fn new_entry(&self, job: Job, number: u64) -> Entry {
        let mut serial = number as u32;
        while self.entry(serial).is_some() {
            serial = serial.wrapping_add(1);
        }
        Entry {
            content: Content::Job(job),
            number,
            serial,
            stage: Stage::Loose,
            is_held: false,
            is_spoken_for: false,
            rare: None,
        }
    }

    #[inline(always)]
    pub(super) fn entry(&self, serial: u32) -> Option<&Entry> {
        let holder = self.holder.as_ref().filter(|it| it.serial == serial);
        holder.or_else(|| self.rare.as_ref()?.entry(serial))
    }

    #[inline(always)]
    pub(super) fn entry_mut(&mut self, serial: u32) -> Option<&mut Entry> {
        let holder = self.holder.as_mut().filter(|it| it.serial == serial);
        holder.or_else(|| self.rare.as_mut()?.entry_mut(serial))
    }

    /// The entries that have been given a permit. All but the first are in order of age.
    pub(super) fn holders(&self) -> impl Iterator<Item = &Entry> {
        (self.holder.iter()).chain(self.rare.iter().flat_map(|rare| rare.holders.values()))
    }

    /// The oldest of the least urgent tasks that wait, or else of the first `released` that have a permit.
    pub(super) fn victim(&self, released: usize) -> Option<Victim> {
        let ranked = self.rare.as_ref().and_then(|rare| {
            let &(lowest, _) = rare.by_priority.keys().next_back()?;
            rare.by_priority.range((lowest, 0)..).next()
        });
        let entry = match (ranked, self.in_order.front()) {
            (Some((&(Reverse(..0), _), &serial)), _)
            | (Some((_, &serial)), None)
            | (_, Some(&Waiting::Entry(serial))) => self.entry(serial),
            (_, Some(&Waiting::Closure(_, number))) => {
                return Some(Victim {
                    number,
                    serial: None,
                });
            }
            (None, None) => {
                let is_free = |it: &&Entry| it.stage == Stage::Released && !it.is_spoken_for;
                let free = self.holders().filter(is_free).take(released);
                free.min_by_key(|it| (it.priority(), it.number))
            }
        };
        entry.map(|it| Victim {
            number: it.number,
            serial: Some(it.serial),
        })
    }

    /// The entry is made in its place, because copying one that was just written stalls the processor.
    #[inline(always)]
    pub(super) fn add_holder(&mut self, make: impl FnOnce() -> Entry) {
        if let vacant @ None = &mut self.holder {
            return *vacant = Some(make());
        }
        let entry = make();
        self.rare_mut().holders.insert(entry.serial, entry);
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, serial: u32) {
        match self.holder.as_ref().is_some_and(|it| it.serial == serial) {
            true => self.holder = None,
            false => self.rare_mut().remove(serial),
        }
    }

    /// Gives the closure at this place in order an entry, and returns the serial of what is there.
    pub(super) fn serial_at(&mut self, place: usize) -> u32 {
        let serial = match std::mem::replace(&mut self.in_order[place], Waiting::Entry(0)) {
            Waiting::Entry(serial) => serial,
            Waiting::Closure(job, number) => {
                let mut entry = self.new_entry(job, number);
                (entry.stage, entry.is_held) = (Stage::Waiting, true);
                let serial = entry.serial;
                self.rare_mut().kept.insert(serial, entry);
                serial
            }
        };
        self.in_order[place] = Waiting::Entry(serial);
        serial
    }

    /// Drops the places of tasks that have stopped waiting: at once if they are first, and
    /// otherwise once they are the greater part.
    pub(super) fn drop_stale_places(&mut self) {
        let Some(rare) = &self.rare else { return };
        let is_live = |place: &Waiting| match place {
            Waiting::Closure(..) => true,
            Waiting::Entry(serial) => rare
                .kept
                .get(serial)
                .is_some_and(|it| it.stage == Stage::Waiting),
        };
        while self.in_order.front().is_some_and(|place| !is_live(place)) {
            self.in_order.pop_front();
        }
        if self.in_order.len() > 2 * self.waiting as usize {
            self.in_order.retain(is_live);
        }
        self.shrink();
    }

    #[inline(always)]
    pub(super) fn shrink(&mut self) {
        if self.in_order.capacity() > SMALL.max(self.in_order.len() * 8) {
            self.in_order.shrink_to(self.in_order.len() * 2);
        }
    }
}

impl Rare {
    #[inline(never)]
    fn entry(&self, serial: u32) -> Option<&Entry> {
        self.holders.get(&serial).or_else(|| self.kept.get(&serial))
    }

    #[inline(never)]
    fn entry_mut(&mut self, serial: u32) -> Option<&mut Entry> {
        (self.holders.get_mut(&serial)).or_else(|| self.kept.get_mut(&serial))
    }

    #[inline(never)]
    fn remove(&mut self, serial: u32) {
        (self.holders.remove(&serial)).or_else(|| self.kept.remove(&serial));
    }
}
