//! Awaiting a token.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use workcrew_sync::Mutex;

use crate::CancelToken;

/// Ready once a token has been signalled, from [`CancelToken::cancelled`].
///
/// ```
/// use workcrew_task::CancelToken;
///
/// let token = CancelToken::new();
/// let cancelled = token.cancelled();
/// std::thread::spawn(move || token.cancel());
/// futures::executor::block_on(cancelled);
/// ```
#[must_use = "futures do nothing unless awaited"]
pub struct Cancellation {
    token: CancelToken,
    /// Its callback wakes the waker, and goes with it. A callback of `token` itself would be dropped
    /// when that token's task ends, and would hold up the task's worker.
    _child: CancelToken,
    waker: Arc<Mutex<Option<Waker>>>,
}

impl Cancellation {
    pub(super) fn of(token: &CancelToken) -> Self {
        let (child, waker) = (token.child(), Arc::<Mutex<Option<Waker>>>::default());
        let shared = waker.clone();
        child.on_cancel(move || {
            let waker = shared.lock().take();
            waker.into_iter().for_each(Waker::wake);
        });
        Self {
            token: token.clone(),
            _child: child,
            waker,
        }
    }
}

impl Future for Cancellation {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        // The waker is stored first, so a signal is either seen below or finds it.
        let waker = context.waker().clone();
        let _replaced = self.waker.lock().replace(waker);
        match self.token.is_cancelled() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }
}

impl fmt::Debug for Cancellation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cancellation").field(&self.token).finish()
    }
}
