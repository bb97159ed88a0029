//! Carrying the submitter's `tracing` span to the worker. Without the feature, it compiles away.

#[cfg(not(feature = "tracing"))]
pub(crate) use off::{Context, apart};
#[cfg(feature = "tracing")]
pub(crate) use on::{Context, apart};

/// Makes every call of `body` run in the span that is current now.
pub fn repeat_in_span(mut body: impl FnMut() + Send) -> impl FnMut() + Send {
    let context = Context::capture();
    move || match &context {
        Some(context) => context.run(&mut body),
        None => body(),
    }
}

#[cfg(feature = "tracing")]
mod on {
    use tracing::{Dispatch, Span};

    pub(crate) struct Context(Span);

    impl Context {
        #[inline]
        pub(crate) fn capture() -> Option<Self> {
            let span = Span::current();
            (!span.is_disabled()).then(|| Self(span))
        }

        pub(crate) fn run<T>(&self, body: impl FnOnce() -> T) -> T {
            // The span's subscriber may have been the default on the submitting thread alone.
            let subscriber = self
                .0
                .with_subscriber(|(_, subscriber)| Dispatch::clone(subscriber));
            let _default = subscriber.as_ref().map(tracing::dispatcher::set_default);
            self.0.in_scope(body)
        }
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
        for Context(span) in std::iter::from_fn(Context::capture).take(MAX_DEPTH) {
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

        pub(crate) fn run<T>(&self, _: impl FnOnce() -> T) -> T {
            match *self {}
        }
    }

    #[inline]
    pub(crate) fn apart<R>(task: impl FnOnce() -> R) -> R {
        task()
    }
}
