//! Thread pools for blocking work, with bounded queues, result handles, timers and real shutdown.
