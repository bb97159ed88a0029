//! Real async runtimes, and a waker that counts.

use std::pin::Pin;
use std::task::{Context, Poll, Wake, Waker};

use tokio::runtime::Builder;

use super::*;

/// Runs `test` under both flavours of tokio and under the executor of `futures`.
pub fn on_each_runtime<F>(test: impl Fn() -> F + Send + 'static)
where
    F: Future<Output = ()> + Send + 'static,
{
    watchdog(move || {
        println!("under tokio's current-thread runtime");
        let runtime = Builder::new_current_thread().build().unwrap();
        runtime.block_on(test());

        println!("under tokio's multi-thread runtime");
        let runtime = Builder::new_multi_thread()
            .worker_threads(2)
            .build()
            .unwrap();
        runtime.block_on(runtime.spawn(test())).unwrap();

        println!("under the executor of futures");
        futures::executor::block_on(test());
    });
}

/// Polls futures by hand, and counts the wake-ups they send back.
#[derive(Default)]
pub struct Poller(Arc<CountingWaker>);

#[derive(Default)]
struct CountingWaker(Counter);

impl Wake for CountingWaker {
    fn wake(self: Arc<Self>) {
        self.0.add();
    }
}

impl Poller {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn poll<F: Future + Unpin>(&self, future: &mut F) -> Poll<F::Output> {
        let waker = Waker::from(self.0.clone());
        Pin::new(future).poll(&mut Context::from_waker(&waker))
    }

    pub fn wake_ups(&self) -> &Counter {
        &self.0.0
    }

    /// How many clones of the waker are held elsewhere.
    pub fn wakers_held(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}
