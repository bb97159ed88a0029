//! The `tracing` and `metrics` features, with a real subscriber and the real Prometheus exporter.

mod closing;
mod meters;
mod spans;
