//! Carrying the submitter's `tracing` span to the worker. Without the feature, it compiles away.

#[cfg(not(feature = "tracing"))]
pub(crate) use off::{Context, apart};
#[cfg(feature = "tracing")]
pub(crate) use on::{Context, apart};

#[cfg(feature = "tracing")]
mod on {
    use tracing::Span;
    use tracing::dispatcher::{get_default, set_default};

    /// The span, until the task runs or is dropped.
    pub(crate) struct Context(Option<Span>);

    #[inline]
    fn current_span() -> Option<Span> {
        Some(Span::current()).filter(|span| !span.is_disabled())
    }

    impl Context {
        #[inline]
        pub(crate) fn capture() -> Option<Self> {
            current_span().map(|span| Self(Some(span)))
        }

        pub(crate) fn run<T>(mut self, body: impl FnOnce() -> T) -> T {
            match self.0.take() {
                Some(span) => run_in(span, body),
                None => body(),
            }
        }
    }

    impl Drop for Context {
        fn drop(&mut self) {
            if let Some(span) = self.0.take() {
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
        task()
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

    #[inline]
    pub(crate) fn apart<R>(task: impl FnOnce() -> R) -> R {
        task()
    }
}
