//! Rejection policies: what an executor does with a task it cannot take.
