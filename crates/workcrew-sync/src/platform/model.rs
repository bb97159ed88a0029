//! The machine as loom sees it. `native.rs` offers the same names for real.
//!
//! Loom never times a wait out, so time here stands still until a model calls [`advance`]. That
//! makes a time-out one more event that races with the others.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

pub use loom::cell::UnsafeCell;
#[doc(hidden)]
pub use loom::lazy_static as model_static;
pub use loom::sync::atomic;
pub use loom::thread;
#[doc(hidden)]
pub use loom::thread_local as model_thread_local;

use crate::Deadline;

/// Declares a thread-local with a constant initial value.
#[macro_export]
macro_rules! thread_local {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr;) => {
        $crate::model_thread_local!($(#[$doc])* static $name: $type = $value);
    };
}

/// Plain, not loom's: reading the clock must not order threads, and loom runs them one at a time.
#[derive(Default)]
struct Clock {
    elapsed: Duration,
    sleepers: Vec<Arc<Sleeper>>,
}

std::thread_local!(static CLOCK: std::cell::RefCell<Clock> = Default::default());

loom::lazy_static! {
    /// Touched on each use of the clock, so that loom tries `advance` on both sides of that use.
    static ref TICK: atomic::AtomicUsize = atomic::AtomicUsize::new(0);
}

/// Sets the clock back to its start. Call it first in each run of a model.
pub fn reset_clock() {
    CLOCK.take();
    TICK.fetch_add(1, atomic::Ordering::Relaxed);
}

/// The model's clock.
pub fn now() -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    TICK.fetch_add(1, atomic::Ordering::Relaxed);
    *START + CLOCK.with_borrow(|clock| clock.elapsed)
}

/// Moves the clock on, and has every timed wait look at it.
pub fn advance(time: Duration) {
    TICK.fetch_add(1, atomic::Ordering::Relaxed);
    let sleepers = CLOCK.with_borrow_mut(|clock| {
        clock.elapsed += time;
        std::mem::take(&mut clock.sleepers)
    });
    sleepers.iter().for_each(|sleeper| sleeper.wake());
}

/// Never: spinning adds states to a model, and no behaviour.
pub fn can_spin() -> bool {
    false
}

/// The fence that other CPUs than x86 need.
pub fn fence_after_exchange() {
    atomic::fence(atomic::Ordering::SeqCst);
}

/// Always: loom cannot tell, and no model's thread lingers after its work.
pub fn has_returned(_: &thread::JoinHandle<()>) -> bool {
    true
}

/// Loom's lock, with the interface of the native one.
#[derive(Debug, Default)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

/// A model never spins: that adds states, and no behaviour.
pub type BackoffMutex<T> = Mutex<T>;

/// A held [`Mutex`].
#[derive(Debug)]
pub struct MutexGuard<'a, T> {
    mutex: &'a Mutex<T>,
    held: loom::sync::MutexGuard<'a, T>,
}

impl<T> Mutex<T> {
    /// Guards `value`.
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    /// Takes the lock.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let held = self.0.lock().unwrap();
        MutexGuard { mutex: self, held }
    }

    /// Takes the lock if it is free.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        let held = self.0.try_lock().ok()?;
        Some(MutexGuard { mutex: self, held })
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.held
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.held
    }
}

/// Loom's lock for many readers, with the interface of the native one.
#[derive(Debug, Default)]
pub struct RwLock<T>(loom::sync::RwLock<T>);

impl<T> RwLock<T> {
    /// Takes a share of the lock.
    pub fn read(&self) -> loom::sync::RwLockReadGuard<'_, T> {
        self.0.read().unwrap()
    }

    /// Takes the whole lock.
    pub fn write(&self) -> loom::sync::RwLockWriteGuard<'_, T> {
        self.0.write().unwrap()
    }
}

/// A parked thread. Only the first wake-up reaches it: loom's `unpark` would also end its later
/// wait for a lock.
#[derive(Debug)]
struct Sleeper(std::sync::Mutex<Option<thread::Thread>>);

impl Sleeper {
    fn disarm(&self) -> Option<thread::Thread> {
        self.0.lock().unwrap().take()
    }

    fn wake(&self) {
        if let Some(thread) = self.disarm() {
            thread.unpark();
        }
    }
}

/// A condition variable that waits until a [`Deadline`] on the model's clock.
#[derive(Debug, Default)]
pub struct Condvar {
    /// Touched on each use, so that loom tries a notification just before a wait, where it is lost.
    uses: atomic::AtomicUsize,
    sleepers: std::sync::Mutex<Vec<Arc<Sleeper>>>,
}

impl Condvar {
    /// Releases the lock until notified, or until the clock moves.
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>, deadline: Deadline) -> MutexGuard<'a, T> {
        self.uses.fetch_add(1, atomic::Ordering::Relaxed);
        if deadline.has_passed() {
            return guard;
        }
        // Loom switches threads nowhere between here and the park.
        let sleeper = Arc::new(Sleeper(Some(thread::current()).into()));
        if deadline != Deadline::NEVER {
            CLOCK.with_borrow_mut(|clock| clock.sleepers.push(sleeper.clone()));
        }
        self.sleepers.lock().unwrap().push(sleeper.clone());
        let mutex = guard.mutex;
        drop(guard);
        thread::park();
        sleeper.disarm();
        mutex.lock()
    }

    /// Wakes every waiter.
    pub fn notify_all(&self) {
        self.uses.fetch_add(1, atomic::Ordering::Relaxed);
        let sleepers = std::mem::take(&mut *self.sleepers.lock().unwrap());
        sleepers.iter().for_each(|sleeper| sleeper.wake());
    }
}
