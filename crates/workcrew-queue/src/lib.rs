//! Closable blocking queues: array, linked, synchronous, priority and your own.
