//! Polling futures by hand.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use crate::Counter;

struct Callback<F>(F);

impl<F: Fn()> Wake for Callback<F> {
    fn wake(self: Arc<Self>) {
        (self.0)();
    }
}

/// Polls once, with a waker that calls `on_wake`.
pub fn poll_with<F: Future>(
    future: Pin<&mut F>,
    on_wake: impl Fn() + Send + Sync + 'static,
) -> Poll<F::Output> {
    let waker = Waker::from(Arc::new(Callback(on_wake)));
    future.poll(&mut Context::from_waker(&waker))
}

/// Polls futures by hand, and counts the wake-ups they send back.
#[derive(Debug, Default)]
pub struct Poller(Arc<CountingWaker>);

#[derive(Debug, Default)]
struct CountingWaker(Counter);

impl Wake for CountingWaker {
    fn wake(self: Arc<Self>) {
        self.0.add();
    }
}

impl Poller {
    /// A poller that has not been woken.
    pub fn new() -> Self {
        Self::default()
    }

    /// Polls `future` once.
    pub fn poll<F: Future + Unpin>(&self, future: &mut F) -> Poll<F::Output> {
        let waker = Waker::from(self.0.clone());
        Pin::new(future).poll(&mut Context::from_waker(&waker))
    }

    /// The wake-ups so far.
    pub fn wake_ups(&self) -> &Counter {
        &self.0.0
    }

    /// How many clones of the waker are held elsewhere.
    pub fn wakers_held(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

/// A future together with a [`Poller`] of its own.
pub struct Polled<F> {
    future: Pin<Box<F>>,
    poller: Poller,
}

impl<F: Future> Polled<F> {
    /// Polls `future` once, and expects it to wait.
    #[track_caller]
    pub fn pending(future: F) -> Self {
        let mut polled = Self {
            future: Box::pin(future),
            poller: Poller::new(),
        };
        assert!(polled.poll().is_pending());
        polled
    }

    /// Polls once more.
    pub fn poll(&mut self) -> Poll<F::Output> {
        self.poller.poll(&mut self.future)
    }

    /// The wake-ups so far.
    pub fn wake_ups(&self) -> &Counter {
        self.poller.wake_ups()
    }

    /// Polls only after a wake-up, so that a lost one fails the test.
    #[track_caller]
    pub fn finish(mut self) -> F::Output {
        let mut seen = 0;
        loop {
            self.wake_ups().wait_for(seen + 1);
            seen = self.wake_ups().get();
            if let Poll::Ready(output) = self.poll() {
                return output;
            }
        }
    }
}

impl<F> fmt::Debug for Polled<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Polled").field(&self.poller).finish()
    }
}
