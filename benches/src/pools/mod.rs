//! Each Rust pool behind one trait. Calls are static, so the trait costs no contender anything.

pub(crate) mod ours;
pub(crate) mod peers;

use futures::channel::oneshot;
use futures::executor::block_on;

pub(crate) trait Pool: Send + Sync + 'static {
    /// Runs a task whose result nobody wants. What it returns must be kept until the task has run.
    fn execute(&self, task: impl FnOnce() + Send + 'static) -> impl Send;

    /// Starts a task, and returns the way to wait for its result.
    ///
    /// A pool with no handles gets a one-shot channel, which is the cheapest to create.
    fn submit(&self, task: impl FnOnce() -> u64 + Send + 'static) -> impl FnOnce() -> u64 {
        let (sender, receiver) = oneshot::channel();
        let _ = self.execute(move || sender.send(task()).unwrap());
        || block_on(receiver).unwrap()
    }

    /// Runs a task and waits for its result.
    ///
    /// A pool with no handles gets a crossbeam channel, which spins before it sleeps and so is the
    /// quickest to answer.
    fn call(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        let _kept = self.execute(move || sender.send(task()).unwrap());
        receiver.recv().unwrap()
    }

    /// Runs a task and awaits its result.
    ///
    /// A pool whose handles are not futures gets tokio's one-shot channel.
    fn call_async(
        &self,
        task: impl FnOnce() -> u64 + Send + 'static,
    ) -> impl Future<Output = u64> + Send {
        async move {
            let (sender, receiver) = tokio::sync::oneshot::channel();
            let _kept = self.execute(move || sender.send(task()).unwrap());
            receiver.await.unwrap()
        }
    }
}
