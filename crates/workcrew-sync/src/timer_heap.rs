//! Values in due order, any of which can be taken out early.
//!
//! The values sit in a binary heap. A key names a slot of a slab, and the slot says where in the
//! heap its value is now.

use std::fmt;
use std::mem::ManuallyDrop;
use std::time::Instant;

use crate::Deadline;

/// Room for this many is kept, so that a heap which is often empty does not allocate each time.
const KEPT_CAPACITY: usize = 8;
const NO_SLOT: u32 = u32::MAX;

/// Names a value in a [`TimerHeap`]. Once that value has left, it names nothing. Keys are in
/// order of insertion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerKey {
    serial: u64,
    slot: u32,
}

impl TimerKey {
    /// A short form, for [`TimerHeap::in_slot`]. A later value may be given the same slot.
    #[inline]
    pub fn slot(self) -> u32 {
        self.slot
    }
}

/// A view of a value in a [`TimerHeap`].
#[derive(Debug)]
pub struct TimerRef<'a, T> {
    /// When it is due.
    pub due: Deadline,
    /// What removes it.
    pub key: TimerKey,
    /// The value itself.
    pub value: &'a T,
}

/// The value comes first, with no padding before it. Otherwise it is copied together with that
/// padding, out of alignment, which stalls the CPU.
#[repr(C)]
struct Node<T> {
    value: T,
    serial: u64,
    due: Deadline,
    slot: u32,
}

impl<T> Node<T> {
    #[inline]
    fn precedes(&self, other: &Self) -> bool {
        let by_due = self.due.cmp(&other.due);
        by_due.then(self.serial.cmp(&other.serial)).is_lt()
    }

    #[inline]
    fn view(&self) -> TimerRef<'_, T> {
        let (serial, slot) = (self.serial, self.slot);
        TimerRef {
            due: self.due,
            key: TimerKey { serial, slot },
            value: &self.value,
        }
    }
}

/// Values in due order, and in order of insertion where they are due together.
///
/// It gives memory back as it empties. A value that was inserted during a burst keeps four bytes for
/// each value of that burst, until it leaves too.
pub struct TimerHeap<T> {
    nodes: Vec<Node<T>>,
    /// A slot in use holds its node's position, and a free one holds the next free slot.
    slots: Vec<u32>,
    first_free: u32,
    inserted: u64,
    /// Removals to go before the next try at shrinking `slots`, which pay for that try.
    next_trim: usize,
}

impl<T> Default for TimerHeap<T> {
    fn default() -> Self {
        Self {
            nodes: Vec::new(),
            slots: Vec::new(),
            first_free: NO_SLOT,
            inserted: 0,
            next_trim: 0,
        }
    }
}

impl<T> TimerHeap<T> {
    /// How many values it holds.
    #[inline]
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Whether it holds none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// Adds a value.
    ///
    /// # Panics
    /// If it holds `u32::MAX` values already.
    #[inline(always)]
    pub fn insert(&mut self, due: Deadline, value: T) -> TimerKey {
        // With nothing to drop on a panic, the node is built in its place. A copy by way of the
        // stack would stall the CPU.
        let value = ManuallyDrop::new(value);
        let mut slot = self.first_free;
        if slot == NO_SLOT {
            assert!(self.slots.len() < NO_SLOT as usize, "too many timers");
            slot = self.slots.len() as u32;
            self.slots.push(NO_SLOT);
        }
        self.first_free = self.slots[slot as usize];
        self.inserted += 1;
        let serial = self.inserted;
        self.nodes.extend(std::iter::once_with(move || Node {
            value: ManuallyDrop::into_inner(value),
            serial,
            due,
            slot,
        }));
        self.sift_up(self.nodes.len() - 1);
        TimerKey { serial, slot }
    }

    /// Takes a value out, unless it has left.
    #[inline(always)]
    pub fn remove(&mut self, key: TimerKey) -> Option<T> {
        let position = *self.slots.get(key.slot as usize)? as usize;
        if self.nodes.get(position)?.serial != key.serial {
            return None;
        }
        Some(self.remove_at(position))
    }

    /// Takes the first value out, if it is due at `now`.
    #[inline]
    pub fn pop_due(&mut self, now: Instant) -> Option<T> {
        (self.first_due()? <= Deadline::at(now)).then(|| self.remove_at(0))
    }

    /// When the first value is due.
    #[inline]
    pub fn first_due(&self) -> Option<Deadline> {
        self.nodes.first().map(|node| node.due)
    }

    /// When the value after the first is due.
    pub fn second_due(&self) -> Option<Deadline> {
        self.nodes.iter().skip(1).take(2).map(|node| node.due).min()
    }

    /// The value that is due first.
    #[inline]
    pub fn first(&self) -> Option<TimerRef<'_, T>> {
        self.nodes.first().map(Node::view)
    }

    /// The value that has this [slot](TimerKey::slot) now.
    #[inline]
    pub fn in_slot(&self, slot: u32) -> Option<TimerRef<'_, T>> {
        let node = self.nodes.get(*self.slots.get(slot as usize)? as usize)?;
        (node.slot == slot).then(|| node.view())
    }

    /// Every value, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = TimerRef<'_, T>> {
        self.nodes.iter().map(Node::view)
    }

    /// How many are due at `now`. It takes time in proportion to the answer.
    pub fn count_due(&self, now: Instant) -> usize {
        self.count_due_under(0, Deadline::at(now))
    }

    fn count_due_under(&self, root: usize, now: Deadline) -> usize {
        match self.nodes.get(root) {
            Some(node) if node.due <= now => {
                let children = 2 * root + 1..=2 * root + 2;
                children.fold(1, |sum, child| sum + self.count_due_under(child, now))
            }
            _ => 0,
        }
    }

    #[inline(always)]
    fn remove_at(&mut self, position: usize) -> T {
        let node = self.nodes.swap_remove(position);
        self.slots[node.slot as usize] = std::mem::replace(&mut self.first_free, node.slot);
        if position < self.nodes.len() {
            let position = self.sift_up(position);
            self.sift_down(position);
        }
        if self.nodes.len().max(KEPT_CAPACITY / 2) < self.slots.len() / 4 {
            self.give_back_memory();
        }
        node.value
    }

    #[cold]
    fn give_back_memory(&mut self) {
        let wanted = KEPT_CAPACITY.max(self.nodes.len() * 2);
        if self.nodes.capacity() > wanted * 2 {
            self.nodes.shrink_to(wanted);
        }
        self.next_trim = self.next_trim.saturating_sub(1).min(self.nodes.len());
        if self.next_trim > 0 {
            return;
        }
        self.next_trim = self.nodes.len() / 2;
        let ends = self.nodes.iter().map(|node| node.slot as usize + 1);
        let needed = ends.max().unwrap_or(0);
        if needed > self.slots.len() / 2 {
            return;
        }
        self.slots = vec![NO_SLOT; needed];
        (0..self.nodes.len()).for_each(|position| self.record(position));
        self.first_free = NO_SLOT;
        for (slot, content) in self.slots.iter_mut().enumerate().rev() {
            if *content == NO_SLOT {
                *content = std::mem::replace(&mut self.first_free, slot as u32);
            }
        }
    }

    #[inline(always)]
    fn sift_up(&mut self, mut position: usize) -> usize {
        while position > 0 && self.nodes[position].precedes(&self.nodes[(position - 1) / 2]) {
            position = self.step(position, (position - 1) / 2);
        }
        self.record(position);
        position
    }

    fn sift_down(&mut self, mut position: usize) {
        loop {
            let (nodes, left) = (&self.nodes, 2 * position + 1);
            let right_is_first = (nodes.get(left + 1)).is_some_and(|it| it.precedes(&nodes[left]));
            let child = left + usize::from(right_is_first);
            if !(nodes.get(child)).is_some_and(|it| it.precedes(&nodes[position])) {
                return self.record(position);
            }
            position = self.step(position, child);
        }
    }

    /// Moves a node, and records the one that it displaces. Returns `to`.
    #[inline]
    fn step(&mut self, from: usize, to: usize) -> usize {
        self.nodes.swap(from, to);
        self.record(from);
        to
    }

    #[inline]
    fn record(&mut self, position: usize) {
        self.slots[self.nodes[position].slot as usize] = position as u32;
    }
}

impl<T> fmt::Debug for TimerHeap<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimerHeap")
            .field("len", &self.len())
            .field("first_due", &self.first_due())
            .finish()
    }
}

#[cfg(all(test, not(workcrew_loom)))]
mod tests {
    use std::collections::BTreeSet;
    use std::time::Duration;

    use super::*;

    #[test]
    fn it_agrees_with_a_sorted_set_through_bursts_and_stale_keys() {
        let (start, mut seed) = (Instant::now(), 1_u64);
        let mut below = |end: usize| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) as usize % end
        };
        let at = |seconds: usize| start + Duration::from_secs(seconds as u64);
        let (mut heap, mut model, mut keys) = (TimerHeap::default(), BTreeSet::new(), Vec::new());
        for step in 0..if cfg!(miri) { 1_000 } else { 30_000 } {
            let is_filling = step % 1_000 < 300;
            if below(10) < if is_filling { 9 } else { 1 } {
                let due = Deadline::at(at(below(20)));
                keys.push((heap.insert(due, step), due, step));
                model.insert((due, step));
            } else if below(2) == 0 && !keys.is_empty() {
                let (key, due, value) = keys[keys.len() - 1 - below(keys.len().min(400))];
                let is_there = model.remove(&(due, value));
                let found = heap.in_slot(key.slot());
                assert_eq!(found.is_some_and(|timer| timer.key == key), is_there);
                assert_eq!(heap.remove(key), is_there.then_some(value));
            } else {
                let now = at(below(60));
                let due = model.range(..=(Deadline::at(now), usize::MAX)).count();
                assert_eq!(heap.count_due(now), due);
                let first = (due > 0).then(|| model.pop_first().unwrap().1);
                assert_eq!(heap.pop_due(now), first);
            }
            let mut dues = model.iter().map(|timer| timer.0);
            assert_eq!(heap.first_due(), dues.next());
            assert_eq!(heap.second_due(), dues.next());
            assert_eq!(heap.len(), model.len());
        }
    }

    #[test]
    fn a_burst_leaves_no_memory_behind() {
        let mut heap = TimerHeap::default();
        let resident = heap.insert(Deadline::NEVER, 0);
        let burst: Vec<_> = (1..1_000)
            .map(|n| heap.insert(Deadline::NEVER, n))
            .collect();
        burst.into_iter().for_each(|key| _ = heap.remove(key));
        assert!(heap.nodes.capacity() <= 2 * KEPT_CAPACITY);
        assert!(heap.slots.capacity() <= 4 * KEPT_CAPACITY);
        assert_eq!(heap.remove(resident), Some(0));
    }
}
