//! The tenants, who share the threads that hash by weight and are turned away one by one.

use std::time::Duration;

use axum::http::HeaderMap;
use workcrew::{ConfigError, Executor, KeyedLanes, Lane};

/// Each tenant's weight. A request that names none is the first one's.
const WEIGHTS: [(&str, u32); 2] = [("free", 1), ("paying", 3)];
/// A tenant's requests that may wait. This holds a burst that comes before any has been timed.
pub const WAITING_PER_TENANT: usize = 32;

pub type Tenants = KeyedLanes<&'static str>;

/// A tenant's request is refused if it would wait longer than `target_wait` for one of `threads`.
pub fn lanes(
    executor: impl Executor + 'static,
    threads: usize,
    target_wait: Duration,
) -> Result<Tenants, ConfigError> {
    let tenants = Lane::builder()
        .name("tenants")
        .total_limit(threads)
        // A tenant that is alone may have all the threads.
        .limit(threads)
        .target_queue_wait(target_wait)
        .capacity_per_key(WAITING_PER_TENANT)
        .build_keyed(executor)?;
    for (tenant, weight) in WEIGHTS {
        tenants.set_weight(tenant, weight)?;
    }
    Ok(tenants)
}

/// Whose request this is. A real service would check a credential here.
pub fn identify(headers: &HeaderMap) -> Result<&'static str, String> {
    let known = WEIGHTS.map(|(tenant, _)| tenant);
    let Some(given) = headers.get("tenant") else {
        return Ok(known[0]);
    };
    let tenant = known.into_iter().find(|tenant| given == tenant);
    tenant.ok_or_else(|| format!("{given:?} is not a tenant: give one of {known:?}"))
}
