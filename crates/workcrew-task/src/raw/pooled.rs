//! A box in a chunk.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::alloc::{Block, Lifetime, Origin, allocate, free};

/// A `Box` whose memory is cut from a chunk. It owns the value at `value`, in a block of `origin`.
pub(crate) struct Pooled<T: ?Sized> {
    value: NonNull<T>,
    origin: Origin,
    owns: PhantomData<T>,
}

// SAFETY: as for `Box`. Any thread may free a block.
unsafe impl<T: ?Sized + Send> Send for Pooled<T> {}

impl<T> Pooled<T> {
    #[inline(always)]
    pub(crate) fn new(value: T) -> Self {
        let Block { start, origin } = allocate::<T>(Lifetime::Task);
        // SAFETY: the block is large enough and aligned for a `T`.
        unsafe { start.cast().write(value) };
        Self {
            value: start.cast(),
            origin,
            owns: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn into_inner(self) -> T {
        let this = ManuallyDrop::new(self);
        let _freed_after_the_read = this.memory();
        // SAFETY: the value is live, and `ManuallyDrop` keeps it from a second use.
        unsafe { this.value.read() }
    }

    /// # Safety
    /// `coerce` returns its argument, as a pointer to a trait object.
    #[inline]
    pub(super) unsafe fn unsize<U: ?Sized>(
        self,
        coerce: fn(NonNull<T>) -> NonNull<U>,
    ) -> Pooled<U> {
        let this = ManuallyDrop::new(self);
        Pooled {
            value: coerce(this.value),
            origin: this.origin,
            owns: PhantomData,
        }
    }
}

impl<T: ?Sized> Pooled<T> {
    #[inline]
    fn memory(&self) -> FreeOnDrop {
        FreeOnDrop {
            start: self.value.cast(),
            origin: self.origin,
            layout: Layout::for_value::<T>(self),
        }
    }
}

/// Frees a box's block even if the value's destructor panics. It is made once per box, at its end.
struct FreeOnDrop {
    start: NonNull<u8>,
    origin: Origin,
    layout: Layout,
}

impl Drop for FreeOnDrop {
    #[inline]
    fn drop(&mut self) {
        let (start, origin) = (self.start, self.origin);
        // SAFETY: the box is at its end, and its value has been dropped or moved out.
        unsafe { free(Block { start, origin }, self.layout) };
    }
}

impl<T: ?Sized> Deref for Pooled<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the box owns the value.
        unsafe { self.value.as_ref() }
    }
}

impl<T: ?Sized> DerefMut for Pooled<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the box owns the value.
        unsafe { self.value.as_mut() }
    }
}

impl<T: ?Sized> Drop for Pooled<T> {
    #[inline]
    fn drop(&mut self) {
        let _freed_after_the_drop = self.memory();
        // SAFETY: the value is live, and is not used again.
        unsafe { self.value.drop_in_place() };
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, mpsc};
    use std::thread;

    use super::*;

    #[test]
    fn values_stay_whole_across_chunks_and_outlive_their_thread() {
        let probe = Arc::new(());
        let (sender, receiver) = mpsc::channel();
        let shared = probe.clone();
        let make = move |number: usize| Pooled::new(([number; 9], shared.clone()));
        let maker = thread::spawn(move || (0..500).try_for_each(|n| sender.send(make(n))));
        maker.join().unwrap().unwrap();
        for (number, value) in receiver.iter().enumerate() {
            assert_eq!(value.0, [number; 9]);
        }
        assert_eq!(Arc::strong_count(&probe), 1);
    }

    #[test]
    fn a_reused_chunk_spares_the_block_that_is_still_live() {
        let kept = Pooled::new([u64::MAX; 8]);
        (0..1000).for_each(|number| assert_eq!(Pooled::new([number; 8]).into_inner()[7], number));
        assert_eq!(*kept, [u64::MAX; 8]);
    }

    #[test]
    fn empty_large_and_overaligned_values_get_suitable_blocks() {
        #[repr(align(256))]
        struct Aligned;
        assert!(Pooled::new(Aligned).value.is_aligned());
        assert!(Pooled::new(7u128).value.is_aligned());
        assert_eq!(*Pooled::new([3u8; 10_000]), [3; 10_000]);
    }
}
