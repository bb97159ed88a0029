//! An `Arc` for tasks, which rarely have more than two references.
//!
//! `Arc` spends four atomic exchanges on a job and its handle. Here the second reference is made,
//! and the last dropped, by a sole owner, who needs none. That leaves one.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::alloc::{self, Block, Lifetime, Origin};

/// A value beside its count. The header is apart, so that finding it needs no look at a vtable.
pub(super) struct WithCount<H, T: ?Sized> {
    references: AtomicUsize,
    origin: Origin,
    header: H,
    value: T,
}

type Pointer<H, T> = NonNull<WithCount<H, T>>;

/// It points to a block of `origin`, whose `references` counts the `Counted` that point to it.
pub(super) struct Counted<H, T: ?Sized>(Pointer<H, T>, PhantomData<WithCount<H, T>>);

// SAFETY: as for `Arc`: any thread that has a reference may read the value, or be the one to drop it.
unsafe impl<H: Send + Sync, T: ?Sized + Send + Sync> Send for Counted<H, T> {}
// SAFETY: as above, since a shared `Counted` can be cloned.
unsafe impl<H: Send + Sync, T: ?Sized + Send + Sync> Sync for Counted<H, T> {}

impl<H, T: ?Sized> Unpin for Counted<H, T> {}

impl<H, T: ?Sized> Counted<H, T> {
    /// # Safety
    /// `coerce` returns its argument, at most as a pointer to an unsized type.
    #[inline(always)]
    pub(super) unsafe fn new<V>(
        header: H,
        value: V,
        lifetime: Lifetime,
        coerce: fn(Pointer<H, V>) -> Pointer<H, T>,
    ) -> Self {
        let Block { start, origin } = alloc::allocate::<WithCount<H, V>>(lifetime);
        let counted = WithCount {
            references: AtomicUsize::new(1),
            origin,
            header,
            value,
        };
        // SAFETY: the block was allocated for this type.
        unsafe { start.cast().write(counted) };
        Self(coerce(start.cast()), PhantomData)
    }

    #[inline]
    pub(super) fn header(&self) -> &H {
        // SAFETY: this reference keeps the block alive.
        unsafe { &(*self.0.as_ptr()).header }
    }

    #[inline]
    fn references(&self) -> &AtomicUsize {
        // SAFETY: this reference keeps the block alive.
        unsafe { &(*self.0.as_ptr()).references }
    }

    /// # Safety
    /// No reference to the value is left.
    #[inline(never)]
    unsafe fn destroy(counted: Pointer<H, T>) {
        // SAFETY: nobody else can reach the block, which was allocated for this value.
        unsafe {
            let (layout, origin) = (Layout::for_value(counted.as_ref()), counted.as_ref().origin);
            counted.drop_in_place();
            let start = counted.cast();
            alloc::free(Block { start, origin }, layout);
        }
    }

    /// Starts fetching the first two cache lines, which another thread has just written.
    #[inline]
    pub(super) fn prefetch(&self) {
        let start = self.0.as_ptr().cast::<u8>();
        alloc::prefetch_for_writing(start);
        alloc::prefetch_for_writing(start.wrapping_add(alloc::CACHE_LINE));
    }

    /// Whether there is no other reference. Then `&mut` keeps anyone from making one.
    #[inline]
    pub(super) fn is_alone(&mut self) -> bool {
        // Acquires all that was done through the references that have been dropped.
        self.references().load(Acquire) == 1
    }

    /// As `clone`, but cheaper for a sole owner.
    #[inline]
    pub(super) fn share(&mut self) -> Self {
        if !self.is_alone() {
            return self.clone();
        }
        self.references().store(2, Relaxed);
        Self(self.0, PhantomData)
    }
}

impl<H, T: ?Sized> Clone for Counted<H, T> {
    #[inline]
    fn clone(&self) -> Self {
        // Leaked clones could otherwise wrap the count, and free a value that is in use.
        if self.references().fetch_add(1, Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
        Self(self.0, PhantomData)
    }
}

impl<H, T: ?Sized> Deref for Counted<H, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this reference keeps the block alive.
        unsafe { &(*self.0.as_ptr()).value }
    }
}

impl<H, T: ?Sized> Drop for Counted<H, T> {
    #[inline]
    fn drop(&mut self) {
        // Releases this reference's uses to whoever frees the block, and acquires the others'.
        if self.is_alone() || self.references().fetch_sub(1, AcqRel) == 1 {
            // SAFETY: this was the last reference.
            unsafe { Self::destroy(self.0) };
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
            // SAFETY: the pointer is returned as it is.
            let mut first = unsafe { Counted::new((), probe.clone(), Lifetime::Task, |same| same) };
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
