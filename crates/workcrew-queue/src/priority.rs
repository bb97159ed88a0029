//! Storage that serves the highest key first.

use std::collections::btree_map::OccupiedEntry;
use std::collections::{BTreeMap, VecDeque};

use workcrew_sync::drop_contained;

use crate::Storage;

/// One first-in, first-out line per key. No line is empty.
pub(crate) struct ByPriority<T, K, F> {
    lines: BTreeMap<K, VecDeque<T>>,
    key: F,
}

impl<T, K, F> ByPriority<T, K, F> {
    pub(crate) fn new(key: F) -> Self {
        Self {
            lines: BTreeMap::new(),
            key,
        }
    }
}

fn take_oldest<T, K: Ord>(mut line: OccupiedEntry<'_, K, VecDeque<T>>) -> Option<T> {
    let item = line.get_mut().pop_front();
    if line.get().is_empty() {
        // A panic in the key's destructor must not take the item with it.
        drop_contained(line.remove_entry());
    }
    item
}

impl<T: Send, K: Ord + Send, F: Fn(&T) -> K + Send> Storage<T> for ByPriority<T, K, F> {
    fn push(&mut self, item: T) {
        self.lines
            .entry((self.key)(&item))
            .or_default()
            .push_back(item);
    }

    fn pop(&mut self) -> Option<T> {
        take_oldest(self.lines.last_entry()?)
    }

    fn retain(&mut self, keep: &mut dyn FnMut(&T) -> bool) {
        self.lines.retain(|_, line| {
            line.retain(&mut *keep);
            !line.is_empty()
        });
    }

    fn evict(&mut self) -> Option<T> {
        take_oldest(self.lines.first_entry()?)
    }
}
