//! Carrying the submitter's `tracing` span to the worker. Without the feature, it compiles away.

#[cfg(not(feature = "tracing"))]
use off as chosen;
#[cfg(feature = "tracing")]
use on as chosen;

pub use chosen::without_span;
pub(crate) use chosen::{Context, apart};

/// Ties a callback to the current span, or to none, whichever thread comes to call it.
pub(crate) fn in_this_span(callback: impl FnOnce()) -> impl FnOnce() {
    let context = Context::capture();
    move || {
        apart(|| match context {
            Some(context) => context.run(callback),
            None => callback(),
        });
    }
}

#[cfg(feature = "tracing")]
mod on {
    use std::cell::Cell;

    use tracing::Span;
    use tracing::dispatcher::{get_default, set_default};

    /// How many tasks in a line, each submitted by the one before, inherit a span. A span keeps its
    /// parent open, and closing them recurses, so an endless line would use up memory and stack.
    const MAX_GENERATIONS: u32 = 128;

    thread_local! {
        /// The place in its line of the task that is running, or 0 if it inherited no span.
        static GENERATION: Cell<u32> = const { Cell::new(0) };
    }

    fn as_generation<R>(generation: u32, code: impl FnOnce() -> R) -> R {
        struct Restore(u32);

        impl Drop for Restore {
            fn drop(&mut self) {
                GENERATION.set(self.0);
            }
        }

        let _outer = Restore(GENERATION.replace(generation));
        code()
    }

    /// Runs `code` so that the jobs and callbacks that it makes carry no span.
    pub fn without_span<R>(code: impl FnOnce() -> R) -> R {
        as_generation(MAX_GENERATIONS, code)
    }

    pub(crate) struct Context {
        /// `None` once the task has begun.
        span: Option<Span>,
        generation: u32,
    }

    #[inline]
    fn current_span() -> Option<Span> {
        Some(Span::current()).filter(|span| !span.is_disabled())
    }

    impl Context {
        #[inline]
        pub(crate) fn capture() -> Option<Self> {
            let span = Some(current_span()?);
            let generation = GENERATION.get() + 1;
            (generation <= MAX_GENERATIONS).then(|| Self { span, generation })
        }

        pub(crate) fn run<T>(mut self, body: impl FnOnce() -> T) -> T {
            match self.span.take() {
                Some(span) => run_in(span, || as_generation(self.generation, body)),
                None => body(),
            }
        }
    }

    impl Drop for Context {
        fn drop(&mut self) {
            if let Some(span) = self.span.take() {
                run_in(span, || ());
            }
        }
    }

    /// Runs `body` in `span`, and drops the span while its subscriber is still the default: a
    /// registry closes a span's parent through the default.
    fn run_in<T>(span: Span, body: impl FnOnce() -> T) -> T {
        let id = span.id();
        let is_current = || get_default(|default| default.current_span().id() == id.as_ref());
        let _default;
        let was_current = is_current();
        let span = span.entered();
        // Subscribers cannot be compared, but only the span's own has seen it being entered. It is
        // not made the default needlessly, because that hides the current span from every layer.
        if was_current || !is_current() {
            _default = span.with_subscriber(|(_, subscriber)| set_default(subscriber));
        }
        body()
    }

    /// The spans that a thread has stepped out of, innermost first.
    struct Suspended(Vec<Span>);

    impl Drop for Suspended {
        fn drop(&mut self) {
            for span in self.0.iter().rev() {
                span.with_subscriber(|(id, subscriber)| subscriber.enter(id));
            }
        }
    }

    /// Stops the search for outer spans, should a subscriber not track exits.
    const MAX_DEPTH: usize = 256;

    /// Runs a task outside the spans of the code that happens to be running it.
    pub(crate) fn apart<R>(task: impl FnOnce() -> R) -> R {
        let mut suspended = Suspended(Vec::new());
        for span in std::iter::from_fn(current_span).take(MAX_DEPTH) {
            span.with_subscriber(|(id, subscriber)| subscriber.exit(id));
            suspended.0.push(span);
        }
        as_generation(0, task)
    }
}

#[cfg(not(feature = "tracing"))]
mod off {
    pub(crate) enum Context {}

    impl Context {
        #[inline]
        pub(crate) fn capture() -> Option<Self> {
            None
        }

        pub(crate) fn run<T>(self, _: impl FnOnce() -> T) -> T {
            match self {}
        }
    }

    /// Runs `code`.
    #[inline]
    pub fn without_span<R>(code: impl FnOnce() -> R) -> R {
        code()
    }

    #[inline]
    pub(crate) fn apart<R>(task: impl FnOnce() -> R) -> R {
        task()
    }
}
