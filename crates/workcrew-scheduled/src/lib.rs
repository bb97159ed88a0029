//! A scheduled executor: delayed and periodic tasks on a thread pool.
