//! Real async runtimes.

use tokio::runtime::Builder;

use crate::watchdog;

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
