//! The `tracing` and `metrics` features, with a real subscriber and the real Prometheus exporter.

mod closing;
mod lanes;
mod meters;
mod spans;
