//! A ThreadPoolExecutor for Rust: bounded queues, result handles and real shutdown.
