//! A work-stealing executor for tasks that spawn tasks.
