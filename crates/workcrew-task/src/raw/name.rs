//! The name of a closure's type, in one word, so that a worker can show it with a single store.

use std::any::type_name;
use std::fmt;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

type Getter = fn() -> &'static str;

/// The path of a closure, such as `app::upload::{{closure}}`.
#[derive(Clone, Copy)]
pub struct ClosureName(&'static Getter);

impl ClosureName {
    /// The name of the type `F`.
    #[inline]
    pub const fn of<F>() -> Self {
        Self(const { &(type_name::<F> as Getter) })
    }

    /// The path.
    pub fn get(self) -> &'static str {
        (self.0)()
    }
}

impl fmt::Debug for ClosureName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

/// A [`ClosureName`] that threads share. It always holds a `&'static Getter`.
#[derive(Debug)]
pub struct AtomicClosureName(AtomicPtr<Getter>);

impl Default for AtomicClosureName {
    fn default() -> Self {
        Self(ptr::from_ref(ClosureName::of::<()>().0).cast_mut().into())
    }
}

impl AtomicClosureName {
    /// Sets the name, with `Release` ordering.
    #[inline]
    pub fn store(&self, name: ClosureName) {
        self.0.store(ptr::from_ref(name.0).cast_mut(), Release);
    }

    /// Reads the name, with `Acquire` ordering.
    pub fn load(&self) -> ClosureName {
        // SAFETY: only static references are ever stored.
        ClosureName(unsafe { &*self.0.load(Acquire) })
    }
}
