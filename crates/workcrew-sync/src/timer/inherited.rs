//! What a new thread takes over from the thread that starts it.

/// A thread's CPU mask, niceness and scheduling policy. Where the OS does not tell, all are equal.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Inherited {
    cpu_mask: Option<String>,
    /// Niceness, real-time priority and policy.
    scheduling: Option<[i64; 3]>,
}

impl Inherited {
    pub(super) fn from_this_thread() -> Self {
        let has_proc = cfg!(any(target_os = "linux", target_os = "android"));
        if !has_proc || cfg!(any(miri, workcrew_loom)) {
            return Self::default();
        }
        Self {
            cpu_mask: read("status").and_then(|status| cpu_mask(&status)),
            scheduling: read("stat").and_then(|stat| scheduling(&stat)),
        }
    }
}

fn read(file: &str) -> Option<String> {
    let bytes = std::fs::read(format!("/proc/thread-self/{file}")).ok()?;
    // Linux cuts a thread's name at 15 bytes, even in the middle of a character.
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn cpu_mask(status: &str) -> Option<String> {
    let mut lines = status.lines();
    lines.find_map(|line| Some(line.strip_prefix("Cpus_allowed:")?.to_owned()))
}

fn scheduling(stat: &str) -> Option<[i64; 3]> {
    // Fields are numbered as in proc(5). The second is the name, which may hold anything.
    let (_, from_third) = stat.rsplit_once(')')?;
    let field = |number: usize| from_third.split_whitespace().nth(number - 3)?.parse().ok();
    Some([field(19)?, field(40)?, field(41)?])
}
