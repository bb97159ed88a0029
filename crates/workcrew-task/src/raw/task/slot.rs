//! A task's closure, and later its result.

use std::panic::{AssertUnwindSafe, catch_unwind};

use workcrew_sync::{UnsafeCell, drop_contained};

use crate::job::{Annex, FirstLink, Options};
use crate::{Panic, TaskError};

enum Content<F, T> {
    Closure(F),
    Value(T),
    Error(TaskError),
    Empty,
}

pub(super) struct TypedSlot<F, T, O> {
    content: UnsafeCell<Content<F, T>>,
    annex: O,
}

// SAFETY: the state word gives one thread at a time the content, as a lock would.
unsafe impl<F: Send, T: Send, O: Sync> Sync for TypedSlot<F, T, O> {}

/// A slot with its types erased. Each unsafe method needs the caller to have the right to it.
pub(super) trait Slot: Send + Sync {
    fn options(&self) -> Option<&Options>;
    fn first_link(&self) -> Option<&FirstLink>;
    /// Runs the closure and keeps its value, or returns its panic and is left empty.
    unsafe fn run(&self) -> Option<Panic>;
    /// Drops the content, and keeps `error` as the result.
    unsafe fn fail(&self, error: TaskError);
    /// Drops the content, unless it is an error, which is returned.
    unsafe fn clear(&self) -> Option<TaskError>;
    /// Moves the value, if there is one, to `out`, which must be valid for writing a `T`.
    unsafe fn take_value(&self, out: *mut ()) -> bool;
}

impl<F, T, O> TypedSlot<F, T, O> {
    #[inline(always)]
    pub(super) fn new(closure: F, annex: O) -> Self {
        let content = UnsafeCell::new(Content::Closure(closure));
        Self { content, annex }
    }

    /// # Safety
    /// The caller has the right to the slot.
    #[inline]
    unsafe fn replace(&self, content: Content<F, T>) -> Content<F, T> {
        // SAFETY: nobody else touches the slot, and no user code runs during the swap.
        self.content
            .with_mut(|slot| unsafe { slot.replace(content) })
    }
}

impl<F: FnOnce() -> T + Send, T: Send, O: Annex> Slot for TypedSlot<F, T, O> {
    fn options(&self) -> Option<&Options> {
        self.annex.options()
    }

    fn first_link(&self) -> Option<&FirstLink> {
        self.annex.first_link()
    }

    unsafe fn run(&self) -> Option<Panic> {
        // SAFETY: the caller has the right to the slot.
        let Content::Closure(closure) = (unsafe { self.replace(Content::Empty) }) else {
            unreachable!("a task is run only once");
        };
        match catch_unwind(AssertUnwindSafe(closure)) {
            Ok(value) => {
                // SAFETY: the caller still has it.
                unsafe { self.replace(Content::Value(value)) };
                None
            }
            Err(payload) => Some(Panic::new(payload)),
        }
    }

    unsafe fn fail(&self, error: TaskError) {
        // SAFETY: the caller has the right to the slot.
        drop_contained(unsafe { self.replace(Content::Error(error)) });
    }

    unsafe fn clear(&self) -> Option<TaskError> {
        // SAFETY: the caller has the right to the slot.
        match unsafe { self.replace(Content::Empty) } {
            Content::Error(error) => Some(error),
            other => {
                drop_contained(other);
                None
            }
        }
    }

    unsafe fn take_value(&self, out: *mut ()) -> bool {
        // SAFETY: the caller has the right to the slot, and vouches for `out`. The value is moved
        // and not copied, as the slot is then overwritten without a drop.
        self.content.with_mut(|slot| unsafe {
            let Content::Value(value) = &*slot else {
                return false;
            };
            out.cast::<T>().copy_from_nonoverlapping(value, 1);
            slot.write(Content::Empty);
            true
        })
    }
}
