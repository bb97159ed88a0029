//! The name of a closure's type, in one word, so that a worker can show it with a single store.

use std::any::type_name;
use std::fmt;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::job::Name;

/// A dump shortens a path that is longer than this.
const LONG: usize = 48;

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

    /// What a dump shows: the `given` name, or else the path. Of a long path it keeps the function
    /// and its type or module.
    pub fn short_unless(self, given: Option<&Name>) -> String {
        let path = given.map_or(self.get(), Name::as_str);
        if given.is_some() || path.len() <= LONG {
            return path.to_owned();
        }
        let (mut plain, mut depth) = (String::new(), 0);
        // A trait's method reads `<Type as Trait>::method`.
        for character in path.trim_start_matches('<').replace("->", "").chars() {
            match character {
                '<' => depth += 1,
                '>' => depth = 0.max(depth - 1),
                ' ' if depth == 0 => depth = 1,
                _ if depth == 0 => plain.push(character),
                _ => {}
            }
        }
        let mut parts: Vec<_> = plain.split("::").filter(|it| !it.is_empty()).collect();
        parts.dedup_by(|part, before| part == before && part.starts_with('{'));
        parts[parts.len().saturating_sub(3)..].join("::")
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
