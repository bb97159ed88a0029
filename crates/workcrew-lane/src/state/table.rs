//! Values that keep their number for as long as they are stored.

use std::num::NonZero;
use std::ops::{Index, IndexMut};

const PAGE: usize = 64;
/// A table with no more pages than this is not worth trimming.
const SMALL: usize = 2;

/// Names a value in a [`Table`], until it is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id(pub(super) NonZero<u32>);

impl Id {
    fn at(index: usize) -> Self {
        let number = u32::try_from(index + 1).ok().and_then(NonZero::new);
        Self(number.expect("a lane has fewer than 2^32 keys"))
    }

    #[inline(always)]
    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// A slab in pages, so that its memory comes back after a burst even though a few values stay.
#[repr(C)]
pub(crate) struct Table<T> {
    len: u32,
    vacant: Option<Id>,
    pages: Vec<Vec<Slot<T>>>,
    /// No page before this one can grow.
    growing: usize,
    /// The pages that have emptied are freed when there are fewer values than this.
    trim_below: u32,
}

enum Slot<T> {
    Full(T),
    Vacant { next: Option<Id> },
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            len: 0,
            vacant: None,
            pages: Vec::new(),
            growing: 0,
            trim_below: 0,
        }
    }
}

impl<T> Table<T> {
    /// Stores what `make` returns. If that panics, nothing has changed.
    #[inline(always)]
    pub(crate) fn insert(&mut self, make: impl FnOnce() -> T) -> Id {
        let id = self.vacant.unwrap_or_else(|| self.grow());
        let slot = &mut self.pages[id.index() / PAGE][id.index() % PAGE];
        if let Slot::Vacant { next } = *slot {
            *slot = Slot::Full(make());
            self.vacant = next;
        }
        self.len += 1;
        id
    }

    #[inline(never)]
    fn grow(&mut self) -> Id {
        while self
            .pages
            .get(self.growing)
            .is_some_and(|it| it.len() == PAGE)
        {
            self.growing += 1;
        }
        if self.growing == self.pages.len() {
            self.pages.push(Vec::new());
        }
        let page = &mut self.pages[self.growing];
        // Only the first page grows by steps, so that a small lane stays small.
        let more = if self.growing == 0 {
            page.len().max(1)
        } else {
            PAGE
        };
        page.reserve_exact(more);
        let start = self.growing * PAGE + page.len();
        let next = |index| (index + 1 < start + more).then(|| Id::at(index + 1));
        page.extend((start..start + more).map(|index| Slot::Vacant { next: next(index) }));
        if self.pages.len() > SMALL {
            self.trim_below = self.trim_below.max(self.len / 4);
        }
        *self.vacant.insert(Id::at(start))
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, id: Id) -> T {
        let next = self.vacant.replace(id);
        let slot = &mut self.pages[id.index() / PAGE][id.index() % PAGE];
        let Slot::Full(value) = std::mem::replace(slot, Slot::Vacant { next }) else {
            unreachable!("a value is removed only once");
        };
        self.len -= 1;
        if self.len < self.trim_below {
            self.trim();
        }
        value
    }

    /// Frees the empty pages, and has the lowest vacant slots filled first.
    #[cold]
    fn trim(&mut self) {
        (self.vacant, self.growing) = (None, 0);
        for (number, page) in self.pages.iter_mut().enumerate().rev() {
            if page.iter().all(|slot| matches!(slot, Slot::Vacant { .. })) {
                *page = Vec::new();
            }
            for (index, slot) in page.iter_mut().enumerate().rev() {
                if let Slot::Vacant { next } = slot {
                    *next = self.vacant.replace(Id::at(number * PAGE + index));
                }
            }
        }
        while self.pages.pop_if(|page| page.is_empty()).is_some() {}
        self.pages.shrink_to_fit();
        // The next trim comes once half of the values have gone.
        self.trim_below = if self.pages.len() > SMALL {
            self.len / 2 + 1
        } else {
            0
        };
    }

    #[inline(always)]
    pub(crate) fn get(&self, id: Id) -> Option<&T> {
        match self.pages.get(id.index() / PAGE)?.get(id.index() % PAGE)? {
            Slot::Full(value) => Some(value),
            Slot::Vacant { .. } => None,
        }
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        match self
            .pages
            .get_mut(id.index() / PAGE)?
            .get_mut(id.index() % PAGE)?
        {
            Slot::Full(value) => Some(value),
            Slot::Vacant { .. } => None,
        }
    }

    #[inline]
    pub(crate) fn contains(&self, id: Id) -> bool {
        self.get(id).is_some()
    }

    pub(crate) fn into_values(self) -> impl Iterator<Item = T> {
        (self.pages.into_iter().flatten()).filter_map(|slot| match slot {
            Slot::Full(value) => Some(value),
            Slot::Vacant { .. } => None,
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        self.iter_from(None)
    }

    /// Every value, beginning at `first` and going round.
    pub(crate) fn iter_from(&self, first: Option<Id>) -> impl Iterator<Item = (Id, &T)> {
        let end = self.pages.len() * PAGE;
        let first = first.map_or(0, Id::index).min(end);
        let ids = (first..end).chain(0..first).map(Id::at);
        ids.filter_map(|id| Some((id, self.get(id)?)))
    }
}

impl<T> Index<Id> for Table<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: Id) -> &T {
        self.get(id).expect("the value is still stored")
    }
}

impl<T> IndexMut<Id> for Table<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id) -> &mut T {
        self.get_mut(id).expect("the value is still stored")
    }
}

#[cfg(all(test, not(workcrew_loom)))]
mod tests {
    use super::*;

    #[test]
    fn pages_are_freed_around_the_values_that_stay_and_are_used_again() {
        let mut table = Table::default();
        let ids: Vec<_> = (0..100 * PAGE).map(|n| table.insert(|| n)).collect();
        let stays = |n: usize| n % (40 * PAGE) == 7;
        for (n, &id) in ids.iter().enumerate().filter(|&(n, _)| !stays(n)) {
            assert_eq!(table.remove(id), n);
        }
        assert!(table.pages.iter().filter(|page| !page.is_empty()).count() <= 4);
        let later: Vec<_> = (0..10 * PAGE).map(|n| table.insert(|| n)).collect();
        assert!((later.iter().enumerate()).all(|(n, &id)| table[id] == n));
        assert!((ids.iter().enumerate()).all(|(n, &id)| !stays(n) || table[id] == n));
        assert_eq!(table.iter().count(), later.len() + 3);
    }
}
