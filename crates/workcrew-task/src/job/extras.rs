//! What can be added to a task after it is made. A plain task has an empty list, and a flag in its
//! state word spares it even the look.

use std::sync::Arc;

use workcrew_sync::__private::Alarm;

use crate::raw::{Closure, Pooled, Task, Wrapper};
use crate::seam::{Link, OwnerId};

pub(crate) enum Extra {
    /// It runs around the body.
    Wrapper(Wrapper),
    /// It hears of the task's start and end, under this key.
    Link(Arc<dyn Link>, u64),
    /// The decorator with this id has had the job, and was not the first to.
    DecoratedBy(u64),
    /// The task will be submitted once this other one has ended.
    WaitsFor(Task),
    /// A worker of this pool waits for the task, and will not run it.
    PolledBy(OwnerId),
    /// It runs once the task has settled.
    Callback(Closure),
    /// It expires the task at its start deadline.
    Expiry(#[expect(dead_code, reason = "dropping it withdraws the alarm")] Box<Alarm>),
}

/// A list, newest first.
#[derive(Default)]
pub(crate) struct Extras(Option<Pooled<Node>>);

struct Node {
    extra: Extra,
    older: Option<Pooled<Node>>,
}

impl Extras {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub(crate) fn push(&mut self, extra: Extra) {
        let older = self.0.take();
        self.0 = Some(Pooled::new(Node { extra, older }));
    }

    /// Takes out the newest extra that is `wanted`.
    #[inline]
    pub(crate) fn take_first(&mut self, wanted: impl Fn(&Extra) -> bool) -> Option<Extra> {
        let mut place = &mut self.0;
        while place.as_ref().is_some_and(|node| !wanted(&node.extra)) {
            place = &mut place.as_mut()?.older;
        }
        let Node { extra, older } = place.take()?.into_inner();
        *place = older;
        Some(extra)
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Extra> {
        std::iter::successors(self.0.as_ref(), |node| node.older.as_ref()).map(|node| &node.extra)
    }

    #[inline]
    pub(crate) fn links(&self) -> impl Iterator<Item = (&Arc<dyn Link>, u64)> {
        self.iter().filter_map(|extra| match extra {
            Extra::Link(link, key) => Some((link, *key)),
            _ => None,
        })
    }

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

    /// Drops the extras one by one, since a long list would overflow the stack if it recursed.
    fn clear(&mut self) {
        while let Some(extra) = self.take_first(|_| true) {
            workcrew_sync::drop_contained(extra);
        }
    }
}

impl Drop for Extras {
    #[inline]
    fn drop(&mut self) {
        if !self.is_empty() {
            self.clear();
        }
    }
}
