//! Running a pool: sizing that adapts, dumps, stall reports and live configuration.

mod adaptive;
mod config;
mod dump;
mod stalls;
mod target_wait;

use workcrew::PoolConfig;

/// A configuration that has only the keys that `set` gives it.
fn only(set: impl FnOnce(&mut PoolConfig)) -> PoolConfig {
    let mut config = PoolConfig::default();
    set(&mut config);
    config
}
