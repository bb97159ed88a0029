//! The real machine. `model.rs` offers the same names to loom.

use std::cell::Cell;
use std::sync::{LazyLock, PoisonError, RwLockReadGuard, RwLockWriteGuard, TryLockError};
use std::time::{Duration, Instant};

pub use std::sync::{MutexGuard, atomic};
pub use std::thread;

use crate::Deadline;

/// Declares a thread-local with a constant initial value.
#[macro_export]
macro_rules! thread_local {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr;) => {
        ::std::thread_local!($(#[$doc])* static $name: $type = const { $value });
    };
}

/// The monotonic clock.
#[inline]
pub fn now() -> Instant {
    Instant::now()
}

/// Whether another thread can make progress while this one spins.
pub fn can_spin() -> bool {
    static MANY_CPUS: LazyLock<bool> =
        LazyLock::new(|| thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1));
    *MANY_CPUS
}

/// A `SeqCst` fence, for use after a read-modify-write that made the change to be fenced. On x86
/// every such instruction is a full barrier already, which Miri cannot know.
#[inline]
pub fn fence_after_exchange() {
    if cfg!(any(target_arch = "x86", target_arch = "x86_64")) && !cfg!(miri) {
        atomic::compiler_fence(atomic::Ordering::SeqCst);
    } else {
        atomic::fence(atomic::Ordering::SeqCst);
    }
}

/// Whether the thread's main function has returned. Its thread-local destructors may still run.
pub fn has_returned(thread: &thread::JoinHandle<()>) -> bool {
    thread.is_finished()
}

/// A lock that ignores poisoning: what it guards is kept whole across a panic.
#[derive(Debug, Default)]
pub struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    /// Guards `value`.
    #[inline]
    pub fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    /// Takes the lock.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A [`Mutex`] for state that spans many cache lines, and that threads lock several times a task.
///
/// A thread that finds it taken stays away for a moment. The holder then gets through a run of
/// tasks with the state in its own cache, where taking turns would move all of it each time.
#[derive(Debug, Default)]
pub struct BackoffMutex<T>(Mutex<T>);

impl<T> BackoffMutex<T> {
    /// How long a thread stays away after each failure, before it waits as for any lock.
    const PAUSES_IN_MICROS: [u64; 4] = [2, 4, 8, 16];

    /// Guards `value`.
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// Takes the lock.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.lock_contended())
    }

    /// Takes the lock if it is free.
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    #[cold]
    fn lock_contended(&self) -> MutexGuard<'_, T> {
        std::thread_local!(static LAST_CONTENDED: Cell<usize> = const { Cell::new(0) });
        // Among many such locks a meeting is by chance, and is over in a moment.
        let address = std::ptr::from_ref(self).addr();
        let is_chance = LAST_CONTENDED.replace(address) != address && can_spin();
        let retry = |_| {
            (0..4).for_each(|_| std::hint::spin_loop());
            self.try_lock()
        };
        if let Some(guard) = (0..8).take_while(|_| is_chance).find_map(retry) {
            return guard;
        }
        let mut pauses = Self::PAUSES_IN_MICROS.into_iter().filter(|_| can_spin());
        let guard = pauses.find_map(|pause| {
            let start = now();
            while start.elapsed() < Duration::from_micros(pause) {
                std::hint::spin_loop();
            }
            self.try_lock()
        });
        guard.unwrap_or_else(|| self.0.lock())
    }
}

/// As [`Mutex`], for many readers.
#[derive(Debug, Default)]
pub struct RwLock<T>(std::sync::RwLock<T>);

impl<T> RwLock<T> {
    /// Takes a share of the lock.
    #[inline]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the whole lock.
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A condition variable that waits until a [`Deadline`].
#[derive(Debug, Default)]
pub struct Condvar(std::sync::Condvar);

impl Condvar {
    /// Releases the lock until notified, or until the deadline. May also return for no reason.
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>, deadline: Deadline) -> MutexGuard<'a, T> {
        match deadline.remaining() {
            None => self.0.wait(guard).unwrap_or_else(PoisonError::into_inner),
            Some(time) => {
                let woken = self.0.wait_timeout(guard, time);
                woken.unwrap_or_else(PoisonError::into_inner).0
            }
        }
    }

    /// Wakes every waiter.
    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}

/// An `UnsafeCell` whose accesses loom can check.
#[derive(Debug)]
pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    /// Wraps `value`.
    #[inline]
    pub fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    /// Gives `access` a pointer to the value.
    #[inline]
    pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}
