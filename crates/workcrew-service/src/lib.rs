//! The web service example, and the tests of the tracing and metrics features.
