//! What can be added to a task after it is made. A plain task has empty lists, and a flag in its
//! state word spares it even the look.

use std::sync::Arc;

use workcrew_sync::__private::Alarm;
use workcrew_sync::Mutex;

use crate::harness::{Link, PoolId};
use crate::raw::{Closure, Pooled, Wrapper};

pub(crate) enum Extra {
    /// It runs around the body.
    Wrapper(Wrapper),
    /// The decorator with this id has had the job, and was not the first to.
    DecoratedBy(std::num::NonZero<u32>),
    /// A worker of this pool awaits the task as a future.
    PolledBy(PoolId),
    /// It runs once the task has settled.
    Callback(Closure),
    /// It expires the task at its start deadline.
    Expiry(#[expect(dead_code, reason = "dropping it withdraws the alarm")] Box<Alarm>),
}

/// A link, and the key under which it knows the task.
#[derive(Clone)]
pub(crate) struct Attached {
    pub(crate) link: Arc<dyn Link>,
    pub(crate) key: u64,
}

/// The link that a task is made with. Keeping it in the task's own allocation spares a lane's plain
/// closures a trailer.
pub(crate) type FirstLink = Mutex<Option<Attached>>;

pub(crate) type Extras = List<Extra>;
pub(crate) type Links = List<Attached>;

/// A list, newest first. It seldom has more than one value, and so keeps the newest in place.
pub(crate) struct List<T>(Option<Node<T>>);

struct Node<T> {
    value: T,
    older: Option<Pooled<Node<T>>>,
}

impl<T> Default for List<T> {
    #[inline]
    fn default() -> Self {
        Self(None)
    }
}

impl<T> List<T> {
    #[inline]
    pub(crate) fn of(value: T) -> Self {
        Self(Some(Node { value, older: None }))
    }

    #[inline]
    pub(crate) fn newest(&self) -> Option<&T> {
        self.0.as_ref().map(|node| &node.value)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub(crate) fn push(&mut self, value: T) {
        let older = self.0.take().map(Pooled::new);
        self.0 = Some(Node { value, older });
    }

    #[inline(always)]
    pub(crate) fn push_oldest(&mut self, value: T) {
        let node = Node { value, older: None };
        let Some(newest) = &mut self.0 else {
            return self.0 = Some(node);
        };
        let mut place = &mut newest.older;
        while let Some(node) = place {
            place = &mut node.older;
        }
        *place = Some(Pooled::new(node));
    }

    /// Takes out the newest value that is `wanted`.
    #[inline]
    pub(crate) fn take_first(&mut self, wanted: impl Fn(&T) -> bool) -> Option<T> {
        if let Some(Node { value, older }) = self.0.take_if(|node| wanted(&node.value)) {
            self.0 = older.map(Pooled::into_inner);
            return Some(value);
        }
        let mut place = &mut self.0.as_mut()?.older;
        while place.as_ref().is_some_and(|node| !wanted(&node.value)) {
            place = &mut place.as_mut()?.older;
        }
        let Node { value, older } = place.take()?.into_inner();
        *place = older;
        Some(value)
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        std::iter::successors(self.0.as_ref(), |node| node.older.as_deref()).map(|node| &node.value)
    }

    /// Drops the values one by one, since a long list would overflow the stack if it recursed.
    #[inline(never)]
    fn clear(&mut self) {
        let mut next = self.0.take();
        while let Some(Node { value, older }) = next {
            workcrew_sync::drop_contained(value);
            next = older.map(Pooled::into_inner);
        }
    }
}

impl Links {
    pub(crate) const NONE: &Self = &Self(None);
}

impl Extras {
    #[inline]
    pub(crate) fn take_wrapper(&mut self) -> Option<Wrapper> {
        match self.take_first(|extra| matches!(extra, Extra::Wrapper(_)))? {
            Extra::Wrapper(wrapper) => Some(wrapper),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn take_callback(&mut self) -> Option<Closure> {
        match self.take_first(|extra| matches!(extra, Extra::Callback(_)))? {
            Extra::Callback(callback) => Some(callback),
            _ => None,
        }
    }
}

impl<T> Drop for List<T> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_empty() {
            self.clear();
        }
    }
}
