//! The processor that the figures were measured on.

use sysinfo::{CpuRefreshKind, System};

/// The model of this machine's CPU. Ratios differ between models, so every report and chart has it.
pub fn cpu_name() -> String {
    let mut system = System::new();
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    let mut names = system.cpus().iter().map(|cpu| cpu.brand().trim());
    let name = names.find(|name| !name.is_empty());
    name.unwrap_or("an unnamed CPU").to_owned()
}
