//! Values that keep their number for as long as they are stored, and lists threaded through them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::num::NonZero;
use std::ops::{Index, IndexMut};

use slab::Slab;

const PAGE: usize = 128;

/// Names a value in a [`Table`], until it is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id(NonZero<u32>);

impl Id {
    /// The id in the lower half of `bits`.
    #[inline]
    pub(crate) fn from_bits(bits: u64) -> Self {
        Self(NonZero::new(bits as u32).expect("an id is not zero"))
    }

    #[inline]
    pub(crate) fn to_bits(self) -> u64 {
        self.0.get().into()
    }

    #[inline]
    fn page(self) -> usize {
        (self.0.get() as usize - 1) / PAGE
    }

    #[inline]
    fn slot(self) -> usize {
        (self.0.get() as usize - 1) % PAGE
    }
}

/// A slab in pages. It fills the lowest page first and frees a page that empties, so its memory
/// comes back after a burst even though a few values stay.
pub(crate) struct Table<T> {
    pages: Vec<Slab<T>>,
    with_room: BinaryHeap<Reverse<usize>>,
    len: usize,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            pages: Vec::new(),
            with_room: BinaryHeap::new(),
            len: 0,
        }
    }
}

impl<T> Table<T> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, value: T) -> Id {
        let page = match self.with_room.peek() {
            Some(&Reverse(page)) => page,
            None => self.add_page(),
        };
        let slots = &mut self.pages[page];
        // Only the first page grows by steps, so that a small lane stays small.
        if page > 0 && slots.capacity() == 0 {
            slots.reserve_exact(PAGE);
        }
        let slot = slots.insert(value);
        if slots.len() == PAGE {
            self.with_room.pop();
        }
        self.len += 1;
        Id::from_bits((page * PAGE + slot + 1) as u64)
    }

    #[cold]
    fn add_page(&mut self) -> usize {
        let page = self.pages.len();
        assert!(
            page < u32::MAX as usize / PAGE,
            "a lane holds fewer than 2^32 tasks"
        );
        self.pages.push(Slab::new());
        self.with_room.push(Reverse(page));
        page
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, id: Id) -> T {
        let page = &mut self.pages[id.page()];
        if page.len() == PAGE {
            self.with_room.push(Reverse(id.page()));
        }
        let value = page.remove(id.slot());
        if page.is_empty() && id.page() > 0 {
            *page = Slab::new();
        }
        self.len -= 1;
        if self.len == 0 && self.pages.len() > 1 {
            self.pages.truncate(1);
            self.pages.shrink_to_fit();
            self.with_room = BinaryHeap::from([Reverse(0)]);
        }
        value
    }

    #[inline]
    pub(crate) fn get(&self, id: Id) -> Option<&T> {
        self.pages.get(id.page())?.get(id.slot())
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        self.pages.get_mut(id.page())?.get_mut(id.slot())
    }

    #[inline]
    pub(crate) fn contains(&self, id: Id) -> bool {
        self.get(id).is_some()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        self.pages.iter().enumerate().flat_map(|(page, slots)| {
            let id = move |slot| Id::from_bits((page * PAGE + slot + 1) as u64);
            slots.iter().map(move |(slot, value)| (id(slot), value))
        })
    }
}

impl<T> Index<Id> for Table<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id) -> &T {
        &self.pages[id.page()][id.slot()]
    }
}

impl<T> IndexMut<Id> for Table<T> {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut T {
        &mut self.pages[id.page()][id.slot()]
    }
}

/// A value's neighbours in a [`List`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Neighbours {
    previous: Option<Id>,
    pub(super) next: Option<Id>,
}

/// A value that can be in one list of each `KIND`.
pub(crate) trait Listed {
    fn neighbours(&self, kind: usize) -> Neighbours;
    fn neighbours_mut(&mut self, kind: usize) -> &mut Neighbours;
}

/// A doubly linked list of a table's values, which allocates nothing and removes in constant time.
#[derive(Default)]
pub(crate) struct List<const KIND: usize> {
    first: Option<Id>,
    last: Option<Id>,
    len: u32,
}

impl<const KIND: usize> List<KIND> {
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len as usize
    }

    pub(crate) fn first(&self) -> Option<Id> {
        self.first
    }

    /// Puts a value before `next`, or else last.
    #[inline(always)]
    pub(crate) fn insert(&mut self, table: &mut Table<impl Listed>, id: Id, next: Option<Id>) {
        let previous = match next {
            Some(next) => table[next].neighbours_mut(KIND).previous.replace(id),
            None => self.last.replace(id),
        };
        *table[id].neighbours_mut(KIND) = Neighbours { previous, next };
        match previous {
            Some(previous) => table[previous].neighbours_mut(KIND).next = Some(id),
            None => self.first = Some(id),
        }
        self.len += 1;
    }

    /// Takes out the value that is `between` these.
    #[inline(always)]
    pub(crate) fn remove(&mut self, table: &mut Table<impl Listed>, between: Neighbours) {
        let Neighbours { previous, next } = between;
        match previous {
            Some(previous) => table[previous].neighbours_mut(KIND).next = next,
            None => self.first = next,
        }
        match next {
            Some(next) => table[next].neighbours_mut(KIND).previous = previous,
            None => self.last = previous,
        }
        self.len -= 1;
    }

    pub(crate) fn iter<'a, T: Listed>(
        &self,
        table: &'a Table<T>,
    ) -> impl Iterator<Item = (Id, &'a T)> + use<'a, T, KIND> {
        let value = |id: Option<Id>| id.map(|id| (id, &table[id]));
        std::iter::successors(value(self.first), move |it| {
            value(it.1.neighbours(KIND).next)
        })
    }
}
