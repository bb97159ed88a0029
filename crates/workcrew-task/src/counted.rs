//! An `Arc` for tasks, which rarely have more than two references.
//!
//! `Arc` spends four atomic exchanges on a job and its handle. Here the second reference is made,
//! and the last dropped, by a sole owner, who needs none. That leaves one.

use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// A value beside its count. Box it, coerce the box if need be, and make a [`Counted`] of that.
pub(crate) struct WithCount<T: ?Sized> {
    references: AtomicUsize,
    value: T,
}

impl<T> WithCount<T> {
    #[inline]
    pub(crate) fn new(value: T) -> Self {
        Self {
            references: AtomicUsize::new(1),
            value,
        }
    }
}

/// Invariant: the pointer came from a box, whose `references` counts the `Counted` that point to it.
pub(crate) struct Counted<T: ?Sized>(NonNull<WithCount<T>>, PhantomData<WithCount<T>>);

// SAFETY: as for `Arc`: any thread that has a reference may read the value, or be the one to drop it.
unsafe impl<T: ?Sized + Send + Sync> Send for Counted<T> {}
// SAFETY: as above, since a shared `Counted` can be cloned.
unsafe impl<T: ?Sized + Send + Sync> Sync for Counted<T> {}

impl<T: ?Sized> Unpin for Counted<T> {}

impl<T: ?Sized> From<Box<WithCount<T>>> for Counted<T> {
    #[inline]
    fn from(boxed: Box<WithCount<T>>) -> Self {
        Self(Box::leak(boxed).into(), PhantomData)
    }
}

impl<T: ?Sized> Counted<T> {
    #[inline]
    fn references(&self) -> &AtomicUsize {
        // SAFETY: this reference keeps the box alive.
        unsafe { &(*self.0.as_ptr()).references }
    }

    /// Whether there is no other reference. Then `&mut` keeps anyone from making one.
    #[inline]
    pub(crate) fn is_alone(&mut self) -> bool {
        // Acquires all that was done through the references that have been dropped.
        self.references().load(Acquire) == 1
    }

    /// As `clone`, but cheaper for a sole owner.
    #[inline]
    pub(crate) fn share(&mut self) -> Self {
        if !self.is_alone() {
            return self.clone();
        }
        self.references().store(2, Relaxed);
        Self(self.0, PhantomData)
    }
}

impl<T: ?Sized> Clone for Counted<T> {
    #[inline]
    fn clone(&self) -> Self {
        // Cannot overflow: users can leak a task's one job and one handle, but clone neither.
        self.references().fetch_add(1, Relaxed);
        Self(self.0, PhantomData)
    }
}

impl<T: ?Sized> Deref for Counted<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this reference keeps the box alive.
        unsafe { &(*self.0.as_ptr()).value }
    }
}

impl<T: ?Sized> Drop for Counted<T> {
    #[inline]
    fn drop(&mut self) {
        // Releases this reference's uses to whoever frees the box, and acquires the others'.
        if self.is_alone() || self.references().fetch_sub(1, AcqRel) == 1 {
            // SAFETY: this was the last reference to the box.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::thread;

    use super::*;

    #[test]
    fn the_value_goes_with_the_last_reference_on_any_thread() {
        let probe = Arc::new(());
        for _ in 0..200 {
            let mut first = Counted::from(Box::new(WithCount::new(probe.clone())));
            assert!(first.is_alone());
            let others = [first.share(), first.share(), first.clone()];
            assert!(!first.is_alone());
            drop(first);
            assert_eq!(Arc::strong_count(&probe), 2);
            let threads = others.map(|other| thread::spawn(move || drop(other)));
            for thread in threads {
                thread.join().unwrap();
            }
            assert_eq!(Arc::strong_count(&probe), 1);
        }
    }
}
