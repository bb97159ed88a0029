//! Watching and winding down a pool or a lane, through one trait.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use workcrew_sync::__private::{Alarm, Clock, Event, Listener};
use workcrew_sync::{Deadline, Mutex};
use workcrew_task::__private::{Awaited, Need, block_on, run_deferred};
use workcrew_task::{ExecutorService, Job};

use crate::{Dump, Stats};

/// What a pool or a lane provides for [`ManagedExecutor`] to be built on.
#[allow(missing_docs)]
pub trait Service: Awaited {
    fn stats(&self) -> Stats;
    fn dump(&self) -> Dump;
    /// Whether no task is unsettled now. It may wait out a handle being published.
    fn is_idle(&self) -> bool;
    /// An event that is set at the first idle moment from now on.
    fn idle_event(&self) -> Arc<Event>;
    fn terminated_event(&self) -> Arc<Event>;
    /// Whether the executor is waiting for this thread, which must then not wait for it.
    fn is_waiting_for_this_thread(&self) -> bool;
    /// Refuses outsiders, and shuts down once idle.
    fn begin_drain(&self);
    fn shutdown(&self);
    fn shutdown_now(&self) -> Vec<Job>;
    fn await_termination(&self, timeout: Duration) -> bool;
}

/// The waits of [`ManagedExecutor`], which keyed lanes have too without being an executor.
#[allow(missing_debug_implementations)]
pub struct Managed(pub Arc<dyn Service>);

#[allow(missing_docs)]
impl Managed {
    pub fn wait_idle(self, timeout: Duration) -> bool {
        if self.0.is_waiting_for_this_thread() {
            return false;
        }
        // A task may be waiting for a callback that this thread has put off.
        run_deferred();
        let need = Need::Idle(self.0.clone());
        let wait =
            || !timeout.is_zero() && block_on(self.0.idle_event(), need, Deadline::after(timeout));
        self.0.is_idle() || wait() || self.0.is_idle()
    }

    pub fn idle(self) -> Idle {
        Idle(self.0.idle_event().listen())
    }

    pub fn terminated(self) -> Terminated {
        Terminated(self.0.terminated_event().listen())
    }

    pub fn drain(self, timeout: Duration) -> Vec<Job> {
        self.0.begin_drain();
        // A wait with no time-out fails only if the executor is waiting for this thread after all.
        let is_over = || self.0.await_termination(timeout) || timeout == Duration::MAX;
        match self.0.is_waiting_for_this_thread() || is_over() {
            true => Vec::new(),
            false => self.0.shutdown_now(),
        }
    }

    pub fn drain_async(self, timeout: Duration) -> Drain {
        Drain::begin(self.0, Deadline::after(timeout))
    }
}

/// Seals [`ManagedExecutor`], and gives its methods the executor's shared state.
pub trait HasService {
    /// That state.
    fn __service(&self) -> Arc<dyn Service>;
}

/// Statistics, waiting and draining, for workcrew's pools and lanes. This trait is sealed.
///
/// ```
/// use std::time::Duration;
/// use workcrew_core::{ManagedExecutor, ThreadPoolExecutor};
/// fn wind_down(executors: &[&dyn ManagedExecutor]) {
///     for executor in executors {
///         let unrun = executor.drain(Duration::from_secs(30));
///         println!("{} tasks never ran; {}", unrun.len(), executor.stats());
///     }
/// }
/// wind_down(&[&ThreadPoolExecutor::builder().build()?]);
/// # Ok::<(), workcrew_core::ConfigError>(())
/// ```
pub trait ManagedExecutor: ExecutorService + HasService {
    /// The counters and sizes now.
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_core::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// pool.submit(|| ())?.join()?;
    /// assert_eq!(pool.stats().completed, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn stats(&self) -> Stats {
        self.__service().stats()
    }

    /// Waits at most `timeout` for a moment when no task is queued or running, and says whether
    /// one came. On one of the executor's own workers it is false at once.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_core::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// pool.execute(|| ())?;
    /// assert!(pool.wait_idle(Duration::MAX));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn wait_idle(&self, timeout: Duration) -> bool {
        Managed(self.__service()).wait_idle(timeout)
    }

    /// A future for the first moment, from this call on, when no task is queued or running.
    fn idle(&self) -> Idle {
        Managed(self.__service()).idle()
    }

    /// A future for termination, which async code can await after `shutdown` so that the drop has
    /// no work left to wait for.
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_core::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// futures::executor::block_on(async {
    ///     pool.shutdown();
    ///     pool.terminated().await;
    ///     Ok::<(), Box<dyn std::error::Error>>(())
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn terminated(&self) -> Terminated {
        Managed(self.__service()).terminated()
    }

    /// Refuses outsiders at once, but lets the executor's own tasks go on submitting, so that trees
    /// and chains finish. Then the executor terminates.
    ///
    /// If that takes longer than `timeout`, this does `shutdown_now` and returns those jobs without
    /// waiting. On one of the executor's own workers it begins the drain and returns at once.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_core::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// let spawner = pool.spawner();
    /// pool.execute(move || spawner.execute(|| println!("child")).unwrap())?;
    /// assert!(pool.drain(Duration::from_secs(30)).is_empty());
    /// assert_eq!(pool.stats().completed, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn drain(&self, timeout: Duration) -> Vec<Job> {
        Managed(self.__service()).drain(timeout)
    }

    /// As [`drain`](Self::drain), as a future. The drain begins at this call.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_core::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// futures::executor::block_on(async {
    ///     assert!(pool.drain_async(Duration::from_secs(30)).await.is_empty());
    ///     Ok::<(), Box<dyn std::error::Error>>(())
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn drain_async(&self, timeout: Duration) -> Drain {
        Managed(self.__service()).drain_async(timeout)
    }

    /// The statistics, and what each thread is running. It stops no worker, and works while all of
    /// them are stuck.
    fn dump(&self) -> Dump {
        self.__service().dump()
    }
}

macro_rules! through_pointer {
    ($($pointer:ty),*) => {$(
        impl<E: ManagedExecutor + ?Sized> HasService for $pointer {
            fn __service(&self) -> Arc<dyn Service> {
                (**self).__service()
            }
        }

        impl<E: ManagedExecutor + ?Sized> ManagedExecutor for $pointer {}
    )*};
}

through_pointer!(&E, Box<E>, Arc<E>);

macro_rules! event_futures {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[must_use = "futures do nothing unless awaited"]
        pub struct $name(Listener);

        impl Future for $name {
            type Output = ();

            fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
                Pin::new(&mut self.0).poll(context)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

event_futures! {
    /// Resolves when an executor has been idle, from [`ManagedExecutor::idle`].
    Idle;

    /// Resolves when an executor has terminated. It does not shut the executor down, or keep it open.
    ///
    /// By then `on_terminated` has run and every [`WorkerLocal`](crate::WorkerLocal) value of its
    /// workers is dropped, but their `thread_local!` destructors may still be running.
    Terminated;
}

/// Resolves when an executor has drained, or else with the jobs that were left at the time-out.
/// Dropping it withdraws the time-out, and the drain goes on.
#[must_use = "dropping it withdraws the time-out"]
pub struct Drain {
    time_out: Arc<TimeOut>,
    deadline: Deadline,
    terminated: Listener,
    stopped: Listener,
    /// `None` if the timer thread could not start. Then each poll checks the deadline instead.
    alarm: Option<Alarm>,
}

struct TimeOut {
    /// Whoever takes this decides: the time-out stops the executor, and the future lets it be.
    service: Mutex<Option<Arc<dyn Service>>>,
    jobs: Mutex<Vec<Job>>,
    stopped: Arc<Event>,
}

impl TimeOut {
    fn fire(&self) {
        let service = self.service.lock().take();
        if let Some(service) = service {
            let jobs = service.shutdown_now();
            *self.jobs.lock() = jobs;
            self.stopped.set();
        }
    }

    /// Returns false if it is too late.
    fn withdraw(&self) -> bool {
        let service = self.service.lock().take();
        service.is_some()
    }
}

impl Drain {
    fn begin(service: Arc<dyn Service>, deadline: Deadline) -> Self {
        service.begin_drain();
        let terminated = service.terminated_event().listen();
        let time_out = Arc::new(TimeOut {
            service: Mutex::new(Some(service)),
            jobs: Mutex::default(),
            stopped: Arc::default(),
        });
        let shared = time_out.clone();
        Self {
            alarm: Clock::System
                .set_alarm(deadline, move || shared.fire())
                .ok(),
            stopped: time_out.stopped.clone().listen(),
            time_out,
            deadline,
            terminated,
        }
    }
}

impl Future for Drain {
    type Output = Vec<Job>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Vec<Job>> {
        if Pin::new(&mut self.terminated).poll(context).is_ready() && self.time_out.withdraw() {
            self.alarm = None;
            return Poll::Ready(Vec::new());
        }
        if self.alarm.is_none() && self.deadline.has_passed() {
            self.time_out.fire();
        }
        let stopped = Pin::new(&mut self.stopped).poll(context);
        stopped.map(|()| std::mem::take(&mut *self.time_out.jobs.lock()))
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        self.time_out.withdraw();
    }
}

// Executors run user code contained and outside their locks, so a panic leaves them whole.
impl UnwindSafe for Drain {}
impl RefUnwindSafe for Drain {}

impl fmt::Debug for Drain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drain").finish_non_exhaustive()
    }
}
