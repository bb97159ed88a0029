//! The lanes on an executor, which must hear when it shuts down.

use std::sync::{Arc, Weak};

use workcrew_sync::{Mutex, drop_contained};
use workcrew_task::__private::Tenant;
use workcrew_task::Job;

/// A list of tenants that keeps none alive.
#[derive(Debug, Default)]
pub struct Tenants(Mutex<Vec<Weak<dyn Tenant>>>);

impl Tenants {
    /// Adds one, in amortised constant time.
    pub fn add(&self, tenant: Weak<dyn Tenant>) {
        let mut tenants = self.0.lock();
        if tenants.len() == tenants.capacity() {
            tenants.retain(|tenant| tenant.strong_count() > 0);
            let live = tenants.len();
            tenants.reserve(live);
            tenants.shrink_to(4 + live * 2);
        }
        tenants.push(tenant);
    }

    fn for_each(&self, mut action: impl FnMut(&dyn Tenant)) {
        let live: Vec<Arc<_>> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        for tenant in live {
            action(&*tenant);
            drop_contained(tenant);
        }
    }

    /// Tells each that the executor has shut down.
    pub fn shut_down(&self) {
        self.for_each(|tenant| tenant.shut_down());
    }

    /// Stops each, and returns their waiting jobs.
    pub fn stop(&self) -> Vec<Job> {
        let mut jobs = Vec::new();
        self.for_each(|tenant| jobs.extend(tenant.stop()));
        jobs
    }
}
