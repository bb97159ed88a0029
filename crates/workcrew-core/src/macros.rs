//! The public methods that all the executors, and all their builders, have in common.

/// The builder methods for threads and hooks. The builder needs a field `crew: CrewOptions`.
#[doc(hidden)]
#[macro_export]
macro_rules! crew_options {
    () => {
        /// Names the pool, and its threads `name-1`, `name-2` and so on. By default the pool is
        /// `pool-N` and its threads `pool-N-thread-M`.
        pub fn name(mut self, name: impl Into<String>) -> Self {
            self.crew.name = Some(name.into());
            self
        }

        /// Sets each thread's stack size. The default is that of `std::thread`.
        pub fn stack_size(mut self, bytes: usize) -> Self {
            self.crew.stack_size = Some(bytes);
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
            self.crew.factory = Some(Box::new(factory));
            self
        }

        /// Runs `hook` on each new worker, before its first task.
        pub fn on_thread_start(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
            self.crew.on_thread_start = Some(Box::new(hook));
            self
        }

        /// Runs `hook` on each worker as it leaves.
        pub fn on_thread_stop(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
            self.crew.on_thread_stop = Some(Box::new(hook));
            self
        }

        /// Runs `hook` on the worker before each task. This turns on timing, which costs each task
        /// three clock readings and up to one allocation.
        #[doc(alias = "beforeExecute")]
        pub fn before_execute(
            mut self,
            hook: impl Fn(&$crate::TaskInfo) + Send + Sync + 'static,
        ) -> Self {
            self.crew.before_execute = Some(Box::new(hook));
            self
        }

        /// Runs `hook` on the worker after each task, before its handle settles. This turns on
        /// timing, as [`before_execute`](Self::before_execute) does.
        #[doc(alias = "afterExecute")]
        pub fn after_execute(
            mut self,
            hook: impl Fn(&$crate::TaskInfo, $crate::Outcome) + Send + Sync + 'static,
        ) -> Self {
            self.crew.after_execute = Some(Box::new(hook));
            self
        }

        /// Runs `hook` on the worker when a task panics, whether or not the task has a handle.
        #[doc(alias = "UncaughtExceptionHandler")]
        pub fn on_panic(mut self, hook: impl Fn(&$crate::Panic) + Send + Sync + 'static) -> Self {
            self.crew.on_panic = Some(Box::new(hook));
            self
        }

        /// Runs `hook` once, after shutdown, when the last task has ended and the last worker has
        /// left.
        pub fn on_terminated(mut self, hook: impl FnOnce() + Send + 'static) -> Self {
            self.crew.on_terminated = Some(Box::new(hook));
            self
        }

        /// Sets whether dropping the executor waits for its work. By default it does.
        pub fn on_drop(mut self, on_drop: $crate::OnDrop) -> Self {
            self.crew.on_drop = on_drop;
            self
        }
    };
}

/// Makes `$name`, which has a field `pool: Owned<_>` and is an `Executor`, an `ExecutorService`.
#[doc(hidden)]
#[macro_export]
macro_rules! executor_service {
    ($name:ident) => {
        impl $name {
            /// The counters and sizes now. Reading them holds up no submitter.
            pub fn stats(&self) -> $crate::Stats {
                self.pool.stats()
            }

            /// Waits at most `timeout` until no task is queued or running, and says whether that
            /// came. On one of the executor's own workers it is false at once.
            pub fn wait_idle(&self, timeout: ::std::time::Duration) -> bool {
                self.pool.wait_idle(timeout)
            }

            /// A future for termination, which async code can await after `shutdown` so that the
            /// drop has no work left to wait for.
            pub fn terminated(&self) -> $crate::Terminated {
                self.pool.terminated()
            }
        }

        impl $crate::ExecutorService for $name {
            fn shutdown(&self) {
                self.pool.shutdown();
            }

            fn shutdown_now(&self) -> Vec<$crate::Job> {
                self.pool.shutdown_now()
            }

            fn await_termination(&self, timeout: ::std::time::Duration) -> bool {
                self.pool.await_termination(timeout)
            }

            fn is_shutdown(&self) -> bool {
                self.pool.is_shutdown()
            }

            fn is_terminated(&self) -> bool {
                self.pool.is_terminated()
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
