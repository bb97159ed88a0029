//! The public methods that all the executors, and all their builders, have in common.

/// The builder methods for threads and hooks. The builder needs a field `common: CommonOptions`.
#[doc(hidden)]
#[macro_export]
macro_rules! common_options {
    () => {
        /// Names the pool, and its threads `name-1`, `name-2` and so on. By default the pool is
        /// `pool-N` and its threads `pool-N-thread-M`. Linux's own tools show only the first 15
        /// bytes of a thread's name.
        pub fn name(mut self, name: impl Into<String>) -> Self {
            self.common.name = Some(name.into());
            self
        }

        /// Sets each thread's stack size. The default is that of `std::thread`.
        pub fn stack_size(mut self, bytes: usize) -> Self {
            self.common.stack_size = Some(bytes);
            self
        }

        /// Starts threads your own way. `factory` gets a builder with the name and stack size set,
        /// and the work that the new thread must run. An error or a panic counts as a thread that
        /// could not be started.
        #[doc(alias = "ThreadFactory")]
        pub fn thread_factory<F>(mut self, factory: F) -> Self
        where
            F: Fn(
                    $crate::__private::thread::Builder,
                    Box<dyn FnOnce() + Send>,
                ) -> ::std::io::Result<$crate::__private::thread::JoinHandle<()>>
                + Send
                + Sync
                + 'static,
        {
            self.common.factory = Some(Box::new(factory));
            self
        }

        /// Runs `hook` on each new worker, before its first task. If it panics, the thread leaves
        /// without running a task or `on_thread_stop`.
        ///
        /// A worker that starts on demand inherits the CPU mask of whoever submits, so this is the
        /// place to set another.
        pub fn on_thread_start(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
            self.common.on_thread_start = Some(Box::new(hook));
            self
        }

        /// Runs `hook` on each worker as it leaves. By then the thread does not count against the
        /// limit on threads, so its successor may be running already.
        pub fn on_thread_stop(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
            self.common.on_thread_stop = Some(Box::new(hook));
            self
        }

        /// Runs `hook` on the worker before each task. This turns on timing, which costs each task
        /// up to four clock readings.
        ///
        /// A panic in a hook does not stop the task, and does not reach
        /// [`on_panic`](Self::on_panic). The hooks of a task that a `join` runs in place are called
        /// between those of the joining task.
        #[doc(alias = "beforeExecute")]
        pub fn before_execute(
            mut self,
            hook: impl Fn(&$crate::TaskInfo) + Send + Sync + 'static,
        ) -> Self {
            self.common.before_execute = Some(Box::new(hook));
            self
        }

        /// Runs `hook` on the worker after each task, before its handle settles. This turns on
        /// timing, as [`before_execute`](Self::before_execute) does.
        #[doc(alias = "afterExecute")]
        pub fn after_execute(
            mut self,
            hook: impl Fn(&$crate::TaskInfo, $crate::Outcome) + Send + Sync + 'static,
        ) -> Self {
            self.common.after_execute = Some(Box::new(hook));
            self
        }

        /// Runs `hook` when a task panics, whether or not the task has a handle, and when another
        /// hook does. It runs on the thread that panicked.
        #[doc(alias = "UncaughtExceptionHandler")]
        pub fn on_panic(mut self, hook: impl Fn(&$crate::Panic) + Send + Sync + 'static) -> Self {
            self.common.on_panic = Some(Box::new(hook));
            self
        }

        /// Runs `hook` once, after shutdown, when the last task has ended and the last worker has
        /// left.
        pub fn on_terminated(mut self, hook: impl FnOnce() + Send + 'static) -> Self {
            self.common.on_terminated = Some(Box::new(hook));
            self
        }

        /// Applies `decorator` to each job, once, on the thread that submits it. With
        /// [`Job::around`](crate::Job::around), that carries the submitter's context to the worker.
        /// A second decorator is applied after the first, so its wrapper is the outer one.
        #[doc(alias = "TaskDecorator")]
        pub fn decorate(
            mut self,
            decorator: impl Fn($crate::Job) -> $crate::Job + Send + Sync + 'static,
        ) -> Self {
            let earlier = self.common.decorator.take();
            self.common.decorator = Some($crate::__private::Decorator::new(earlier, decorator));
            self
        }

        /// Runs `hook` once for each task that has run for `after`, on a thread that is not a
        /// worker. Tasks pay nothing for it: the pool looks at them every few milliseconds while it
        /// is busy.
        pub fn on_stall(
            mut self,
            after: ::std::time::Duration,
            hook: impl Fn(&$crate::Dump) + Send + Sync + 'static,
        ) -> Self {
            let hook = Box::new(hook);
            self.common.on_stall = Some($crate::__private::StallHook { after, hook });
            self
        }

        /// Sets whether the pool reports through the `metrics` crate. By default it does if the
        /// feature `metrics` is on and there is a recorder.
        pub fn metrics(mut self, report: bool) -> Self {
            self.common.no_metrics = !report;
            self
        }

        /// Sets whether dropping the executor waits for its work. By default it does.
        pub fn on_drop(mut self, on_drop: $crate::OnDrop) -> Self {
            self.common.on_drop = on_drop;
            self
        }
    };
}

/// Makes `$name` a `Scheduler` that submits to the pool at `$pool`, and gives it `stats`.
#[doc(hidden)]
#[macro_export]
macro_rules! executor {
    ($name:ident, |$this:ident| $pool:expr) => {
        impl $name {
            /// The executor's counters and sizes now. Reading them holds up no submitter.
            pub fn stats(&self) -> $crate::Stats {
                let $this = self;
                $pool.statistics()
            }
        }

        impl $crate::Executor for $name {
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn execute_job(&self, job: $crate::Job) -> Result<(), $crate::Rejected<$crate::Job>> {
                use $crate::__private::{Admit, Backend};
                let $this = self;
                $pool.admit(job, Admit::Policy)
            }

            #[inline]
            fn __backend(&self) -> Option<&dyn $crate::__private::Backend> {
                let $this = self;
                let pool: &$crate::__private::Pool<_> = &$pool;
                Some(pool)
            }
        }

        impl $crate::Scheduler for $name {
            #[inline]
            fn schedule_job(
                &self,
                delay: ::std::time::Duration,
                job: $crate::Job,
            ) -> Result<(), $crate::Rejected<$crate::Job>> {
                use $crate::__private::{Admit, Backend};
                let $this = self;
                $pool.schedule(delay, job, Admit::Policy)
            }

            fn now(&self) -> ::std::time::Instant {
                use $crate::__private::Backend;
                let $this = self;
                $pool.clock().now()
            }
        }
    };
}

/// Makes `$name`, which has a field `pool: Owned<_>`, a `ManagedExecutor`.
#[doc(hidden)]
#[macro_export]
macro_rules! executor_service {
    ($name:ident) => {
        $crate::executor!($name, |executor| executor.pool);

        impl $name {
            /// Starts the core threads that are missing, and returns how many started. Threads that
            /// start on demand instead inherit the CPU mask of whoever submits.
            #[doc(alias = "prestartAllCoreThreads")]
            pub fn prestart_core_threads(&self) -> usize {
                self.pool.prestart_core_threads()
            }
        }

        impl $crate::__private::HasService for $name {
            fn __service(&self) -> ::std::sync::Arc<dyn $crate::__private::Service> {
                (*self.pool).clone()
            }
        }

        impl $crate::ManagedExecutor for $name {}

        impl $crate::ExecutorService for $name {
            fn shutdown(&self) {
                $crate::__private::Service::shutdown(&**self.pool);
            }

            fn shutdown_now(&self) -> Vec<$crate::Job> {
                $crate::__private::Service::shutdown_now(&**self.pool)
            }

            fn await_termination(&self, timeout: ::std::time::Duration) -> bool {
                $crate::__private::Service::await_termination(&**self.pool, timeout)
            }

            fn is_shutdown(&self) -> bool {
                self.pool.refuses_outsiders()
            }

            fn is_terminated(&self) -> bool {
                $crate::__private::Service::terminated_event(&**self.pool).is_set()
            }
        }

        impl ::std::fmt::Debug for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.debug_tuple(stringify!($name))
                    .field(&**self.pool)
                    .finish()
            }
        }
    };
}
